"""Writes the metadata from which LLVM makes DWARF. It claims to be C, so gdb takes C's syntax."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tilery import dwarf
from tilery.backends.llvm.ssa import listed
from tilery.backends.llvm.writer import ModuleText
from tilery.location import Location

Operators = Sequence[dwarf.Operator]

_ENCODINGS = {"b": "boolean", "i": "signed", "u": "unsigned", "f": "float", "c": "complex_float"}


def expression(operators: Operators) -> str:
    return dwarf.to_llvm(dwarf.simplify(operators))


def quoted(text: str) -> str:
    """Return the text as a string of LLVM's, with every special character escaped."""
    escaped = (chr(x) if chr(x).isalnum() and x < 128 else f"\\{x:02x}" for x in os.fsencode(text))
    return f'"{"".join(escaped)}"'


class DebugInfo:
    """Makes metadata nodes. Each method returns the name of one."""

    def __init__(self, module: ModuleText, entry: Location) -> None:
        self._module = module
        self._file_numbers: dict[str, int] = {}
        self._unit = self._node(
            "distinct !DICompileUnit",
            language="DW_LANG_C99",
            file=self._file(entry),
            producer=quoted("Tilery"),
            isOptimized="true",
            emissionKind="FullDebug",
        )
        flags = ('i32 2, !"Debug Info Version", i32 3', 'i32 7, !"Dwarf Version", i32 4')
        module.directives += [
            f"!llvm.dbg.cu = !{{{self._unit}}}",
            f"!llvm.module.flags = !{{{listed([module.metadata(flag) for flag in flags])}}}",
        ]

    def line_row(self, loc: Location) -> str:
        """Return assembly that starts a line. LLVM's own rows merge adjoining copies of a line."""
        if loc.file not in self._file_numbers:
            self._file_numbers[loc.file] = number = len(self._file_numbers) + 1
            path = "".join(f"\\{byte:03o}" for byte in os.fsencode(os.path.abspath(loc.file)))
            directive = f'.file {number} "{path}"'
            self._module.directives.append(f"module asm {quoted(directive)}")
        return f".loc {self._file_numbers[loc.file]} {loc.line} 0 is_stmt 1"

    def function(self, loc: Location, *, has_prologue: bool = False) -> str:
        return self._node(
            "distinct !DISubprogram",
            name=quoted(loc.function),
            file=self._file(loc),
            line=loc.line,
            scopeLine=loc.line * has_prologue,
            type="!DISubroutineType(types: !{})",
            spFlags="DISPFlagDefinition | DISPFlagOptimized",
            unit=self._unit,
        )

    def block(self, function: str, loc: Location) -> str:
        return self._node("distinct !DILexicalBlock", scope=function, file=self._file(loc))

    def location(self, line: int, scope: str, inlined_at: str) -> str:
        return self._node("distinct !DILocation", line=line, scope=scope, inlinedAt=inlined_at)

    def variable(self, name: str, scope: str, type_: str) -> str:
        return self._node("!DILocalVariable", name=quoted(name), scope=scope, type=type_)

    def number_type(self, dtype: np.dtype[Any]) -> str:
        order = {"<": "DIFlagLittleEndian", ">": "DIFlagBigEndian"}.get(dtype.byteorder, "0")
        return self._node(
            "!DIBasicType",
            name=quoted(dtype.name),
            size=dtype.itemsize * 8,
            encoding=f"DW_ATE_{_ENCODINGS[dtype.kind]}",
            flags=order,
        )

    def tuple_type(self, dtype: np.dtype[Any], length: int) -> str:
        return self._array(dtype, [self._node("!DISubrange", count=length)])

    def array_type(
        self, dtype: np.dtype[Any], data: Operators, axes: Iterable[tuple[Operators, Operators]]
    ) -> str:
        """Return the type of an array, each of whose axes has an extent and a stride in bytes."""
        ranges = [
            self._node("!DISubrange", count=expression(extent), stride=expression(stride))
            for extent, stride in axes
        ]
        return self._array(dtype, ranges, dataLocation=expression(data))

    def _array(self, dtype: np.dtype[Any], ranges: Sequence[str], **fields: str) -> str:
        return self._node(
            "!DICompositeType",
            tag="DW_TAG_array_type",
            baseType=self.number_type(dtype),
            elements=self._module.metadata(listed(ranges)),
            **fields,
        )

    def _file(self, loc: Location) -> str:
        return self._node("!DIFile", filename=quoted(os.path.abspath(loc.file)), directory='""')

    def _node(self, kind: str, **fields: object) -> str:
        return self._module.node(f"{kind}({listed([f'{k}: {v}' for k, v in fields.items()])})")
