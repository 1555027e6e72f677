"""Tells whether code that an object runs behind an attribute or an operator may run just once.

Python runs a `__getattr__`, a descriptor or an enum's special method at each use. Running it once
for a whole call of a kernel gives the same only if the code is *plain*: it changes nothing, and
reads no element of an array, which the kernel might write.
"""

from __future__ import annotations

import ast
import builtins
from collections.abc import Iterator
from types import FunctionType, ModuleType

from tilery.abi.introspection import class_member, is_fixed
from tilery.syntax.source import has_source, source_of

_PURE_BUILTINS = """abs all any ascii bool chr complex dict divmod enumerate float format getattr
    hasattr int isinstance issubclass len list max min ord pow range repr reversed round set sorted
    str sum super tuple type vars zip"""
_PURE_METHODS = """get keys values items format join lower upper title capitalize replace split
    strip lstrip rstrip startswith endswith removeprefix removesuffix
    bit_length bit_count index count"""
_PURE_MODULES = ("math", "cmath", "_operator", "operator")
_MAY_READ_ELEMENTS = (ast.BinOp, ast.Compare, ast.UnaryOp, ast.Call, ast.Subscript, ast.For)
_HAVE_EFFECTS = (ast.Global, ast.Nonlocal, ast.Delete, ast.With, ast.Yield, ast.YieldFrom)


def code_behind(holder: object, name: str) -> Iterator[FunctionType]:
    """Yield the user's functions that reading an attribute may run."""
    cls = type(holder)
    shared = class_member(cls, name)
    inherited = class_member(holder, name) if isinstance(holder, type) else None
    stored = _stored(holder)
    found = [class_member(cls, "__getattribute__"), class_member(type(inherited), "__get__")]
    if name not in stored or hasattr(type(shared), "__set__"):
        found += [class_member(type(shared), "__get__"), getattr(shared, "fget", None)]
    if name not in stored and shared is None and inherited is None:
        own = stored.get("__getattr__") if isinstance(holder, ModuleType) else None
        found += [own, class_member(cls, "__getattr__")]
    return filter(is_users, found)


def is_users(function: object) -> bool:
    """Return whether it is a Python function from outside the libraries that Tilery knows."""
    if not isinstance(function, FunctionType):
        return False
    module = function.__globals__.get("__name__")
    return not is_fixed(module) and module not in ("enum", "functools", "types")


def is_plain(function: FunctionType, holder: object, seen: frozenset[object] = frozenset()) -> bool:
    """Return whether a method of `holder`, or a function that one calls, is plain."""
    if function in seen:
        return True
    if not has_source(function):
        return False
    seen |= {function}
    scope = _scope(function, holder)

    def value_of(node: ast.AST) -> object:
        match node:
            case ast.Name(name):
                return scope.get(name)
            case ast.Attribute(owner, name):
                found = value_of(owner)
                return _stored(found).get(name, class_member(type(found), name))
            case ast.Subscript(container, ast.Constant(key)):
                found = value_of(container)
                return found.get(key) if isinstance(found, dict) else None
        return None

    def is_pure_call(callee: ast.expr) -> bool:
        found = value_of(callee)
        if is_users(found):
            assert isinstance(found, FunctionType)
            return is_plain(found, holder, seen)
        if isinstance(found, type) and issubclass(found, BaseException | type(holder)):
            return True
        if isinstance(callee, ast.Call):
            return value_of(callee.func) is type
        if isinstance(callee, ast.Attribute) and callee.attr.startswith("__"):
            return not any(word in callee.attr for word in ("set", "del", "next"))
        return (
            getattr(found, "__module__", None) in _PURE_MODULES
            or any(found is vars(builtins)[name] for name in _PURE_BUILTINS.split())
            or (isinstance(callee, ast.Attribute) and callee.attr in _PURE_METHODS.split())
        )

    def is_allowed(node: ast.AST) -> bool:
        if isinstance(node, _MAY_READ_ELEMENTS):
            operands = map(value_of, ast.iter_child_nodes(node))
            if any(hasattr(type(operand), "__array_interface__") for operand in operands):
                return False
        match node:
            case ast.Attribute(ctx=ast.Store()) | ast.Subscript(ctx=ast.Store()):
                return False
            case ast.Subscript(container, index) if value_of(container) is None:
                return isinstance(index, ast.Name) or isinstance(getattr(index, "value", 0), str)
            case ast.Attribute(owner, name):
                found = value_of(owner)
                return all(is_plain(code, found, seen) for code in code_behind(found, name))
            case ast.Assign(value=value) | ast.NamedExpr(value=value):
                return not hasattr(type(value_of(value)), "__array_interface__")
            case ast.Call(callee):
                return is_pure_call(callee)
        return not isinstance(node, _HAVE_EFFECTS)

    body = source_of(function, None).node.body
    parts: list[ast.AST] = [*body] if isinstance(body, list) else [body]
    nodes = [node for part in parts for node in ast.walk(part)]
    return all(map(is_allowed, nodes)) or any(_stores_answer(function, node) for node in nodes)


def _stores_answer(function: FunctionType, node: ast.AST) -> bool:
    """Return whether a `__getattr__` here stores the attribute, and so runs once in Python too."""
    code = function.__code__
    match node:
        case ast.Call(
            ast.Name("setattr") | ast.Attribute(attr="__setattr__"), [*_, ast.Name(key), _]
        ) | ast.Subscript(ast.Attribute(attr="__dict__") | ast.Call(), ast.Name(key), ast.Store()):
            return code.co_name == "__getattr__" and key == code.co_varnames[code.co_argcount - 1]
    return False


def _stored(holder: object) -> dict[str, object]:
    """Return the attributes that an object keeps itself, without running any of its code."""
    try:
        return dict(object.__getattribute__(holder, "__dict__"))
    except AttributeError:
        return {}


def _scope(function: FunctionType, holder: object) -> dict[str, object]:
    """Return the values of a function's outer names, and `holder` for its first parameter."""
    code, scope = function.__code__, vars(builtins) | function.__globals__
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            scope[name] = cell.cell_contents
        except ValueError:
            scope[name] = None
    scope |= dict.fromkeys(code.co_varnames)
    return scope | dict.fromkeys(code.co_varnames[: min(code.co_argcount, 1)], holder)
