"""Loads object code into this process."""

from __future__ import annotations

import ctypes
import sys
from functools import cache
from typing import Any

from llvmlite import binding
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from tilery.abi.native.language import symbol
from tilery.abi.sort_functions import sort_addresses
from tilery.runtime.perf import name_for_perf

# Positions in NumPy's table of C functions, which are fixed for all of NumPy 2.
_NUMPY_API = {
    "PyArray_Type": 2,
    "PyArray_DescrFromType": 45,
    "PyArray_Scalar": 60,
    "PyArray_FromAny": 69,
    "PyArray_NewCopy": 85,
    "PyArray_UpdateFlags": 92,
    "PyArray_NewFromDescr": 94,
    "PyArray_DescrNew": 95,
    "PyArray_EquivTypes": 182,
    "PyArray_Zeros": 183,
    "PyArray_SetBaseObject": 282,
}
# All users of llvmlite share its table of symbols, and some give these names other meanings.
_EXCEPTIONS = ("Exception", "KeyboardInterrupt", "RuntimeError", "StopIteration")


class Image:
    """Loads an object file. The code stays for as long as this object does."""

    def __init__(self, code: bytes, name: str) -> None:
        machine = _native_target().create_target_machine(jit=True)
        empty = binding.parse_assembly("")
        # llvmlite's memory manager puts all sections in one mapping. LLVM's own maps them one by
        # one, so a large array can come between code and the data that it must reach.
        self._engine = binding.create_mcjit_compiler(empty, machine, use_lmm=True)
        self._engine.add_object_file(binding.ObjectFileRef.from_data(code))
        self._engine.finalize_object()
        name_for_perf(name, code, self.address)

    def address(self, name: str) -> int:
        return int(self._engine.get_function_address(name))

    def export(self, name: str) -> None:
        """Let code that is loaded later call one of these functions."""
        binding.add_symbol(name, self.address(name))

    def never_unload(self) -> None:
        """Keep the code even through the interpreter's shutdown, when threads may be inside."""
        python_api("Py_IncRef", None, ctypes.py_object)(self._engine)


def python_api(name: str, result: Any, *params: Any) -> Any:
    """Return a function of CPython's, with types that other users of `ctypes` cannot change."""
    return ctypes.PYFUNCTYPE(result, *params)((name, ctypes.pythonapi))


@cache
def python_address(name: str) -> int:
    """Return the address of a function of CPython's."""
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def numpy_table(capsule: object) -> Any:
    """Return one of NumPy's tables of C functions."""
    pointers = ctypes.POINTER(ctypes.c_void_p)
    open_capsule = python_api("PyCapsule_GetPointer", pointers, ctypes.py_object, ctypes.c_char_p)
    return open_capsule(capsule, None)


@cache
def _native_target() -> Any:
    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    if sys.platform == "linux":
        # LLVM may widen a division to 128 bits, and then calls a routine of this library, which
        # NumPy has loaded for itself alone.
        binding.load_library_permanently("libgcc_s.so.1")
    table = numpy_table(_multiarray_umath._ARRAY_API)
    for name, position in _NUMPY_API.items():
        binding.add_symbol(symbol(name), table[position])
    for name in _EXCEPTIONS:
        binding.add_symbol(symbol(f"PyExc_{name}"), python_address(f"PyExc_{name}"))
    for name, address in sort_addresses().items():
        binding.add_symbol(name, address)
    return binding.Target.from_triple(binding.get_process_triple())
