"""Records a run from within the script. Its text is copied into each probe.

It runs in whichever Python the user's test starts, so it imports nothing of Tilery's.
"""

from __future__ import annotations

import atexit
import math
from typing import Any

MOST_ITEMS = 600  # A value with more parts than this has no text.
MOST_ELEMENTS = 256
CHARACTERS_PER_ITEM = 8
WRITTEN_AT_ONCE = 12  # After this many visits, only a site's last value is written, at the end.
MOST_VISITS = 20_000  # After this many, the site is turned off, so that hot loops stay quick.


class Recorder:
    """Appends a line to a file for each visit of a site: its number, then a `Visit`'s fields."""

    def __init__(self, path: str, sites: int, numpy: str) -> None:
        self.on = [True] * sites
        self._path, self._numpy = path, numpy
        self._visits = [0] * sites
        self._unwritten: dict[int, tuple[int, object]] = {}
        self._time = 0
        self._open = open  # The script may patch it.

    def note(self, site: int, value: object = ...) -> object:
        """Record a visit, and return the value."""
        self._time += 1
        visits = self._visits[site] = self._visits[site] + 1
        if visits <= WRITTEN_AT_ONCE:
            self._write(site, self._time, value)
            return value
        if not self._unwritten:
            atexit.register(self.flush)
        self._unwritten[site] = self._time, value
        self.on[site] = visits < MOST_VISITS
        return value

    def flush(self) -> None:
        atexit.unregister(self.flush)
        while self._unwritten:
            site, (time, value) = self._unwritten.popitem()
            self._write(site, time, value)

    def _write(self, site: int, time: int, value: object) -> None:
        speller = Speller(self._numpy)
        try:
            text = speller.spell(value)
        except Exception:
            text = ""
        identity = "" if text and speller.is_exact else f"{id(value):x}:{id(type(value)):x}"
        try:
            with self._open(self._path, "a", encoding="ascii") as file:
                file.write(f"{site} {time} {identity} {text}\n")
        except OSError:
            self.on[:] = [False] * len(self.on)


class Speller:
    """Writes one value as an expression in ASCII, without calling any of the script's code.

    Two things are only approximated: a large array is written as ones, and an item of an unknown
    type as None.
    """

    def __init__(self, numpy: str) -> None:
        self._numpy = numpy  # This is an expression for the module.
        self._items = 0
        self.is_exact = True

    def spell(self, value: Any) -> str:
        """Return the text. Raise ValueError if the value is too large, or of an unknown type."""
        kind = type(value)
        self._items += 1 + (len(value) // CHARACTERS_PER_ITEM if kind in (str, bytes) else 0)
        if self._items > MOST_ITEMS:
            raise ValueError("the value is too large")
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes, range):
            return ascii(value)
        if kind is complex:
            return f"complex({self.spell(value.real)}, {self.spell(value.imag)})"
        if kind is list:
            return f"[{', '.join(map(self.spell, value))}]"
        if kind is tuple:
            return f"({', '.join(map(self.spell, value))}{',' * (len(value) == 1)})"
        if kind in (set, frozenset):
            items = ", ".join(sorted(map(self.spell, value)))
            return f"{{{items}}}" if items and kind is set else f"{kind.__name__}([{items}])"
        if kind.__module__ in ("builtins", "collections") and issubclass(kind, dict):
            pairs = (f"{self.spell(key)}: {self.spell(item)}" for key, item in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind.__module__ == "numpy" and hasattr(value, "dtype"):
            return self._array(value)
        if "__dataclass_fields__" in vars(kind) or kind.__name__ == "SimpleNamespace":
            fields = (f"{name}={self.spell(item)}" for name, item in vars(value).items())
            return f"__import__('types').SimpleNamespace({', '.join(fields)})"
        if self._items == 1:
            raise ValueError("the type is unknown")
        self.is_exact = False
        return "None"

    def _array(self, value: Any) -> str:
        numpy, dtype = self._numpy, value.dtype
        if dtype.kind not in "biufcSU":
            raise ValueError("the array holds neither numbers nor text")
        if type(value).__name__ != "ndarray":
            return f"{numpy}.{type(value).__name__}({self.spell(value.item())})"
        options = "" if str(dtype) in ("bool", "int64", "float64") else f", '{dtype}'"
        if value.flags.f_contiguous and not value.flags.c_contiguous:
            options += ", order='F'"
        if not value.size:
            return f"{numpy}.zeros({value.shape}, '{dtype}')"
        if value.size > MOST_ELEMENTS:
            self.is_exact = False
            return f"{numpy}.ones({value.shape}, '{dtype}')"
        if value.size > 1 and value.tobytes() == value.flat[:1].tobytes() * value.size:
            return f"{numpy}.full({value.shape}, {self.spell(value.item(0))}{options})"
        return f"{numpy}.array({self.spell(value.tolist())}{options})"
