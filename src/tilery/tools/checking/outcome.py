"""Records what a call returns and changes. The call is made in a child that ends with it."""

from __future__ import annotations

import dis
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
from tilery.fallback.function_info import is_installed
from tilery.runtime.device.interface import DeviceLostError, ForkedError
from tilery.runtime.foreign_arrays import foreign_in, substituted
from tilery.tools.checking.arguments import Array, host_copies, is_writeable
from tilery.tools.checking.comparison import public_type
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.isolation import detach_memory
from tilery.tools.checking.program import Reachable
from tilery.tools.checking.state import Part, parts_of

FORKED = "a forked child cannot use the device"  # This is the symptom of such a finding.
_PACKAGE = __file__.removesuffix("tools/checking/outcome.py")
_ADDRESS = re.compile(r"(?<= at )0x[0-9a-fA-F]+")
_WORD = re.compile(r"[-+]?\d+\.?\d*(?:e[-+]?\d+)?|[^\W\d]+|\S")


@dataclass(frozen=True)
class KernelCall:
    kernel: Kernel
    args: tuple[Any, ...]
    keywords: Mapping[str, Any] = field(default_factory=dict)
    must_return: bool = False  # If this is set and Python raises, the kernel is not compiled.
    errstate: Mapping[str, Any] = field(default_factory=lambda: _errstate())

    def on_host(self) -> KernelCall:
        """Return the call with NumPy arrays, since a child cannot reach its parent's device."""
        given = self.args, tuple(self.keywords.values())
        arrays = list(foreign_in(given))
        kernel = self.kernel._for_arrays(arrays)[0] if arrays else self.kernel
        args, values = substituted(given, host_copies(arrays))
        keywords = dict(zip(self.keywords, values, strict=True))
        return replace(self, kernel=kernel, args=args, keywords=keywords)

    def program(self) -> Reachable:
        return Reachable(self.kernel, self.args, *self.keywords.values(), np.geterrcall())


@dataclass(frozen=True)
class Raised:
    name: str
    identity: str  # This tells its class from others of the same name.
    text: str
    is_refusal: bool  # The compiler or the device would not run the code at all.
    is_limit: bool  # Python would go on, but code under `njit` need not.
    builtin: type  # This is its nearest base class that every process can unpickle.
    finding: Finding | None  # This is the finding if only compiled code raises it.

    @staticmethod
    def of(error: Exception) -> Raised:
        builtin = next(cls for cls in type(error).__mro__ if cls.__module__ == "builtins")
        is_refusal = isinstance(error, CompileError | DeviceError)
        cls = public_type(error)
        identity = f"{cls.__module__}.{cls.__qualname__}"
        is_limit, finding = _is_limit(error), finding_for(error)
        return Raised(cls.__name__, identity, str(error), is_refusal, is_limit, builtin, finding)

    def __str__(self) -> str:
        return f"{self.name} ({self.text})"


class Words(list[object]):
    """Holds a text as its words and numbers. Its part's name is a template for two of them."""

    @staticmethod
    def of(text: str) -> Words:
        return Words(map(_word, _WORD.findall(_ADDRESS.sub("", text))))


@dataclass(frozen=True)
class Outcome:
    error: Raised | None
    parts: list[Part]  # These cover all that the call returned, printed or could change.


def outcome_of(call: KernelCall, program: Reachable, run: Callable[..., object]) -> Outcome:
    function = call.kernel.py_func
    given = binder(function)(*call.args, **call.keywords)
    arguments = list(zip(parameter_names(function.__code__), given, strict=True))
    before = parts_of([*arguments, *program.shared()])
    arrays = [value for _, value in before if isinstance(value, np.ndarray)]
    detach_memory(filter(is_writeable, arrays))
    constants = {_place(array) for array in arrays if not is_writeable(array)}
    result, failure, output = None, None, io.BytesIO()
    stream = io.TextIOWrapper(output, "utf-8", "backslashreplace", write_through=True)
    with redirect_stdout(stream):
        try:
            with np.errstate(**call.errstate):
                result = run(*call.args, **call.keywords)
        except Exception as error:
            failure = error
    parts = list(parts_of([("the result", result)]))
    for name, value in parts_of([*arguments, *program.shared()]):
        is_constant = isinstance(value, np.ndarray) and _place(value) in constants
        parts.append((name, None if is_constant else value))
    stream.flush()
    printed = output.getvalue().decode(errors="backslashreplace")
    parts.append(("it prints {} where Python prints {}", Words.of(printed)))
    # Other messages may be worded otherwise, so Python's run then has no such part to compare.
    if failure and (run is call.kernel or _is_worded_by_user(failure)):
        parts.append(("its message has {} where Python's has {}", Words.of(str(failure))))
    return Outcome(Raised.of(failure) if failure else None, parts)


def _is_worded_by_user(error: Exception) -> bool:
    """Return whether a `raise` or an `assert` in the user's code made the exception."""
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if not entry:
        return False
    scope, code = entry.tb_frame.f_globals, entry.tb_frame.f_code
    return (
        code.co_code[entry.tb_lasti] == dis.opmap["RAISE_VARARGS"]
        and not is_installed(str(scope.get("__name__")).partition(".")[0])
        and not code.co_filename.startswith(_PACKAGE)
        and not (isinstance(error, AssertionError) and "@pytest_ar" in scope)  # pytest rewords it.
    )


def _errstate() -> dict[str, str]:
    """Return what `np.errstate` asks for now, without the warnings that kernels do not issue."""
    return {kind: "ignore" if mode == "warn" else str(mode) for kind, mode in np.geterr().items()}


def _place(array: Array) -> object:
    return array.ctypes.data, array.shape, array.strides, is_writeable(array)


def _word(text: str) -> object:
    """Parse a printed number, so that rounding can explain its last digits."""
    for number in int, float:
        with suppress(ValueError):
            return number(text)
    return text


def _is_limit(error: Exception) -> bool:
    is_wide = isinstance(error, OverflowError) and "has 64 bits" in str(error)
    return is_wide or isinstance(error, UnsupportedValueError)


def finding_for(error: Exception) -> Finding | None:
    if isinstance(error, CompileError):
        return Finding(Kind.REFUSED, str(error), error.message)
    if isinstance(error, ForkedError):
        return Finding(Kind.UNDECIDED, str(error), FORKED)
    if isinstance(error, DeviceError):
        is_lost = isinstance(error, DeviceLostError)
        return Finding(Kind.CRASH if is_lost else Kind.UNDECIDED, str(error))
    if _is_limit(error):
        return Finding(Kind.UNDECIDED, f"compiled code has a documented limit: {error}")
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if frame.filename.startswith(_PACKAGE)]
    if isinstance(error, InternalError) or any(frame.name == "specialise" for frame in own):
        place = f"{own[-1].filename.removeprefix(_PACKAGE)}:{own[-1].name}"
        symptom = f"{public_type(error).__name__} in {place}"
        return Finding(Kind.BROKEN, f"{error!r} in {place}", symptom)
    return None
