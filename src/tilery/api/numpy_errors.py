"""Gives interpreted code the rules of `error_model="numpy"`, which compiled code has.

    x[i] /= math.log(y)     ->      holder, key = x, i
                                    holder[key] = divide(holder[key], callee(math.log)(y))

Each stand-in does what Python does, and asks NumPy only where Python raises. A helper is run from a
copy that is rewritten in the same way.
"""

from __future__ import annotations

import ast
import cmath
import math
import operator
import sys
from collections.abc import Callable
from copy import copy
from functools import partial
from types import BuiltinFunctionType, CodeType, FunctionType, MethodType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import numpy as np

from tilery.errors import CompileError
from tilery.options import Options
from tilery.syntax.recompile import rebuilt, with_code
from tilery.syntax.source import FunctionNode, source_of

A = TypeVar("A", bound=ast.AST)
N = TypeVar("N", bound=FunctionNode)

_PYTHON_NUMBERS = (int, float, complex)
_NUMBERS = (*_PYTHON_NUMBERS, np.number, np.bool)
_OPERATORS: dict[type, str] = {
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
}
_HOLDER, _KEY = "<holder>", "<key>"  # No source can name these variables.
_CODES: WeakKeyDictionary[CodeType, CodeType | None] = WeakKeyDictionary()


def under(options: Options, function: FunctionType) -> FunctionType:
    """Return the function as the interpreter must run it under these options."""
    return _rewritten(function) if options.error_model == "numpy" else function


def rewrite(node: N, constants: dict[str, object]) -> N:
    """Return a copy of a definition. The objects that it names join `constants`."""
    result = copy(node)
    result.body = rewrite_code(node.body, constants)
    return result


def rewrite_code(code: Any, constants: dict[str, object]) -> Any:
    """Do as `rewrite`, for an expression or a list of statements."""

    def call(function: object, at: ast.AST, *args: ast.expr) -> ast.expr:
        constants[key := f"<stand-in {id(function)}>"] = function
        return _at(at, ast.Call(ast.Constant(key), list(args), []))

    def visit(old: Any) -> Any:
        if isinstance(old, list):
            items = map(visit, old)
            return [x for item in items for x in (item if isinstance(item, list) else [item])]
        if not isinstance(old, ast.AST):
            return old
        new = copy(old)
        for field, value in ast.iter_fields(old):
            setattr(new, field, visit(value))
        match new:
            case ast.BinOp(left, op, right) if name := _OPERATORS.get(type(op)):
                return call(_STAND_INS[getattr(operator, name)], new, left, right)
            case ast.AugAssign(target, op, value) if name := _OPERATORS.get(type(op)):
                stand_in = _STAND_INS[getattr(operator, f"i{name}")]
                return _update(target, lambda old: call(stand_in, new, old, value), new)
            case ast.Call(ast.Attribute(ast.Constant())):  # Such are the calls of a region.
                pass
            case ast.Call(function):
                new.func = call(_callee, function, function)
        return new

    return visit(code)


def _at(place: ast.AST, node: A) -> A:
    return ast.fix_missing_locations(ast.copy_location(node, place))


def _update(target: Any, value: Callable[[ast.expr], ast.expr], at: ast.AST) -> list[ast.stmt]:
    """Return an augmented assignment as plain ones, which evaluate each part of the target once."""
    fields = {"value": _HOLDER, "slice": _KEY}
    parts = {field: name for field, name in fields.items() if hasattr(target, field)}
    code: list[ast.stmt] = [
        ast.Assign([ast.Name(name, ast.Store())], getattr(target, field))
        for field, name in parts.items()
    ]
    stored = copy(target)
    for field, name in parts.items():
        setattr(stored, field, ast.Name(name, ast.Load()))
    loaded = copy(stored)
    loaded.ctx = ast.Load()
    code.append(ast.Assign([stored], value(loaded)))
    code += (ast.Delete([ast.Name(name, ast.Del())]) for name in parts.values())
    return [_at(at, stmt) for stmt in code]


def _callee(function: Any) -> Any:
    if type(function) is BuiltinFunctionType:
        return _STAND_INS.get(function, function)
    return _rewritten(function) if _is_helper(function) else function


def _is_helper(function: Any) -> bool:
    """Return whether it is the user's own function or method, and not a library's."""
    function = function.__func__ if type(function) is MethodType else function
    if type(function) is not FunctionType:
        return False
    package = str(function.__module__).partition(".")[0]
    if package == str(sys._getframe(2).f_globals.get("__name__")).partition(".")[0]:
        return True
    is_installed = "-packages" in function.__code__.co_filename
    return not (is_installed or package in sys.stdlib_module_names or package == "tilery")


def _rewritten(function: Any) -> Any:
    if type(function) is MethodType:
        return MethodType(_rewritten(function.__func__), function.__self__)
    if (original := function.__code__) not in _CODES:
        constants: dict[str, object] = {}
        try:
            source = source_of(function, None)
            made = rebuilt(function, source, rewrite(source.node, constants), constants)
        except (CompileError, RecursionError, SyntaxError):
            made = function
        _CODES[original] = None if made is function else made.__code__
    return with_code(function, code) if (code := _CODES[original]) else function


def _apply(function: Callable[..., Any], in_numpy: Callable[..., Any], *args: Any) -> Any:
    __tracebackhide__ = True
    try:
        result = function(*args)
        # A fractional power of a negative number is complex in Python, and NaN in NumPy.
        is_real = in_numpy is np.power and all(isinstance(x, int | float) for x in args)
        if not (is_real and type(result) is complex):
            return result
    except (ZeroDivisionError, OverflowError, ValueError):
        # An operator leaves NumPy's numbers to NumPy, whose errors stand.
        own = _PYTHON_NUMBERS if function.__module__ == "_operator" else _NUMBERS
        if not all(isinstance(x, own) for x in args):
            raise
    quiet: Any = {kind: "ignore" for kind, mode in np.geterr().items() if mode == "warn"}
    with np.errstate(**quiet):
        value = in_numpy(*_operands(function, args))
    return tuple(x.item() for x in value) if function is divmod else value.item()


def _operands(function: object, args: tuple[Any, ...]) -> list[Any]:
    """Return numbers that NumPy can take. Any int that is divided by 0 gives 0."""
    if function in _WHOLE and all(isinstance(x, int) for x in args):
        return [1, 0]
    if getattr(function, "__module__", "") == "cmath":
        return [complex(x) for x in args]
    return [x if isinstance(x, complex) else float(x) for x in args]


def _log(x: Any, *base: Any) -> Any:
    return np.log(x) / np.log(*base) if base else np.log(x)


def _gamma(x: float) -> Any:
    return np.exp(x + 1000) if x > 1 else np.divide(x >= 0, x if x >= 0 else 0.0)


_WHOLE = (operator.floordiv, operator.ifloordiv, operator.mod, operator.imod, divmod)
_SAME_NAME = "sqrt exp exp2 expm1 log2 log10 log1p sin cos tan asin acos sinh cosh acosh atanh fmod"
_IN_NUMPY: dict[Callable[..., Any], Callable[..., Any]] = {
    **{
        getattr(module, name): getattr(np, name)
        for module in (math, cmath)
        for name in _SAME_NAME.split()
        if hasattr(module, name)
    },
    **dict.fromkeys((operator.truediv, operator.itruediv), np.divide),
    **dict.fromkeys((operator.floordiv, operator.ifloordiv), np.floor_divide),
    **dict.fromkeys((operator.mod, operator.imod), np.mod),
    **dict.fromkeys((operator.pow, operator.ipow, math.pow), np.power),
    **dict.fromkeys((math.log, cmath.log), _log),
    divmod: np.divmod,
    math.gamma: _gamma,
    math.lgamma: lambda x: np.divide(1.0, 0.0),
    math.ldexp: lambda x, exponent: np.ldexp(x, int(min(exponent, 1 << 20))),
    math.remainder: np.fmod,
}
_STAND_INS = {function: partial(_apply, function, x) for function, x in _IN_NUMPY.items()}
