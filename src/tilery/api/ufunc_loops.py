"""Chooses and keeps the loops of a user's ufunc, and the real ufuncs that run them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType, NoneType
from typing import Any

import numpy as np

from tilery.abi.decorated import InnerLayout
from tilery.abi.models.arrays import ARRAY_CLASSES
from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS
from tilery.api import ufunc_kernels
from tilery.api.interpreted_ufuncs import as_copies
from tilery.api.pickling import Picklable
from tilery.api.specialise import library
from tilery.api.ufunc_arguments import (
    REDUCTIONS,
    Renamed,
    operand_type,
    operand_types,
)
from tilery.api.ufunc_kernels import KeepsBlocks, Loop, LoopKernel
from tilery.errors import CompileError
from tilery.location import Location, users_part
from tilery.options import Options
from tilery.runtime.foreign_arrays import dtype_of
from tilery.runtime.numpy_ufuncs import (
    DTypes,
    OperandTypes,
    UfuncTraits,
    choose_signature,
    loop_dtypes,
    make_ufunc,
)
from tilery.types import Array, CoreDimensions, Number, Signature

_CONVERTED = (np.generic, list, tuple, range)  # Python's numbers stay weak, as in NumPy
_PLAIN = {NoneType, *PYTHON_SCALARS, *ARRAY_CLASSES}


class UfuncLoops(Picklable):
    """A function, with a loop for each signature that a call has needed."""

    __name__: str
    layout: CoreDimensions
    # A reduction starts from the first item. Otherwise it starts from the identity, as NumPy's do.
    _reduces_in_order = True

    def __init__(
        self,
        function: FunctionType,
        options: Options,
        *,
        cache: bool,
        layout: CoreDimensions | None = None,
        identity: Any = None,
    ) -> None:
        super().__init__(function, options)
        count = function.__code__.co_argcount
        if layout and count != len(layout.cores):
            raise TypeError(f"'{layout}' does not have a group for each parameter of the function")
        self.layout = layout or CoreDimensions(((),) * count, ((),), is_elementwise=True)
        for signature in options.signatures:
            loop_dtypes(signature, self.layout)
        # These have the names that NumPy gives them.
        self.nin, self.nout = len(self.layout.inputs), len(self.layout.outputs)
        self.nargs, self.signature = self.nin + self.nout, str(layout) if layout else None
        self.identity = None if identity == "reorderable" else identity
        self._traits = UfuncTraits(
            Renamed(self).__name__, self.layout, self.identity, is_reorderable=True
        )
        self._cache = cache
        self._kernels: dict[object, Callable[..., Any]] = {}
        self._loops: dict[object, Loop] = {}
        self._plain_loops: dict[OperandTypes, Loop] = {}
        self._numpy_ufuncs: dict[object, np.ufunc] = {}
        self._keeps_blocks = False

    @property
    def types(self) -> list[str]:
        codes = ("".join(x.char for x in self._dtypes(signature)) for signature in self._declared)
        return [f"{code[: self.nin]}->{code[self.nin :]}" for code in codes]

    @property
    def ntypes(self) -> int:
        return len(self._declared)

    # Which loop serves a call.

    @property
    def _declared(self) -> tuple[Signature, ...]:
        return self.options.signatures

    def _signatures_for(self, given: OperandTypes, fixed: OperandTypes) -> Sequence[Signature]:
        """Return the signatures that a call chooses from. It has `fixed` some of their dtypes."""
        return self._declared or [self._signature_of(given, fixed)]

    def _signature_of(self, given: OperandTypes, fixed: OperandTypes) -> Signature:
        """Return the signature that takes the operands as they are, but for the `fixed` dtypes."""
        types = [y if x is None else x for x, y in zip(fixed, given, strict=True)]
        if self.signature and any(x is None for x in types):
            raise TypeError(f"{self.__name__}() takes {self.nargs} arguments, outputs included")
        numbers = [_number(x) for x in types[: self.py_func.__code__.co_argcount]]
        pairs = zip(numbers, self.layout.cores, strict=False)
        params = tuple(Array(number, len(core)) if core else number for number, core in pairs)
        return Signature(
            None if self.signature or fixed[-1] is None else _number(fixed[-1]), params
        )

    def _dtypes(self, signature: Signature, weak: tuple[int, ...] = ()) -> DTypes:
        """Return the dtypes of a loop. One whose result is not declared is compiled to find it."""
        dtypes = loop_dtypes(signature, self.layout)
        if self.signature or signature.result:
            return dtypes
        samples = [np.empty(0, dtype) for dtype in dtypes[:-1]]
        operands = tuple(x.dtype.type().item() if n in weak else x for n, x in enumerate(samples))
        loop = self._loop(None if weak or not self._declared else signature)
        return (*dtypes[:-1], self._run(self._kernel(ufunc_kernels.apply), loop, operands).dtype)

    def _loop(self, signature: Signature | None, layout: CoreDimensions | None = None) -> Loop:
        key = signature, layout
        if key not in self._loops:
            options = replace(self.options, signatures=(signature,) if signature else ())
            self._loops.setdefault(key, self._new_loop(options, layout or self._traits.layout))
        return self._loops[key]

    def _new_loop(self, options: Options, layout: CoreDimensions) -> Loop:
        return Loop(self.py_func, options, layout, self._kernel(ufunc_kernels.apply))

    def _kernel(self, function: Callable[..., Any]) -> Callable[..., Any]:
        if function not in self._kernels:
            self._kernels.setdefault(function, self._new_kernel(function))
        return self._kernels[function]

    def _new_kernel(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return LoopKernel(function, self.options, cache=self._cache)

    # The loop of a call that runs as one kernel.

    def _operands(self, args: Sequence[Any]) -> tuple[Any, ...]:
        inputs = [np.asarray(x) if isinstance(x, _CONVERTED) else x for x in args[: self.nin]]
        return (*inputs, *args[self.nin :])

    def _plain_loop(self, operands: tuple[Any, ...], out: Any) -> Loop | None:
        """Return the loop for a call, or None if it is not on plain arrays and numbers."""
        if out is not None:
            operands += out if type(out) is tuple else (out,)
        key = tuple([x.dtype if type(x) is np.ndarray else _plain_type(x) for x in operands])
        if loop := self._plain_loops.get(key):
            return loop
        inputs, outputs = key[: self.nin], key[self.nin :] or (None,) * self.nout
        is_whole = len(inputs) + len(outputs) == self.nargs and all(x is not None for x in inputs)
        has_arrays = {isinstance(x, np.dtype) for x in outputs}
        if not is_whole or len(has_arrays) > 1 or any(x is False or is_exotic(x) for x in key):
            return None
        return self._plain_loops.setdefault(key, self._choose_loop((*inputs, *outputs)))

    def _choose_loop(self, given: OperandTypes) -> Loop:
        if not self._declared:
            return self._loop(None)
        return self._loop(choose_signature(self._traits, self._declared, given))

    def _total_dtype(self, item: np.dtype[Any]) -> np.dtype[Any]:
        """Return the dtype that two items give, or their own if no signature takes them."""
        given = item, item, None
        if not self._declared:
            return self._dtypes(self._signature_of(given, (None,) * 3))[-1]
        try:
            signature = choose_signature(self._traits, self._declared, given)
        except TypeError:
            return item
        return self._dtypes(signature)[-1]

    # The loops that NumPy calls.

    def _numpy_ufunc(
        self, method: str, inputs: Sequence[Any], keywords: dict[str, Any]
    ) -> np.ufunc:
        """Return a real ufunc that has a loop for the call, if one is declared or can be made."""
        read_only = tuple(n for n, x in enumerate(inputs) if self.signature and _is_read_only(x))
        if self._is_closed:
            return self._ufunc_of(self._declared, (), read_only)
        given, fixed = operand_types(self, method, inputs, keywords)
        signatures = self._signatures_for(given, fixed)
        if method in REDUCTIONS and fixed[-1] is None and not self._declared and self.nin == 2:
            result = self._dtypes(signatures[0])[-1]  # The totals are an input too.
            signatures = self._signatures_for(given, (result,) * 3)
        weak = tuple(n for n in range(self.nin) if fixed[n] is None and isinstance(given[n], type))
        is_weak = not (self._declared or self.signature) and len(weak) < self.nin
        return self._ufunc_of(tuple(signatures), weak if is_weak else (), read_only)

    @property
    def _is_closed(self) -> bool:
        """Whether no call can add a loop."""
        return bool(self._declared)

    def _ufunc_of(
        self, signatures: tuple[Signature, ...], weak: tuple[int, ...], read_only: tuple[int, ...]
    ) -> np.ufunc:
        # Declared signatures are only added to, and take long to hash.
        key = len(signatures) if self._declared else signatures, weak, read_only
        if not (ufunc := self._numpy_ufuncs.get(key)):
            layout = InnerLayout(**vars(self._traits.layout), python_inputs=weak)
            loops = [
                (self._dtypes(x, weak), partial(self._serve_numpy, self._loop(x, layout)))
                for x in signatures
            ]
            ufunc = self._numpy_ufuncs[key] = make_ufunc(library(), self._traits, loops, read_only)
        return ufunc

    def _serve_numpy(self, loop: Loop, arrays: tuple[Any, ...]) -> Any:
        """Run an inner loop on the arrays that NumPy lends."""
        __tracebackhide__ = True
        if not self._keeps_blocks:
            try:
                return self._run(self._kernel(ufunc_kernels.apply), loop, arrays)
            except KeepsBlocks:
                self._keeps_blocks = True
        with as_copies(arrays) as own:
            return self._run(self._kernel(ufunc_kernels.apply_to_copies), loop, own)

    def _run(self, function: Callable[..., Any], *args: Any) -> Any:
        __tracebackhide__ = True
        try:
            return function(*args)
        except CompileError as error:
            raise self._refusal(error) from None
        except SystemError as error:  # Not all of NumPy's methods look for a loop's exception.
            raise error.__cause__ or error from None

    def _refusal(self, error: CompileError) -> CompileError:
        """Return the error at the user's own lines."""
        code = self.py_func.__code__
        loc = users_part(error.loc) or Location(code.co_filename, code.co_firstlineno)
        return type(error)(error.message, loc, error.hint)


def _plain_type(value: Any) -> Any:
    """Return the type of an operand, or False if a kernel cannot take the value."""
    if type(value) in _PLAIN:
        return operand_type(value)
    dtype = dtype_of(value)
    return False if dtype is None else dtype


def is_exotic(type_: Any) -> bool:
    return isinstance(type_, np.dtype) and type_.type not in NUMPY_SCALARS


def _number(type_: Any) -> Number:
    dtype = np.dtype(type_)
    if is_exotic(dtype):
        raise TypeError(f"cannot compute with an array of {dtype}; use astype")
    return Number(dtype.newbyteorder("="))


def _is_read_only(value: Any) -> bool:
    return type(value) not in PYTHON_SCALARS and not np.asarray(value).flags.writeable
