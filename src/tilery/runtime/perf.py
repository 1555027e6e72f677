"""With `TILERY_PERF=1`, tells Linux's perf which code is whose."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterator

# These read a 64-bit ELF file's header, a section header, and a symbol.
_SECTION_TABLE = struct.Struct("<40xQ12xH")
_SECTION = struct.Struct("<4xI16xQQI20x")
_SYMBOL = struct.Struct("<IBxHQQ")
_SYMBOL_TABLE, _GLOBAL_FUNCTION = 2, 0x12


def name_for_perf(name: str, code: bytes, address_of: Callable[[str], int]) -> None:
    """Give all of an object's code one name, so that a kernel's threads count towards it."""
    if os.environ.get("TILERY_PERF") != "1" or not code.startswith(b"\x7fELF"):
        return
    symbol, offset, size = next(_exports(code))
    line = f"{address_of(symbol) - offset:x} {size:x} {' '.join(name.split())}\n"
    flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
    # perf looks nowhere else.
    with open(os.open(f"/tmp/perf-{os.getpid()}.map", flags, 0o600), "wb") as file:
        file.write(line.encode(errors="replace"))


def _exports(code: bytes) -> Iterator[tuple[str, int, int]]:
    """Yield each global function, its offset in its section, and that section's size."""
    table, count = _SECTION_TABLE.unpack_from(code)
    sections = [_SECTION.unpack_from(code, table + n * _SECTION.size) for n in range(count)]
    for kind, start, size, link in sections:
        symbols = code[start : start + size] if kind == _SYMBOL_TABLE else b""
        for name, info, section, offset, _ in _SYMBOL.iter_unpack(symbols):
            if info == _GLOBAL_FUNCTION and section:
                first = sections[link][1] + name
                yield code[first : code.index(0, first)].decode(), offset, sections[section][2]
