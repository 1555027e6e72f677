"""Call a kernel whose target is a GPU. `native/calls.py` does so too, where the call is simple."""

from __future__ import annotations

import ctypes
import sys
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from types import FunctionType
from typing import Any

from tilery.abi.models.arrays import ARRAY_CLASSES
from tilery.abi.models.records import RECORDS
from tilery.abi.native.writer import fields_of
from tilery.abi.references import Capture, resolve
from tilery.errors import CallUndone, DeviceError, FallbackWarning
from tilery.ir.types import OWNER
from tilery.location import Location, is_ours
from tilery.runtime.device import kinds
from tilery.runtime.device.connection import holding
from tilery.runtime.device.imports import connection_of, hand_back, imported
from tilery.runtime.device.native import calls
from tilery.runtime.device.native.records import OWN_STREAM, DeviceGate
from tilery.runtime.device.results import delivered
from tilery.runtime.device.routines import kept, library
from tilery.runtime.device.session import Session
from tilery.runtime.dispatchers import Surround
from tilery.runtime.foreign_arrays import foreign_in, substituted
from tilery.targets.gpu import GpuTarget


class DeviceCall(Surround):
    """Calls `run`, the host's compiled code, with its arrays where they are needed."""

    def __init__(
        self,
        target: GpuTarget,
        run: Callable[..., Any],
        function: FunctionType,
        captures: Iterable[Capture],
        *,
        cache: bool,
        undo: bool,
    ) -> None:
        self._target, self._run, self._function, self._undo = target, run, function, undo
        self._places = {found.reference for found in captures if OWNER in found.sig.slots}
        kinds.describe_to_native()
        self._gate = fields_of(DeviceGate)(
            enter_gate=library().address(calls.enter_device),
            device_call=id(self),
            gate_target=kept(sys.intern(target.name)),
            uses_cache=cache,
        )
        self.gate = 0 if self._places else ctypes.addressof(self._gate)

    def __call__(self, *values: object) -> Any:
        __tracebackhide__ = True
        captured = []
        for place in self._places:
            with suppress(NameError, AttributeError):  # Then `run` will not match either.
                captured.append(resolve(place))
        resident = list({id(x): x for x in foreign_in(values)}.values())
        arrays = list(_numpy_arrays_in((*values, *captured)))
        connection = connection_of(resident, self._target)
        with holding(connection), Session.opened(connection) as session:
            session.state.device_gate = ctypes.addressof(self._gate)
            imports = [imported(array, connection) for array in resident]
            kinds.learn_plain(values)
            for array, found in zip(resident, imports, strict=True):
                kinds.learn_array(array, found)
            streams = {found.stream for found in imports}
            stand_ins = session.borrow(resident, [found.array for found in imports])
            session.add_numpy(arrays)
            given = substituted(values, dict(zip(map(id, resident), stand_ins, strict=True)))
            try:
                result = self._run(*given)
            except BaseException as error:
                self._end(session, None, error, streams, arrays)
                raise
            result = self._end(session, result, None, streams, arrays)
        _warn(self._function, session.cpu_parts)
        return result

    def conclude(self, result: object, error: BaseException | None) -> Any:
        """End a call that native code has begun."""
        __tracebackhide__ = True
        session = Session.active()
        try:
            with session.connection.guarded():
                streams: set[int | None] = {session.state.caller_stream or OWN_STREAM}
                result = self._end(session, result, error, streams, [])
                if error:
                    raise error
        finally:
            session.drop_backups()
            del error
        _warn(self._function, session.cpu_parts)
        return result

    def _end(
        self,
        session: Session,
        result: object,
        error: BaseException | None,
        streams: set[int | None],
        arrays: list[Any],
    ) -> object:
        """Return the result as the caller should see it, or raise what takes the error's place.

        The arguments' producers go on in `streams`, in which None stands for any that is not known.
        Nothing is stored in NumPy arguments until all that can fail has been done. If a shader has
        failed, its other invocations have run on, so those get their first values back.
        """
        __tracebackhide__ = True
        try:
            if isinstance(error, DeviceError | KeyboardInterrupt):
                raise error
            if session.connection.state.must_wait:
                session.wait()
            limit = error.args[0] if isinstance(error, CallUndone) else None
            if self._undo:
                session.undo_at_limit(limit)
            session.send_back()
            if not (failure := session.failure()):
                session.fetch_results()
                result = delivered(session, result, arrays)
            session.connection.flush()
            _hand_over(session, streams)
            if failure:
                session.undo()
                raise failure from None
            session.connection.pool.trim()
            session.store_arguments()
        except CallUndone:
            _hand_over(session, streams)
            raise
        except (DeviceError, KeyboardInterrupt) as stopped:
            if isinstance(stopped, DeviceError):
                session.undo()
            session.connection.cancel()
            if None in streams:
                session.connection.abandoned += session.originals().values()
            with suppress(DeviceError):
                hand_back(session.connection, streams)
            raise
        if limit:
            raise limit.error() from None
        return result


def _hand_over(session: Session, streams: set[int | None]) -> None:
    """See that the arguments' producers go on only after the queued work."""
    if None in streams:
        session.wait()
    else:
        hand_back(session.connection, streams)


def _numpy_arrays_in(value: object) -> Iterator[Any]:
    if isinstance(value, tuple | list):
        for item in value:
            yield from _numpy_arrays_in(item)
    elif model := RECORDS.get(type(value)):
        yield from _numpy_arrays_in([getattr(value, name) for name in model.fields])
    elif type(value) in ARRAY_CLASSES:
        yield value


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
