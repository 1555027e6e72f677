"""Finds ways to make expressions, constants and names smaller."""

from __future__ import annotations

import ast
import string
from collections.abc import Iterator

from tilery.reduce.python.edits import Edit, changed, nodes
from tilery.reduce.python.statements import FUNCTIONS

_LISTS = ("elts", "args", "keywords", "values", "decorator_list", "bases", "ifs", "generators")
_MORE_LISTS = ("names", "handlers", "cases", "items", "targets", "type_params")
_OPTIONAL = ("annotation", "returns", "msg", "cause", "lower", "upper", "step", "format_spec")


def _values(tree: ast.Module) -> Iterator[ast.expr]:
    """Yield the expressions whose place any other could take."""
    fixed: set[ast.AST | None] = set()
    for node in nodes(tree):
        match node:
            case ast.JoinedStr(parts):
                fixed.update(parts)
            case ast.FormattedValue(format_spec=part) | ast.MatchValue(part):
                fixed.add(part)
        is_read = isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
        if isinstance(node, ast.expr) and is_read and node not in fixed:
            yield node


def _operands(node: ast.AST) -> Iterator[ast.expr]:
    for child in ast.iter_child_nodes(node):
        is_wrapper = isinstance(child, ast.keyword | ast.comprehension | ast.FormattedValue)
        if is_wrapper or isinstance(child, ast.Slice | ast.Starred):
            yield from _operands(child)
        elif isinstance(child, ast.expr):
            yield child


def lift_operands(tree: ast.Module) -> Iterator[Edit]:
    for node in _values(tree):
        callee = node.func if isinstance(node, ast.Call) else None
        for operand in _operands(node):
            if operand is not callee:
                yield {node: [operand]}
            elif isinstance(callee, ast.Attribute):
                yield {node: [callee.value]}
        if callee:
            yield {node: [callee]}


def replace_by_constants(tree: ast.Module) -> Iterator[Edit]:
    named = {node.func for node in nodes(tree) if isinstance(node, ast.Call)}
    named |= {node.value for node in nodes(tree) if isinstance(node, ast.Attribute | ast.Subscript)}
    for number in (0, 1):
        for node in _values(tree):
            if not isinstance(node, ast.Constant) and node not in named:
                yield {node: [ast.Constant(number)]}


def remove_parts(tree: ast.Module) -> Iterator[Edit]:
    """Remove an item, argument, decorator, handler, imported name, annotation or the like."""
    for node in nodes(tree):
        if isinstance(node, ast.Dict):
            for index in range(len(node.keys)):
                keys, values = (x[:index] + x[index + 1 :] for x in (node.keys, node.values))
                yield changed(node, keys=keys, values=values)
        elif not isinstance(node, ast.arguments):
            for name in _LISTS + _MORE_LISTS:
                items = getattr(node, name, None)
                if isinstance(items, list):
                    yield from ({item: []} for item in items if isinstance(item, ast.AST))
            for name in _OPTIONAL:
                if (part := getattr(node, name, None)) and not isinstance(node, ast.AnnAssign):
                    yield {part: []}


def shrink_constants(tree: ast.Module) -> Iterator[Edit]:
    for node in nodes(tree):
        if isinstance(node, ast.Constant):
            yield from ({node: [ast.Constant(value)]} for value in _simpler(node.value))


def _simpler(value: object) -> list[int | float | str | bytes]:
    match value:
        case int():
            return [n for n in (0, 1, value // 2, value - value // 8, value - 1) if 0 <= n < value]
        case float() if value < 1e18:
            return [0, 1, int(value), round(value, 1)]
        case str() | bytes():
            cuts = dict.fromkeys(max(len(value) // parts, 1) for parts in (2, 8, len(value) + 1))
            return [value[:0], *(rest for cut in cuts for rest in (value[:-cut], value[cut:]))]
    return [0]


def shorten_names(tree: ast.Module) -> Iterator[Edit]:
    """Rename each name that the program binds to a letter that it does not use."""
    places: dict[str, list[tuple[ast.AST, str]]] = {}
    bound = set()
    for node in nodes(tree):
        match node:
            case ast.Name(name, context):
                places.setdefault(name, []).append((node, "id"))
                bound |= {name} if isinstance(context, ast.Store) else set()
            case ast.arg(name) | ast.keyword(str(name)):
                places.setdefault(name, []).append((node, "arg"))
                bound |= {name} if isinstance(node, ast.arg) else set()
        if isinstance(node, (*FUNCTIONS, ast.ClassDef)):
            places.setdefault(node.name, []).append((node, "name"))
            bound.add(node.name)
    letters = (letter for letter in string.ascii_letters if letter not in places)
    long = (name for name in places if name in bound and len(name) > 1)
    for name, letter in zip(long, letters, strict=False):
        edits = (changed(node, **{field: letter}) for node, field in places[name])
        yield {node: new for edit in edits for node, new in edit.items()}
