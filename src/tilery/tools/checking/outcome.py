"""Records what a call returns and changes. The call is made in a child that ends with it."""

from __future__ import annotations

import io
import re
import traceback
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from tilery.abi.binding import binder, parameter_names
from tilery.api.kernel import Kernel
from tilery.errors import CompileError, DeviceError, InternalError, UnsupportedValueError
from tilery.runtime.device.interface import DeviceLostError
from tilery.tools.checking.arguments import Array, is_writeable, on_host
from tilery.tools.checking.comparison import public_type
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.isolation import detach_memory
from tilery.tools.checking.program import Reachable
from tilery.tools.checking.state import Part, parts_of

_PACKAGE = __file__.removesuffix("tools/checking/outcome.py")
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]+")
_WORD = re.compile(r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?|[^\W\d]+|\S")


@dataclass(frozen=True)
class KernelCall:
    kernel: Kernel
    args: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    must_return: bool = False  # If this is set and Python raises, the kernel is not compiled.

    def on_host(self) -> KernelCall:
        """Return the call with NumPy arrays, since a child cannot reach its parent's device."""
        args, values = on_host((self.args, tuple(self.keywords.values())))
        return replace(self, args=args, keywords=dict(zip(self.keywords, values, strict=True)))

    def program(self) -> Reachable:
        return Reachable(self.kernel, self.args, *self.keywords.values())


@dataclass(frozen=True)
class Raised:
    name: str
    text: str
    is_refusal: bool  # The compiler or the device would not run the code at all.
    builtin: type  # This is its nearest base class that every process can unpickle.
    finding: Finding | None  # This is the finding if only compiled code raises it.

    @staticmethod
    def of(error: Exception) -> Raised:
        builtin = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
        is_refusal = isinstance(error, CompileError | DeviceError)
        return Raised(
            public_type(error).__name__, str(error), is_refusal, builtin, _finding_for(error)
        )

    def __str__(self) -> str:
        return f"{self.name} ({self.text})"


@dataclass(frozen=True)
class Outcome:
    error: Raised | None
    parts: list[Part]  # These cover all that the call returned or could change.
    printed: list[list[object]]  # Each line is split into words.


def outcome_of(call: KernelCall, program: Reachable, run: Callable[..., object]) -> Outcome:
    function = call.kernel.py_func
    given = binder(function)(*call.args, **call.keywords)
    arguments = list(zip(parameter_names(function.__code__), given, strict=True))
    before = parts_of([*arguments, *program.shared()])
    arrays = [value for _, value in before if isinstance(value, np.ndarray)]
    detach_memory(filter(is_writeable, arrays))
    constants = {_place(array) for array in arrays if not is_writeable(array)}
    output = io.BytesIO()
    stream = io.TextIOWrapper(output, "utf-8", "backslashreplace", write_through=True)
    with redirect_stdout(stream):
        try:
            result = run(*call.args, **call.keywords)
        except Exception as error:
            return Outcome(Raised.of(error), [], [])
    parts = list(parts_of([("the result", result)]))
    for name, value in parts_of([*arguments, *program.shared()]):
        is_constant = isinstance(value, np.ndarray) and _place(value) in constants
        parts.append((name, None if is_constant else value))
    stream.flush()
    lines = _ADDRESS.sub("", output.getvalue().decode(errors="backslashreplace")).splitlines()
    return Outcome(None, parts, [list(map(_word, _WORD.findall(line))) for line in lines])


def _place(array: Array) -> object:
    return array.ctypes.data, array.shape, array.strides, is_writeable(array)


def _word(text: str) -> object:
    """Parse a printed number, which is compared by value since it may have the type of a join."""
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    return {"False": 0, "True": 1}.get(text, text)


def _finding_for(error: Exception) -> Finding | None:
    if isinstance(error, CompileError):
        return Finding(Kind.REFUSED, str(error), error.message)
    if isinstance(error, DeviceError):
        is_lost = isinstance(error, DeviceLostError)
        return Finding(Kind.CRASH if is_lost else Kind.UNDECIDED, str(error))
    if isinstance(error, UnsupportedValueError) or (
        isinstance(error, OverflowError) and "has 64 bits" in str(error)
    ):
        return Finding(Kind.UNDECIDED, f"compiled code has a documented limit: {error}")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(_PACKAGE)]
    if isinstance(error, InternalError) or any(frame.name == "specialise" for frame in own):
        place = f"{own[-1].filename.removeprefix(_PACKAGE)}:{own[-1].name}"
        symptom = f"{public_type(error).__name__} in {place}"
        return Finding(Kind.BROKEN, f"{error!r} in {place}", symptom)
    return None
