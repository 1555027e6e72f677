"""What Numba's two kinds of ufunc share: a list of loops that grows until it is frozen."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

import numpy as np

from tilery.abi.decorated import Decorated, OpenLayout
from tilery.api.pickling import Picklable
from tilery.api.ufunc_kernels import Loop, LoopKernel
from tilery.api.ufunc_objects import Ufunc
from tilery.errors import CompileError
from tilery.numba.core.errors import as_numba_error
from tilery.numba.core.options import options_of
from tilery.numba.core.rebound_globals import GlobalsWatch
from tilery.numba.core.sigutils import read_signature
from tilery.options import Options
from tilery.runtime.cache.kernels import RECEIVED
from tilery.runtime.errstate import handled_errors
from tilery.runtime.numpy_ufuncs import OperandTypes, choose_signature, loop_dtypes
from tilery.types import CoreDimensions, Signature, signatures_of


class UfuncBase(Ufunc):
    """A loop is compiled when a call first needs it."""

    _reduces_in_order = False
    globals_watch: GlobalsWatch | None = None

    def __init__(
        self,
        py_func: Any,
        layout: CoreDimensions | None,
        identity: Any,
        cache: bool,
        targetoptions: Mapping[str, Any] | None,
    ) -> None:
        function = py_func.py_func if isinstance(py_func, Decorated) else py_func
        if not isinstance(function, FunctionType):
            raise TypeError(f"The decorated object is not a function (got type {type(function)}).")
        if identity not in (None, 0, 1, "reorderable"):
            raise ValueError(f"Invalid identity value {identity!r}")
        given = dict(targetoptions or {})
        if (target := given.get("target", "cpu")) not in ("cpu", "parallel"):
            raise ValueError(f"Unsupported target: {target}")
        layout = layout and replace(layout, is_trusted=target == "parallel")
        # Only Python's rules raise for a division by zero.
        model = "python" if given.get("forceobj") else "numpy"
        options = options_of({**given, "target": "cpu", "error_model": model})
        # NumPy reads the processor's flags after the loop of any ufunc.
        options = replace(options, dialect=replace(options.dialect, obeys_errstate=True))
        super().__init__(function, options, cache=cache, layout=layout, identity=identity)
        self.targetoptions, self._given_identity = given, identity
        self.reorderable = identity is not None
        self._traits = replace(
            self._traits,
            name=self.__name__,
            is_reorderable=self.reorderable,
            prefers_exact=bool(layout) or target == "parallel",
        )
        self.layout = OpenLayout(**vars(self.layout))
        self._is_frozen = False
        self._signatures: tuple[Signature, ...] = ()

    @property
    def ufunc(self) -> np.ufunc:
        """A real ufunc that has the loops so far."""
        traits = self._traits
        read_only = (n for n in range(self.nin) if self.nout and n not in traits.written_inputs)
        return self._ufunc_of(self._signatures, (), tuple(read_only) if self.signature else ())

    def add(self, sig: object) -> None:
        """Add a loop for a signature."""
        if self._is_frozen and not self.signature:
            raise RuntimeError(f"compilation disabled for {self}")
        (signature,) = signatures_of(read_signature(sig))
        self._add(signature)
        self.options = replace(self.options, signatures=(*self.options.signatures, signature))

    def build_ufunc(self) -> UfuncBase:
        return self

    def disable_compile(self) -> None:
        """Make all later calls take one of the loops so far."""
        if not self._signatures:
            raise AssertionError("a ufunc with no loops could take no call")
        self._is_frozen, self.layout = True, self._traits.layout
        self.options = replace(self.options, signatures=self._signatures)

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        keywords = {"identity": self._given_identity, "targetoptions": self.targetoptions}
        make = partial(self._constructor(), cache=self._cache, **keywords)
        return partial(_received, make, self.options.signatures, self._signatures, self._is_frozen)

    def _constructor(self) -> Callable[..., UfuncBase]:
        return type(self)

    def _add(self, signature: Signature) -> None:
        loop_dtypes(signature, self.layout)
        if self.targetoptions.get("forceobj") and not (self.signature or signature.result):
            raise TypeError("return type must be specified for object mode")
        if signature not in self._signatures:
            self._signatures += (signature,)
            self._plain_loops.clear()

    @property
    def _declared(self) -> tuple[Signature, ...]:
        return self._signatures

    @property
    def _is_closed(self) -> bool:
        return self._is_frozen

    def _signatures_for(self, given: OperandTypes, fixed: OperandTypes) -> Sequence[Signature]:
        if not (self._is_frozen or self._has_loop(given, fixed)):
            self._add(self._signature_of(given, fixed))
        return self._signatures

    def _has_loop(self, given: OperandTypes, fixed: OperandTypes) -> bool:
        """Return whether a call can do without a new loop."""
        raise NotImplementedError

    def _choose_loop(self, given: OperandTypes) -> Loop:
        signatures = self._signatures_for(given, (None,) * self.nargs)
        return self._loop(choose_signature(self._traits, signatures, given))

    def _new_kernel(self, function: Callable[..., Any]) -> Callable[..., Any]:
        kernel = _Kernel(function, self.options, cache=self._cache)
        return kernel._interpret if self.targetoptions.get("forceobj") else kernel

    def _new_loop(self, options: Options, layout: CoreDimensions) -> Loop:
        loop = super()._new_loop(options, layout)
        if self.targetoptions.get("forceobj"):
            function = self.py_func
            loop.py_func = lambda *args: function(*map(_as_object, args))  # type: ignore[assignment]
        return loop

    def _run(self, function: Callable[..., Any], *args: Any) -> Any:
        __tracebackhide__ = True
        if self.globals_watch:
            self.globals_watch.check()
        return super()._run(function, *args)

    def _shown(self) -> Any:
        return self

    def _refusal(self, error: CompileError) -> CompileError:
        return as_numba_error(super()._refusal(error))


class _Kernel(LoopKernel):
    """The interpreter has other rules for numbers, so it only tells whether `np.errstate` acts."""

    def _after_undo(self) -> Callable[..., Any]:
        return self._report_and_repeat

    def _report_and_repeat(self, /, *args: Any) -> Any:
        __tracebackhide__ = True
        if not handled_errors():
            return self._interpret(*args)
        try:
            if self._interpret(*map(_copied, args)) is NotImplemented:
                return NotImplemented
        except FloatingPointError:
            raise
        except Exception:  # If Numba's rules raise it too, so does the call below.
            pass
        with np.errstate(all="ignore"):
            return self(*args)


def _copied(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(_copied, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _as_object(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else value


def _received(
    make: Callable[[FunctionType], UfuncBase],
    declared: tuple[Signature, ...],
    signatures: tuple[Signature, ...],
    is_frozen: bool,
    function: FunctionType,
) -> UfuncBase:
    """Decorate a function that came from another process."""
    RECEIVED.add(function)
    ufunc = make(function)
    ufunc._signatures, ufunc.options = signatures, replace(ufunc.options, signatures=declared)
    if is_frozen:
        ufunc.disable_compile()
    return ufunc
