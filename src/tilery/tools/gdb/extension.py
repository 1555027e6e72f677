"""Adds commands to gdb. It runs in gdb's own Python, which has neither Tilery nor NumPy."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Any

import gdb

_DTYPE = re.compile(r"bool|(u?int|float|complex)\d+")
_MAX_ELEMENTS = 1000  # Only the edges of a larger array are shown.
_EDGE = 3

Subscript = int | range  # A range keeps its axis.


def _shape(value: Any) -> list[int]:
    """Return the shape of a kernel's array, or an empty list for any other value."""
    shape, type_ = [], value.type
    while type_.code == gdb.TYPE_CODE_ARRAY:
        low, high = type_.range()
        shape.append(high + 1 - low)
        type_ = type_.target()
    return shape if _DTYPE.fullmatch(type_.name or "") else []


def _number(value: Any) -> str:
    if value.type.code == gdb.TYPE_CODE_FLT:
        return repr(float(value)) if value.type.sizeof == 8 else str(value)
    if value.type.code == gdb.TYPE_CODE_BOOL:
        return str(bool(value))
    return str(int(value)) if value.type.code == gdb.TYPE_CODE_INT else str(value)


def _show(value: Any, subscripts: Sequence[Subscript], *, indent: int | None = None) -> str:
    """Return the text of some elements. gdb itself cannot print an array that has gaps."""
    size = 1
    for subscript in subscripts:
        size *= len(subscript) if isinstance(subscript, range) else 1

    def part(value: Any, subscripts: Sequence[Subscript], depth: int) -> str:
        if not subscripts:
            return _number(value)
        first, *rest = subscripts
        if isinstance(first, int):
            return part(value[first], rest, depth)
        shortened = size > _MAX_ELEMENTS and len(first) > 2 * _EDGE
        picks = [*first[:_EDGE], None, *first[-_EDGE:]] if shortened else [*first]
        items = ["..." if n is None else part(value[n], rest, depth + 1) for n in picks]
        has_rows = indent is not None and any(isinstance(x, range) for x in rest)
        separator = ",\n" + " " * ((indent or 0) + depth + 1) if has_rows else ", "
        return f"[{separator.join(items)}]"

    return part(value, subscripts, 0) if size else "[]"


def _subscripts(text: str, node: ast.expr, shape: Sequence[int]) -> list[Subscript]:
    """Return NumPy's subscripts, whose numbers are expressions for gdb to evaluate."""

    def integer(node: ast.expr | None) -> Any:
        return node and int(gdb.parse_and_eval(ast.get_source_segment(text, node)))

    given = []
    if isinstance(node, ast.Subscript):
        given = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
    if len(given) > len(shape):
        raise IndexError(f"the array has only {len(shape)} axes")
    found: list[Subscript] = []
    for item, extent in zip(given, shape, strict=False):
        if isinstance(item, ast.Slice):
            found.append(
                range(extent)[integer(item.lower) : integer(item.upper) : integer(item.step)]
            )
        elif -extent <= (index := integer(item)) < extent:
            found.append(index % extent)
        else:
            raise IndexError(f"index {index} is out of bounds for an axis of size {extent}")
    return [*found, *map(range, shape[len(given) :])]


class ArrayCommand(gdb.Command):  # type: ignore[misc]
    """Print an array of a Tilery kernel, or a part of one, by NumPy's subscripts.

    Usage: array A
           array A[i, j]
           array A[-1, 2:10:2]
    """

    def invoke(self, argument: str, from_tty: bool) -> None:
        try:
            print(self._describe(argument.strip()))
        except SyntaxError:
            raise gdb.GdbError("Usage: array NAME, or array NAME[SUBSCRIPT, ...]") from None
        except gdb.MemoryError:
            raise gdb.GdbError("gdb cannot index an array that is broadcast.") from None
        except (IndexError, ValueError, gdb.error) as error:
            raise gdb.GdbError(str(error)) from None

    def _describe(self, text: str) -> str:
        node = ast.parse(text, mode="eval").body
        name = node.value if isinstance(node, ast.Subscript) else node
        if not isinstance(name, ast.Name):
            raise SyntaxError
        value = gdb.selected_frame().read_var(name.id)
        if not (shape := _shape(value)):
            return f"{name.id} = {value}"
        subscripts = _subscripts(text, node, shape)
        kept = tuple(len(subscript) for subscript in subscripts if isinstance(subscript, range))
        if not kept:
            return f"{text} = {_show(value, subscripts)}"
        return f"{text} has shape {kept}\n{_show(value, subscripts, indent=0)}"


class ArrayPrinter:
    """Prints arrays for `print A` and `info locals`."""

    def __init__(self, value: Any) -> None:
        # gdb has fetched it as one dense run of bytes. Go back to where it lies.
        self._value = value.address.dereference() if value.address is not None else value

    def to_string(self) -> str:
        return _show(self._value, [*map(range, _shape(self._value))])


ArrayCommand("array", gdb.COMMAND_DATA, gdb.COMPLETE_EXPRESSION)
gdb.pretty_printers.append(lambda value: ArrayPrinter(value) if _shape(value) else None)
