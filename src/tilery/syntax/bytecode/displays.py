"""Runs the instructions that build tuples, lists, sets, dicts and formatted strings."""

from __future__ import annotations

import ast
from typing import Any

from tilery.syntax.bytecode.stack import Stack, expect

_CONVERSIONS = (-1, ord("s"), ord("r"), ord("a"))
_DICT_CHUNK = 17  # CPython builds a long dict in pieces of this size.


def build(stack: Stack, op: str, arg: Any) -> bool:
    """Run the instruction, if it is of this kind. Return whether it is."""
    value = _container(stack, op, arg) or _extended(stack, op, arg) or _string(stack, op, arg)
    if value:
        stack.push(value)
    return value is not None


def _container(stack: Stack, op: str, count: Any) -> ast.expr | None:
    match op:
        case "BUILD_TUPLE":
            return ast.Tuple(stack.take(count), ast.Load())
        case "BUILD_LIST":
            return ast.List(stack.take(count), ast.Load())
        case "BUILD_SET":
            return ast.Set(stack.take(count))
        case "BUILD_MAP":
            items = stack.take(2 * count)
            return ast.Dict([*items[::2]], items[1::2])
        case "BUILD_CONST_KEY_MAP":
            keys = expect(stack.pop(), ast.Tuple).elts
            return ast.Dict([*keys], stack.take(count))
        case "LIST_TO_TUPLE":
            return ast.Tuple(expect(stack.pop(), ast.List).elts, ast.Load())
    return None


def _extended(stack: Stack, op: str, depth: Any) -> ast.expr | None:
    """Add to a display. A comprehension's container lies deeper, beneath its iterators."""
    if depth != 1:
        return None
    match op:
        case "LIST_APPEND" | "SET_ADD" | "LIST_EXTEND" | "SET_UPDATE":
            display, item = stack.take(2)
            held = (display if isinstance(display, ast.Set) else expect(display, ast.List)).elts
            if op in ("LIST_APPEND", "SET_ADD"):
                held.append(item)
            elif not held and isinstance(item, ast.Tuple | ast.Set) and _is_folded(item):
                held += item.elts
            else:
                held.append(ast.Starred(item, ast.Load()))
            return display
        case "MAP_ADD":
            display, key, value = stack.take(3)
            return _joined(display, ast.Dict([key], [value]))
        case "DICT_UPDATE" | "DICT_MERGE":
            display, other = stack.take(2)
            keys = expect(display, ast.Dict).keys
            is_piece = None in keys[-1:] or len(keys) >= _DICT_CHUNK
            if is_piece and isinstance(other, ast.Dict):
                return _joined(display, other)
            return _joined(display, ast.Dict([None], [other]))
    return None


def _is_folded(display: ast.Tuple | ast.Set) -> bool:
    """Return whether it was one constant, whose items had no instructions of their own."""
    return len(display.elts) > 2 and not hasattr(display.elts[0], "lineno")


def _joined(display: ast.expr, other: ast.Dict) -> ast.Dict:
    display = expect(display, ast.Dict)
    display.keys += other.keys
    display.values += other.values
    return display


def _string(stack: Stack, op: str, arg: Any) -> ast.expr | None:
    match op:
        case "CONVERT_VALUE":
            return ast.FormattedValue(stack.pop(), _CONVERSIONS[arg], None)
        case "FORMAT_VALUE" | "FORMAT_SIMPLE" | "FORMAT_WITH_SPEC":
            flags = arg if op == "FORMAT_VALUE" else 4 * (op == "FORMAT_WITH_SPEC")
            spec = ast.JoinedStr(_pieces(stack.pop())) if flags & 4 else None
            field = stack.pop()
            if not isinstance(field, ast.FormattedValue):
                field = ast.FormattedValue(field, _CONVERSIONS[flags & 3], None)
            field.format_spec = spec
            return ast.JoinedStr([field])
        case "BUILD_STRING":
            return ast.JoinedStr([piece for part in stack.take(arg) for piece in _pieces(part)])
    return None


def _pieces(text: ast.expr) -> list[ast.expr]:
    return text.values if isinstance(text, ast.JoinedStr) else [text]
