"""Runs the instructions that end a simple statement: stores, deletions, imports and the like."""

from __future__ import annotations

import ast

from tilery.syntax.bytecode.comprehensions import Append
from tilery.syntax.bytecode.expressions import evaluate, is_none, subscript
from tilery.syntax.bytecode.graph import Node, UnrecognisedError
from tilery.syntax.bytecode.stack import (
    AssertionFailure,
    Function,
    Hidden,
    Import,
    InPlace,
    Slot,
    Stack,
    expect,
)


def run(stack: Stack, node: Node) -> None:
    """Run any instruction that does not branch."""
    stack.line = node.line or stack.line
    if evaluate(stack, node):
        return
    match op := node.op:
        case _ if op.startswith("STORE_"):
            target = _target(stack, node, ast.Store())
            _store(stack, target, stack.pop())
        case _ if op.startswith("DELETE_"):
            stack.emit(ast.Delete([_target(stack, node, ast.Del())]))
        case "UNPACK_SEQUENCE":
            _unpack(stack, node.arg, None)
        case "UNPACK_EX":
            after, before = divmod(node.arg, 256)
            _unpack(stack, before + 1 + after, before)
        case "POP_TOP":
            _discard(stack, node)
        case "RETURN_VALUE":
            stack.emit(ast.Return(stack.pop()))
        case "RAISE_VARARGS":
            error, cause = [*stack.take(node.arg), None, None][:2]
            if isinstance(error, AssertionFailure):
                stack.emit(ast.Assert(ast.Constant(False), error.message))
            else:
                stack.emit(ast.Raise(error, cause))
        case "LIST_APPEND" | "SET_ADD" | "MAP_ADD":
            stack.emit(Append(stack.take(2 if op == "MAP_ADD" else 1)))
        case "IMPORT_NAME" | "IMPORT_FROM":
            _import(stack, node)
        case _:
            raise UnrecognisedError(op)


def _target(stack: Stack, node: Node, context: ast.expr_context) -> ast.expr:
    if node.op.endswith(("SUBSCR", "SLICE")):
        return stack.located(subscript(stack, node.op, context))
    if node.op.endswith("ATTR"):
        return stack.located(ast.Attribute(stack.pop(), node.arg, context))
    return stack.located(ast.Name(node.arg, context))


def _store(stack: Stack, target: ast.expr, value: ast.expr) -> None:
    match value:
        case Hidden():
            pass
        case Slot():
            value.fill(stack, target)
        case InPlace() if isinstance(target, ast.Name | ast.Attribute | ast.Subscript):
            stack.emit(ast.AugAssign(target, value.op, value.value))
        case Function():
            stack.emit(value.node)
        case Import(statement=statement):
            alias, name = statement.names[-1], expect(target, ast.Name).id
            is_renamed = stack.top is value or name != alias.name.partition(".")[0]
            alias.asname = name if is_renamed and name != alias.name else None
            if stack.top is not value:
                stack.emit(statement)
        case _ if stack.top is value:
            # Until its last target, `a = b = x` is held as `b = (a := x)`, whatever `a` is.
            stack.pop()
            stack.push(ast.NamedExpr(target, value))  # type: ignore[arg-type]
        case _:
            stack.assigned.append((target, value))
            if not stack.has_value:
                _assign(stack)


def _assign(stack: Stack) -> None:
    # For `a, b = x, y`, CPython either swaps the values or stores them from the right.
    pairs, stack.assigned = stack.assigned[:: 1 if stack.is_swapped else -1], []
    target, value = pairs[0]
    if len(pairs) > 1:
        target = ast.Tuple([target for target, _ in pairs], ast.Store())
        value = ast.Tuple([value for _, value in pairs], ast.Load())
    targets = [target]
    while isinstance(value, ast.NamedExpr):
        targets.insert(0, value.target)
        value = value.value
    stack.emit(ast.Assign(targets, value))


def _unpack(stack: Stack, count: int, starred: int | None) -> None:
    value, targets = stack.pop(), ast.Tuple([], ast.Store())

    def fill(stack: Stack, target: ast.expr) -> None:
        is_starred = len(targets.elts) == starred
        targets.elts.append(ast.Starred(target, ast.Store()) if is_starred else target)
        if len(targets.elts) == count:
            _store(stack, targets, value)

    stack.items += [Slot(fill) for _ in range(count)]


def _discard(stack: Stack, node: Node) -> None:
    value, store = stack.pop(), node.past("POP_TOP")
    if isinstance(value, Import):
        stack.emit(value.statement)
    elif isinstance(value, Slot):  # CPython drops the first of two stores to a variable.
        _store(stack, _target(stack, store, ast.Store()), value)
    elif not isinstance(value, Hidden):
        stack.emit(ast.Expr(value))


def _import(stack: Stack, node: Node) -> None:
    if node.op == "IMPORT_FROM":
        module = expect(stack.top, Import)
        if isinstance(module.statement, ast.ImportFrom):
            module.statement.names.append(ast.alias(node.arg, None))
        stack.push(module)
        return
    level, names = stack.take(2)
    if is_none(names):
        stack.push(Import(ast.Import([ast.alias(node.arg, None)])))
    else:
        stack.push(Import(ast.ImportFrom(node.arg or None, [], ast.literal_eval(level))))
