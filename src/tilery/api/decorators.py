"""The decorators `njit` and `jit`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ParamSpec, Protocol, TypeVar, Unpack, overload

from tilery.api.kernel import Kernel
from tilery.api.keywords import Keywords, decorate
from tilery.fallback.splitting_kernel import SplittingKernel
from tilery.types import Declared, Signature

P = ParamSpec("P")
R = TypeVar("R", covariant=True)
Signatures = str | Signature | tuple[Declared, ...] | list[Any] | None


class Compiled(Protocol[P, R]):
    """The type of a decorated function, which keeps its parameters for editors and checkers."""

    @property
    def py_func(self) -> Callable[P, R]: ...

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R: ...

    @overload
    def __get__(self, instance: None, owner: type, /) -> Compiled[P, R]: ...
    @overload
    def __get__(self, instance: object, owner: type, /) -> Callable[..., R]: ...

    def __getattr__(self, name: str) -> Any: ...


class Decorator(Protocol):
    def __call__(self, function: Callable[P, R], /) -> Compiled[P, R]: ...


@overload
def njit(signatures: Signatures = None, /, **options: Unpack[Keywords]) -> Decorator: ...
@overload
def njit(function: Callable[P, R], /, **options: Unpack[Keywords]) -> Compiled[P, R]: ...
def njit(first: object = None, /, **options: Unpack[Keywords]) -> Any:
    """Compile a function to native code, on its first call with each kind of arguments.

    `fastmath=True` allows fused multiply-adds and reassociation, `parallel=False` keeps to one
    thread, and `cache=False` leaves the disk cache alone. `debug=True` prepares the code for gdb.
    `schedule=` takes a chain of verbs or a JSCoP file. Signatures are optional.
    """
    return decorate(Kernel, first, options)


@overload
def jit(signatures: Signatures = None, /, **options: Unpack[Keywords]) -> Decorator: ...
@overload
def jit(function: Callable[P, R], /, **options: Unpack[Keywords]) -> Compiled[P, R]: ...
def jit(first: object = None, /, **options: Unpack[Keywords]) -> Any:
    """Like `njit`, for any function: what cannot be compiled runs in the interpreter.

    Each loop that stays there gives one `FallbackWarning`. `nopython=True`, or a schedule,
    makes it `njit`.
    """
    is_strict = options.get("nopython") or options.get("schedule")
    return decorate(Kernel if is_strict else SplittingKernel, first, options)
