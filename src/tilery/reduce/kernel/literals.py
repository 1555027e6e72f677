"""Writes values as Python text that makes them again, with their layout and overlap."""

from __future__ import annotations

import base64
import math
import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from tilery.abi.shared_memory import AddressRange, spans_of
from tilery.reduce.language import ReductionError
from tilery.tools.checking.arguments import Array, arrays_in, is_writeable

_MOST_LISTED_ELEMENTS = 400  # An array with more elements is written as bytes, which is quicker.


class Literals:
    """Writes values as text. `lines` must run ahead of that text, with NumPy imported as `np`."""

    def __init__(self, values: Iterable[object], prefix: str) -> None:
        self.lines: list[str] = []
        self._prefix = prefix
        self._names: dict[int, str] = {}
        arrays = list({id(array): array for array in arrays_in(tuple(values))}.values())
        # Addresses differ from run to run, and the text must not.
        places = {id(array): place for place, array in enumerate(arrays)}
        spans = spans_of(arrays)
        for span in spans:
            span.arrays.sort(key=lambda array: places[id(array)])
        for span in sorted(spans, key=lambda span: places[id(span.arrays[0])]):
            self._define_span(span)
        for array in arrays:
            if not array.size:
                self._define(array, f"np.zeros({array.shape}, {_dtype(array.dtype)})")
            if not is_writeable(array):
                self.lines.append(f"{self.of(array)}.flags.writeable = False")

    def of(self, value: Any) -> str:
        if id(value) in self._names:
            return self._names[id(value)]
        if isinstance(value, tuple):
            items = f"({', '.join(map(self.of, value))}{',' * (len(value) == 1)})"
            if fields := getattr(value, "_fields", None):
                name = type(value).__name__
                return f"__import__('collections').namedtuple({name!r}, {fields!r})(*{items})"
            return items
        if type(value) is list:
            return f"[{', '.join(map(self.of, value))}]"
        if isinstance(value, np.dtype):
            return f"np.dtype({_dtype(value)})"
        if isinstance(value, np.random.Generator):
            bits = value.bit_generator
            name = self._define(value, f"np.random.Generator(np.random.{type(bits).__name__}())")
            self.lines.append(f"{name}.bit_generator.state = {_plain(bits.state)}")
            return name
        return _imported(value) or _plain(value)

    def _define(self, value: object, text: str) -> str:
        name = f"{self._prefix}{len(self.lines)}"
        self.lines.append(f"{name} = {text}")
        if value is not None:
            self._names[id(value)] = name
        return name

    def _define_span(self, span: AddressRange) -> None:
        first = span.arrays[0]
        if len(span.arrays) == 1 and first.flags.aligned and first.flags.forc:
            is_c = first.flags.c_contiguous
            self._define(first, _array(first) if is_c else f"{_array(first.T)}.T")
            return
        # Bytes ahead of the first element keep a misaligned array so.
        shift = span.low % max(array.dtype.alignment for array in span.arrays)
        memory = np.zeros(span.high - span.low + shift, np.uint8)
        copies = list(span.copy_into(memory, shift))
        is_uniform = all(a.dtype == first.dtype and a.flags.aligned for a in copies)
        is_uniform &= memory.size % first.itemsize == 0
        base = self._define(None, _array(memory.view(first.dtype) if is_uniform else memory))
        for array, copy in zip(span.arrays, copies, strict=True):
            offset = copy.ctypes.data - memory.ctypes.data
            place = f"{base}, offset={offset}, strides={array.strides}"
            self._define(array, f"np.ndarray({array.shape}, {_dtype(array.dtype)}, {place})")


def _dtype(dtype: np.dtype[Any]) -> str:
    return repr(str(dtype))


def _array(array: Array) -> str:
    dtype, data = _dtype(array.dtype), array.tobytes()
    if array.size > 1 and data == data[: array.itemsize] * array.size:
        return f"np.full({array.shape}, {_plain(array.flat[0].item())}, {dtype})"
    if array.size <= _MOST_LISTED_ELEMENTS:
        return f"np.array({_plain(array.tolist())}, {dtype})"
    decoded = f"bytearray(__import__('base64').b64decode({base64.b64encode(data)!r}))"
    return f"np.frombuffer({decoded}, {dtype}).reshape({array.shape})"


def _imported(value: Any) -> str | None:
    """Return the text that names a function or class of NumPy or of the standard library."""
    name = getattr(value, "__name__", None)
    if isinstance(name, str) and callable(value):
        if getattr(np, name, None) is value:
            return f"np.{name}"
        module = getattr(value, "__module__", None) or ""
        if module.partition(".")[0] in (*sys.stdlib_module_names, "numpy", "tilery"):
            return f"__import__('importlib').import_module({module!r}).{name}"
    return None


def _plain(value: Any) -> str:
    match value:
        case np.number() | np.bool():
            return f"np.{value.dtype.name}({_plain(value.item())})"
        case float() if not math.isfinite(value):
            return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
        case complex():
            return f"complex({_plain(value.real)}, {_plain(value.imag)})"
        case list():
            return f"[{', '.join(map(_plain, value))}]"
        case tuple() if type(value) is tuple:
            return f"({', '.join(map(_plain, value))}{',' * (len(value) == 1)})"
        case dict():
            return f"{{{', '.join(f'{_plain(k)}: {_plain(v)}' for k, v in value.items())}}}"
        case np.ndarray() if not value.dtype.hasobject:
            return _array(value)
    if value is None or type(value) in (bool, int, float, str, bytes):
        return repr(value)
    raise ReductionError(f"a value of type {type(value).__name__} cannot be written in a script")
