"""Lets CPython call a kernel as it calls a builtin: with no tuple of arguments or bound method.

A class that is written in Python cannot ask for that. So a base that is made through the C API has
the word for the function, and each subclass is given the flags.
"""

from __future__ import annotations

import ctypes
import struct
from typing import TYPE_CHECKING, Any

from tilery.abi.native.language import OFFSETS, WORD
from tilery.runtime.library import Library
from tilery.runtime.linker import python_api
from tilery.runtime.native.kernel_calls import call_kernel

_BASETYPE, _HAVE_VECTORCALL, _METHOD_DESCRIPTOR = 1 << 10, 1 << 11, 1 << 17
_FLAGS_OFFSET = object.__basicsize__ + 19 * WORD  # This is where a type has `tp_flags`.
_TP_MEMBERS, _T_PYSSIZET, _READONLY = 72, 19, 1
_CALL_NAME = "__call__"


def _base() -> Any:
    kept: list[Any] = []

    def address(data: bytes) -> int:
        kept.append(ctypes.create_string_buffer(data))
        return ctypes.addressof(kept[-1])

    offset = address(b"__vectorcalloffset__"), _T_PYSSIZET, OFFSETS["vectorcall"], _READONLY, 0
    members = address(struct.pack("PiniP", *offset) + bytes(struct.calcsize("PiniP")))
    slots = address(struct.pack("iPiP", _TP_MEMBERS, members, 0, 0))
    spec = address(b"tilery.Callable"), OFFSETS["call_slot"], 0, _BASETYPE, slots
    from_spec = python_api("PyType_FromSpec", ctypes.py_object, ctypes.c_char_p)
    base = from_spec(struct.pack("PiiIP", *spec))
    base._buffers = kept  # The type points into them.
    return base


if TYPE_CHECKING:
    _Base = object
else:
    _Base = _base()


class Vectorcalled(_Base):
    """A direct subclass has `__slots__` as `KernelObject` lists them, and binds like a function."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        flags = ctypes.c_ulong.from_address(id(cls) + _FLAGS_OFFSET)
        assert flags.value == cls.__flags__
        flags.value |= _HAVE_VECTORCALL | _METHOD_DESCRIPTOR

    def _enable_vectorcall(self, library: Library) -> None:
        """Until the library is loaded and this is done, CPython looks up `__call__`."""
        words = (ctypes.c_int64 * 2).from_address(id(self) + OFFSETS["vectorcall"])
        words[1] = id(_CALL_NAME)
        words[0] = library.address(call_kernel)
