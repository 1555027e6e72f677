"""Call a kernel whose target is a GPU."""

from __future__ import annotations

import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import FunctionType
from typing import Any

import numpy as np

from tilery.abi.models.arrays import ARRAY_CLASSES
from tilery.abi.models.device_arrays import without_device
from tilery.abi.models.records import RECORDS
from tilery.abi.references import Capture, resolve
from tilery.errors import CallUndone, DeviceError, FallbackWarning
from tilery.ir.types import OWNER
from tilery.location import Location, is_ours
from tilery.runtime.device.array import DeviceArray, mirror_of, upload
from tilery.runtime.device.connection import exclusive
from tilery.runtime.device.hooks import SESSION
from tilery.runtime.device.interface import Device
from tilery.runtime.device.session import Session
from tilery.targets.gpu import GpuTarget


def on_device(
    target: GpuTarget,
    run: Callable[..., Any],
    function: FunctionType,
    captures: Iterable[Capture],
    *,
    cache: bool,
    undo: bool,
) -> Callable[..., Any]:
    """Return `run`, with its arrays copied to the device and back as they are needed."""
    places = {found.reference for found in captures if OWNER in found.sig.slots}

    def call(*values: object) -> Any:
        __tracebackhide__ = True
        captured = []
        for place in places:
            with suppress(NameError, AttributeError):  # Then `run` will not match either.
                captured.append(resolve(place))
        arrays = list(_arrays_in((*values, *captured)))
        with exclusive(target) as device:
            session = Session(target, device, arrays, cache=cache, undo=undo)
            result = _run_in(device, session, run, without_device(values))
        _warn(function, session.cpu_parts)
        return _same_object(result, arrays)

    return call


def on_host(function: Callable[..., Any]) -> Callable[..., Any]:
    """Return a Python function that also takes arrays on the device, and then gives such arrays."""

    def call(*args: object, **keywords: object) -> Any:
        __tracebackhide__ = True
        resident = [
            x for x in _arrays_in([*args, *keywords.values()]) if isinstance(x, DeviceArray)
        ]
        for array in resident:
            with exclusive(array._target) as device:
                if array.size:
                    mirror_of(array, device).for_host(write=True)
        named = {name: without_device(value) for name, value in keywords.items()}
        result = function(*without_device(args), **named)
        return _sent_back(result, resident) if resident else result

    return call


def _sent_back(result: object, resident: list[DeviceArray]) -> object:
    if isinstance(result, np.ndarray):
        same = [x for x in resident if x._shadow is result]
        return same[0] if same else upload(result, resident[0]._target)
    if isinstance(result, tuple):
        return tuple.__new__(type(result), (_sent_back(item, resident) for item in result))
    return result


def _run_in(device: Device, session: Session, run: Callable[..., Any], values: Any) -> object:
    __tracebackhide__ = True
    token = SESSION.set(session)
    try:
        try:
            result = run(*values)
        except (DeviceError, KeyboardInterrupt):
            raise
        except CallUndone as undone:
            session.undo_at_limit(undone.args[0])
            session.finish(None)
            raise session.failure() or undone.args[0].error() from None
        except BaseException:
            session.undo_at_limit()
            session.finish(None)
            if not (failure := session.failure()):  # A shader's failure would have come first.
                raise
        else:
            session.undo_at_limit()
            result = session.finish(result)
            failure = session.failure()
        if failure:
            raise failure
    except DeviceError:
        device.queue.cancel()
        session.undo()
        raise
    finally:
        SESSION.reset(token)
        session.close()
    device.allocator.trim()
    return result


def _arrays_in(value: object) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _arrays_in(item)
    elif model := RECORDS.get(type(value)):
        yield from _arrays_in([getattr(value, name) for name in model.fields])
    elif isinstance(value, DeviceArray) or type(value) in ARRAY_CLASSES:
        yield value


def _same_object(result: object, given: list[Any]) -> object:
    """Return `result`, with the caller's own object for each argument that it holds."""
    if isinstance(result, DeviceArray):
        resident = (x for x in given if not isinstance(x, np.ndarray))
        return next((x for x in resident if x._shadow is result._shadow), result)
    if isinstance(result, list) and any(isinstance(x, DeviceArray) for x in _arrays_in(result)):
        result[:] = (_same_object(item, given) for item in result)
    if isinstance(result, tuple):
        return tuple.__new__(type(result), (_same_object(item, given) for item in result))
    return result


def _warn(function: FunctionType, parts: Mapping[Location | None, str]) -> None:
    """Warn of the loops that ran on the CPU, once for each line."""
    if not parts:
        return
    code, scope = function.__code__, function.__globals__
    file, subject = code.co_filename, f"line {{}} of '{function.__name__}'"
    lines: dict[int, str] = {}
    for loc, reason in parts.items():
        lines.setdefault(loc.stack()[-1].line if loc else code.co_firstlineno, reason)
    if is_ours(file):  # This is a ufunc's loop, so the user wrote only the call.
        frames = traceback.walk_stack(sys._getframe())
        caller, line = next(x for x in frames if not is_ours(x[0].f_code.co_filename))
        file, scope, subject = caller.f_code.co_filename, caller.f_globals, "the call in line {}"
        lines = {line: next(iter(parts.values()))}
    module, registry = scope.get("__name__", "?"), scope.setdefault("__warningregistry__", {})
    for number, reason in sorted(lines.items()):
        message = f"{subject.format(number)} runs on the CPU: {reason}"
        warnings.warn_explicit(message, FallbackWarning, file, number, module, registry)
