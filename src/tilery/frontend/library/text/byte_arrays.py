"""`bytearray`, on an array that has room to grow. What only reads it works on a copy as `bytes`."""

from __future__ import annotations

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilery.frontend.library.text.primitives import blank, code, put, steps
from tilery.frontend.objects.models import models


def _byte(value: Any) -> int:
    number = operator.index(value)
    if not 0 <= number < 256:
        raise ValueError("byte must be in range(0, 256)")
    return number


def _as_bytes(source: Any) -> Any:
    if isinstance(source, (str, int, np.integer)):
        raise TypeError("only bytes, buffers or iterables of ints in range(0, 256) will do")
    return bytes(source)


def _as_part(part: Any) -> Any:
    return bytes(part) if isinstance(part, bytearray) else part


@models(bytearray)
class ByteArray:
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, source: Any = 0, *codec: Any) -> None:
        if isinstance(source, (int, np.integer)) and not codec:
            if source < 0:
                raise ValueError("negative count")
            self._size = int(source)
            self._data = np.zeros(self._size, np.uint8)
        else:
            self._assign(bytes(source, *codec))

    def _assign(self, data: bytes) -> None:
        self._data, self._size = np.empty(len(data), np.uint8), len(data)
        self._write(0, 1, data)

    def _write(self, start: int, step: int, data: bytes) -> None:
        array = self._data
        for k in steps(len(data)):
            array[start + k * step] = np.uint8(code(data, k))

    def _read(self, start: int, step: int, count: int) -> Any:
        array, data = self._data, blank(b"", count)
        for k in steps(count):
            put(data, k, array[start + k * step])
        return data

    def __bytes__(self) -> Any:
        return self._read(0, 1, self._size)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[int]:
        position = 0
        while position < self._size:
            yield int(self._data[position])
            position += 1

    def _position(self, index: Any) -> int:
        position = operator.index(index)
        position += self._size if position < 0 else 0
        if not 0 <= position < self._size:
            raise IndexError("bytearray index out of range")
        return position

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            places = range(*index.indices(self._size))
            return ByteArray(self._read(places.start, places.step, len(places)))
        return int(self._data[self._position(index)])

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(index, slice):
            byte = _byte(value)
            self._data[self._position(index)] = byte
            return
        new, places = _as_bytes(value), range(*index.indices(self._size))
        if len(new) == len(places):
            self._write(places.start, places.step, new)
        elif places.step == 1:
            old = self.__bytes__()
            self._assign(old[: places.start] + new + old[places.start + len(places) :])
        elif not new:
            self._delete(places)
        else:
            raise ValueError("attempt to assign bytes of another size to an extended slice")

    def __delitem__(self, index: Any) -> None:
        if isinstance(index, slice):
            self._delete(range(*index.indices(self._size)))
        else:
            self._delete(range(self._position(index), self._position(index) + 1))

    def _delete(self, places: range) -> None:
        array, kept = self._data, 0
        for position in steps(self._size):
            if position not in places:
                array[kept] = array[position]
                kept += 1
        self._size = kept

    def _reserve(self, count: int) -> None:
        if self._size + count > len(self._data):
            old = self.__bytes__()
            self._data = np.empty(2 * self._size + count + 16, np.uint8)
            self._write(0, 1, old)

    def append(self, value: Any, /) -> None:
        byte = _byte(value)
        self._reserve(1)
        self._data[self._size] = byte
        self._size += 1

    def extend(self, values: Any, /) -> None:
        new = _as_bytes(values if not isinstance(values, np.ndarray) else list(values))
        self._reserve(len(new))
        self._write(self._size, 1, new)
        self._size += len(new)

    def pop(self, index: int = -1, /) -> Any:
        value = self[operator.index(index)]
        if index == -1:
            self._size -= 1
        else:
            del self[index]
        return value

    def clear(self) -> None:
        self._size = 0

    def copy(self) -> ByteArray:
        return ByteArray(self)

    def reverse(self) -> None:
        self._write(self._size - 1, -1, self.__bytes__())

    def __iadd__(self, other: Any) -> Any:
        if not isinstance(other, (bytes, bytearray)):
            return NotImplemented
        if isinstance(other, bytearray) and other is self and self._size:
            raise BufferError("Existing exports of data: object cannot be re-sized")
        self.extend(other)
        return self

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, (bytes, bytearray)):
            return NotImplemented
        return ByteArray(self.__bytes__() + bytes(other))

    def __mul__(self, count: Any) -> Any:
        if not isinstance(count, (int, np.integer)):
            return NotImplemented
        return ByteArray(self.__bytes__() * count)

    def __rmul__(self, count: Any) -> Any:
        return self * count

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, (bytes, bytearray)):
            return NotImplemented
        return len(other) == self._size and self.__bytes__() == bytes(other)

    def __contains__(self, part: Any) -> Any:
        return self.find(part) >= 0

    def find(self, part: Any, start: int | None = None, stop: int | None = None, /) -> Any:
        """A search for one byte ends where that is found, and so must not begin with a copy."""
        if not isinstance(part, (int, np.integer)):
            return self.__bytes__().find(_as_part(part), start, stop)
        byte = _byte(part)
        for position in range(*slice(start, stop).indices(self._size)):
            if self._data[position] == byte:
                return position
        return -1

    def index(self, part: Any, start: int | None = None, stop: int | None = None, /) -> Any:
        if (found := self.find(part, start, stop)) < 0:
            raise ValueError("subsection not found")
        return found

    def count(self, part: Any, start: int | None = None, stop: int | None = None, /) -> Any:
        return self.__bytes__().count(_as_part(part), start, stop)

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> Any:
        return self.__bytes__().decode(encoding, errors)

    def hex(self) -> Any:
        return self.__bytes__().hex()
