"""Makes real `np.ufunc` objects, so that NumPy itself chooses loops and deals with keywords."""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from typing import Any

import numpy as np

from tilery.abi.inner_loops import UfuncFields
from tilery.abi.models.arrays import WRITEABLE
from tilery.abi.native.writer import RecordWriter
from tilery.runtime.library import Library
from tilery.runtime.linker import numpy_table, python_api
from tilery.runtime.native.numpy_loops import LoopCallee, LoopOperand, pass_operands_on
from tilery.types import Array, CoreDimensions, Declared, Number, Signature

DTypes = tuple[np.dtype[Any], ...]
# The type of an operand is its dtype, the class of one of Python's numbers, or None if it is open.
OperandTypes = tuple[Any, ...]

_GETFPERR, _NEW_UFUNC = 28, 42  # These are positions in NumPy's table of functions.
_NO_IDENTITY, _REORDERABLE, _IDENTITY_VALUE = -1, -2, -3
# These flags of `NpyIter` say that an operand is read and written, through a copy if it must be
# cast or overlaps another. An output is also allocated, aligned, never broadcast, and no subclass.
_UPDATED, _OUTPUT = 0x00810000, 0x0B100000
# With fewer blocks than this, the loops inside each make better use of lanes and threads.
_FEW_BLOCKS = 8


@dataclass(frozen=True)
class UfuncTraits:
    """All that NumPy needs to know of a ufunc, besides its loops."""

    name: str
    layout: CoreDimensions
    identity: Any = None
    is_reorderable: bool = False  # It can reduce several axes at once.
    prefers_exact: bool = False  # A loop that needs no cast goes ahead of those before it.
    written_inputs: tuple[int, ...] = ()


def loop_dtypes(signature: Signature, layout: CoreDimensions) -> DTypes:
    """Return the dtype of each operand. Raises TypeError if a ufunc cannot have the signature.

    A result that is not declared counts as a bool, which can be cast to any output.
    """
    result = signature.result or Number(np.dtype(bool))
    declared = (*signature.params, result) if layout.is_elementwise else signature.params
    if len(declared) != len(layout.cores):
        raise TypeError(f"the signature {signature} does not have a type for each parameter")
    return tuple(_dtype(x, len(core)) for x, core in zip(declared, layout.cores, strict=True))


def _dtype(declared: Declared, rank: int) -> np.dtype[Any]:
    item, ndim = (declared.item, declared.ndim) if isinstance(declared, Array) else (declared, 0)
    if not isinstance(item, Number):
        raise TypeError(f"a ufunc takes numbers and arrays, not {declared}")
    if ndim != rank and (ndim, rank) != (1, 0):
        raise TypeError(f"{declared} cannot be the type of an operand that has {rank} core axes")
    return item.dtype


def choose_signature(
    traits: UfuncTraits, signatures: Sequence[Signature], given: OperandTypes, **keywords: Any
) -> Signature:
    """Return the signature that NumPy picks. The keywords are those of `resolve_dtypes`.

    Raises NumPy's TypeError if there is none, or if an output cannot take its result.
    """
    loops = tuple(loop_dtypes(signature, traits.layout) for signature in signatures)
    chooser = _chooser(traits.name, traits.layout, traits.prefers_exact, loops)
    return signatures[loops.index(chooser.resolve_dtypes(given, **keywords))]


@lru_cache(256)
def _chooser(
    name: str, layout: CoreDimensions, prefers_exact: bool, loops: tuple[DTypes, ...]
) -> np.ufunc:
    """Return a ufunc that has no code, and so must never be called."""
    traits, nothing = UfuncTraits(name, layout, prefers_exact=prefers_exact), [0] * len(loops)
    return _new_ufunc(traits, loops, nothing, nothing, None)


def make_ufunc(
    library: Library,
    traits: UfuncTraits,
    loops: Sequence[tuple[DTypes, Callable[[tuple[Any, ...]], object]]],
    read_only: Sequence[int],
) -> np.ufunc:
    """Return a ufunc whose inner loops are Python objects, each of which takes a tuple of arrays.

    Those last only for the call. They are writeable but for the operands at `read_only`.
    """
    writer, cores = RecordWriter(library.address), traits.layout.cores
    names = list(dict.fromkeys(name for core in cores for name in core))

    def operand(position: int, dtype: np.dtype[Any]) -> int:
        return writer.record(
            LoopOperand,
            operand_dtype=writer.object(dtype),
            operand_flags=WRITEABLE * (position not in read_only),
            may_be_fixed=position < min(len(traits.layout.inputs), len(cores) - 1),
            core_rank=len(cores[position]),
            core_positions=writer.words(1 + names.index(name) for name in cores[position]),
        )

    callees = [
        writer.record(
            LoopCallee,
            takes_arrays=writer.object(function),
            array_count=len(cores),
            most_core_axes=max(map(len, cores)),
            fewest_steps=_FEW_BLOCKS if any(cores) and not traits.layout.is_trusted else 0,
            loop_operands=writer.words(operand(*pair) for pair in enumerate(dtypes)),
            clear_flags=_numpy_function(_GETFPERR),
        )
        for dtypes, function in loops
    ]
    functions = [library.address(pass_operands_on)] * len(loops)
    return _new_ufunc(traits, [dtypes for dtypes, _ in loops], functions, callees, writer)


def _numpy_function(position: int) -> int:
    address: int = numpy_table(import_module("numpy._core._multiarray_umath")._UFUNC_API)[position]
    return address


def _new_ufunc(
    traits: UfuncTraits,
    loops: Sequence[DTypes],
    functions: Sequence[int],
    data: Sequence[int],
    kept: object,
) -> np.ufunc:
    layout, pointer, number = traits.layout, ctypes.c_void_p, ctypes.c_int
    tables = [(pointer * (len(loops) + 1))(*words) for words in (functions, data)]
    codes, name = bytes(dtype.num for loop in loops for dtype in loop), traits.name.encode()
    without_identity = _REORDERABLE if traits.is_reorderable else _NO_IDENTITY
    params = (*[pointer] * 3, *[number] * 4, pointer, pointer, number, pointer, ctypes.py_object)
    ufunc: np.ufunc = ctypes.PYFUNCTYPE(ctypes.py_object, *params)(_numpy_function(_NEW_UFUNC))(
        *(*tables, codes),
        # The loops that a ufunc is made with are matched exactly first, and later ones in order.
        len(loops) if traits.prefers_exact else 0,
        *(len(layout.inputs), len(layout.outputs)),
        without_identity if traits.identity is None else _IDENTITY_VALUE,
        *(name, None, 0),
        None if layout.is_elementwise else str(layout).encode(),
        traits.identity,
    )
    fields, held = UfuncFields.from_address(id(ufunc)), (tables, codes, name, kept)
    python_api("Py_IncRef", None, ctypes.py_object)(held)
    fields.ntypes, fields.obj = len(loops), id(held)
    if not gc.is_tracked(ufunc):
        python_api("PyObject_GC_Track", None, ctypes.py_object)(ufunc)
    for position in traits.written_inputs:
        fields.op_flags[position] = _UPDATED
    for position in range(ufunc.nin, ufunc.nargs) if ufunc.signature else ():
        fields.op_flags[position] = _UPDATED | _OUTPUT
    return ufunc
