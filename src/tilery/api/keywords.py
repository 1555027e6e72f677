"""Read the decorators' keyword arguments, Numba's among them, into `Options`."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from difflib import get_close_matches
from types import FunctionType
from typing import Any, Literal, Protocol, TypedDict, TypeVar

from tilery.abi.decorated import Decorated
from tilery.options import Options
from tilery.syntax.schedules import read_schedule
from tilery.targets import named_target
from tilery.targets.cpu import selected_cpu
from tilery.targets.target import CPU
from tilery.types import Declared, signatures_of

T = TypeVar("T", covariant=True)


class Keywords(TypedDict, total=False):
    fastmath: bool | set[str]
    parallel: bool
    cache: bool
    debug: bool
    target: Literal["cpu", "cuda", "vulkan"]
    schedule: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] | None
    error_model: Literal["python", "numpy"]
    # These change nothing: compiled code needs no interpreter, releases the GIL, decides for itself
    # what to inline, and checks its subscripts.
    nopython: bool
    nogil: bool
    inline: object
    boundscheck: bool | None
    # Nor do these, since `jit` leaves to the interpreter whatever it must.
    forceobj: bool
    looplift: bool


class KernelFactory(Protocol[T]):
    def __call__(self, function: FunctionType, options: Options, /, *, cache: bool) -> T: ...


def decorate(
    make: KernelFactory[T], first: object, keywords: Mapping[str, Any]
) -> T | Callable[[object], T]:
    """Serve `@decorator`, `@decorator(...)` and `decorator(function, ...)` alike."""
    is_function = callable(first) and not isinstance(first, Declared)
    options = read_options(None if is_function else first, keywords)

    def decorator(function: object) -> T:
        if isinstance(function, Decorated):
            function = function.py_func
        if not isinstance(function, FunctionType):
            raise TypeError(f"expected a function written in Python, not {function!r}")
        return make(function, options, cache=bool(keywords.get("cache", True)))

    return decorator(first) if is_function else decorator


def check_names(keywords: Mapping[str, Any], known: Collection[str]) -> None:
    """Raise TypeError for an unknown keyword."""
    for name in sorted(keywords.keys() - known):
        nearest = get_close_matches(name, known, 1)
        hint = f"did you mean {nearest[0]!r}?" if nearest else f"there are {', '.join(known)}"
        raise TypeError(f"unknown option {name!r}; {hint}")


def read_options(signatures: object, keywords: Mapping[str, Any]) -> Options:
    """Return the options. Raises TypeError for an unknown keyword, ValueError for a bad value."""
    check_names(keywords, Keywords.__annotations__)
    error_model = keywords.get("error_model", "python")
    if error_model not in ("python", "numpy"):
        raise ValueError(f"error_model must be 'python' or 'numpy', not {error_model!r}")
    fastmath = keywords.get("fastmath", False)
    if isinstance(fastmath, set | frozenset):  # LLVM's flags, of which Tilery needs two
        fastmath = "fast" in fastmath or {"contract", "reassoc"} <= fastmath
    schedule, target = keywords.get("schedule"), named_target(keywords.get("target", CPU.name))
    debug = bool(keywords.get("debug"))
    if target.has_device and (debug or schedule is not None):
        raise ValueError(f"{'debug' if debug else 'schedule'}= works only with target='cpu'")
    return Options(
        selected_cpu(),
        fastmath=bool(fastmath),
        parallel=bool(keywords.get("parallel", True)),
        debug=debug or (not target.has_device and os.environ.get("TILERY_DEBUG") == "1"),
        error_model=error_model,
        signatures=() if signatures is None else signatures_of(signatures),
        schedule=() if schedule is None else read_schedule(schedule),
        target=target,
    )
