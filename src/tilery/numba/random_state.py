"""Where each thread keeps its two generators. They are apart from Python's and from NumPy's."""

from __future__ import annotations

import ctypes
import os
from functools import cached_property

import numpy as np

from tilery.abi.references import Lookup, Reference

_libc = ctypes.PyDLL(None)  # These calls are too short to release the GIL.
_libc.pthread_getspecific.restype = ctypes.c_void_p
_libc.pthread_setspecific.argtypes = ctypes.c_ulong, ctypes.c_void_p


class _Generators:
    """Compiled code allocates a thread's state at its first draw, and the thread's end frees it."""

    def __init__(self) -> None:
        self.of_numpy, self.of_standard = self._new_key(), self._new_key()

    @staticmethod
    def _new_key() -> int:
        key = ctypes.c_ulong()
        if error := _libc.pthread_key_create(ctypes.byref(key), _libc.free):
            raise OSError(error, os.strerror(error))
        # A child that went on from its parent's state would repeat its sibling's numbers.
        os.register_at_fork(after_in_child=lambda: _libc.pthread_setspecific(key, None))
        return key.value

    @cached_property
    def model(self) -> int:
        """The address of a `bitgen_t` of NumPy's Mersenne Twister, whose functions ours share."""
        self._twister = np.random.MT19937(0)
        return int(self._twister.ctypes.bit_generator.value)


generators = _Generators()


def reference(attribute: str) -> Reference:
    return Reference(reference, Lookup.GLOBAL, "generators", (attribute,))  # type: ignore[arg-type]
