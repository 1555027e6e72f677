"""Runs the instructions that make functions and call them."""

from __future__ import annotations

import ast

from tilery.syntax.bytecode.comprehensions import from_function
from tilery.syntax.bytecode.graph import Node, UnrecognisedError
from tilery.syntax.bytecode.stack import AssertionFailure, Code, Function, Stack, expect

_DEFAULTS, _KEYWORD_DEFAULTS, _ANNOTATIONS, _CLOSURE, _ANNOTATE = 1, 2, 4, 8, 16


def call(stack: Stack, node: Node) -> bool:
    """Run the instruction, if it is of this kind. Return whether it is."""
    arg = node.arg
    match node.op:
        case "KW_NAMES":
            stack.keywords = arg
        case "CALL" | "CALL_IMPLICIT":
            names, stack.keywords = stack.keywords, ()
            stack.push(_implicit_call(stack, node) or _call(stack, arg, names))
        case "CALL_KW":
            names = tuple(map(_text, expect(stack.pop(), ast.Tuple).elts))
            stack.push(_call(stack, arg, names))
        case "CALL_FUNCTION_EX":
            keywords = _keywords(expect(stack.pop(), ast.Dict)) if arg else []
            function, packed = stack.take(2)
            spread: list[ast.expr] = [ast.Starred(packed, ast.Load())]
            arguments = packed.elts if isinstance(packed, ast.Tuple) else spread
            stack.push(ast.Call(function, arguments, keywords))
        case "MAKE_FUNCTION":
            made = stack.define(expect(stack.pop(), Code).code)
            stack.push(as_lambda(made) if made.name == "<lambda>" else Function(made))
            for flag in (_CLOSURE, _ANNOTATIONS, _KEYWORD_DEFAULTS, _DEFAULTS):
                if flag & (arg or 0):
                    _set_attribute(stack, flag)
        case "SET_FUNCTION_ATTRIBUTE":
            _set_attribute(stack, arg)
        case _:
            return False
    return True


def _call(stack: Stack, count: int, names: tuple[str, ...]) -> ast.expr:
    keywords = [ast.keyword(*pair) for pair in zip(names, stack.take(len(names)), strict=True)]
    function, *arguments = stack.take(count - len(names) + 1)
    return ast.Call(function, arguments, keywords)


def _implicit_call(stack: Stack, call: Node) -> ast.expr | None:
    """Return the result of a call that the source does not spell. Its argument is not counted."""
    if call.arg or len(stack.items) < 2:
        return None
    match stack.items[-2:]:
        case [AssertionFailure() as failure, message] if call.following.op == "RAISE_VARARGS":
            failure.message = message
            result: ast.expr = failure
        case [Function(node=node), iterable] if call.op == "CALL_IMPLICIT" and node.name[0] == "<":
            result = from_function(node, iterable)
        case [decorator, Function(node=node) as result]:
            node.decorator_list.insert(0, decorator)
        case _:
            return None
    stack.take(2)
    return result


def _text(node: ast.expr | None) -> str:
    return str(expect(node, ast.Constant).value)


def _keywords(display: ast.Dict) -> list[ast.keyword]:
    pairs = zip(display.keys, display.values, strict=True)
    return [ast.keyword(None if key is None else _text(key), value) for key, value in pairs]


def _set_attribute(stack: Stack, flag: int) -> None:
    value, function = stack.take(2)
    stack.push(function)
    node = function.node if isinstance(function, Function) else expect(function, ast.Lambda)
    if flag == _DEFAULTS:
        node.args.defaults = expect(value, ast.Tuple).elts
    elif flag == _KEYWORD_DEFAULTS:
        defaults = {x.arg: x.value for x in _keywords(expect(value, ast.Dict))}
        node.args.kw_defaults = [defaults.get(x.arg) for x in node.args.kwonlyargs]
    elif flag == _ANNOTATIONS:
        items = expect(value, ast.Tuple).elts
        _annotate(expect(node, ast.FunctionDef), ast.Dict([*items[::2]], items[1::2]))
    elif flag == _ANNOTATE:
        result = expect(expect(value, Function).node.body[-1], ast.Return).value
        _annotate(expect(node, ast.FunctionDef), expect(result, ast.Dict))


def _annotate(node: ast.FunctionDef, display: ast.Dict) -> None:
    annotations = {x.arg: x.value for x in _keywords(display)}
    node.returns = annotations.get("return")
    for parameter in ast.iter_child_nodes(node.args):
        if isinstance(parameter, ast.arg):
            parameter.annotation = annotations.get(parameter.arg)


def as_lambda(node: ast.FunctionDef) -> ast.Lambda:
    return ast.Lambda(node.args, _result(node.body), lineno=node.lineno)


def _result(body: list[ast.stmt]) -> ast.expr:
    match body:
        case [] | [ast.Pass()]:
            return ast.Constant(None)
        case [ast.Return(value)]:
            return value or ast.Constant(None)
        case [ast.If(test, first, second), *rest]:
            return ast.IfExp(test, _result(first), _result([*second, *rest]))
    raise UnrecognisedError("a lambda with statements")
