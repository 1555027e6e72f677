"""Runs a module of CPython's installed tests, and records its operations on plain values.

The module is rewritten as it is imported, so that each operation passes through the recorder:

    d[k] = s.find(t) + 1    ->    Subscripted(d)[k] = watch(add)(watch(s.find)(t), 1)
"""

import ast
import bisect
import heapq
import importlib
import operator
import pickle
import sys
import unittest
import warnings
from collections import Counter, OrderedDict, defaultdict, deque
from contextlib import contextmanager, suppress
from functools import partial
from importlib.machinery import PathFinder, SourceFileLoader
from types import BuiltinFunctionType, MethodType
from typing import NamedTuple

MAX_SIZE = 300  # A case has at most so many values, and a string so many characters.
MAX_OPERATIONS = 4000  # A test is stopped after so many.
MAX_COUNT = 1000  # A sequence is repeated, or a string padded, by no more.

SCALARS = (type(None), bool, int, float, complex)
TEXTS = (str, bytes)
MAPPINGS = (dict, OrderedDict, Counter, defaultdict)
COLLECTIONS = (list, tuple, set, frozenset, deque, range, *MAPPINGS)
_BUILTINS = (len, sorted, min, max, sum, reversed, repr, bool, int, float, format, ord, chr)
_FUNCTIONS = {function: function.__name__ for function in (*_BUILTINS, *TEXTS, *COLLECTIONS)} | {
    function: f"{module.__name__}.{name}"
    for module in (heapq, bisect)
    for name, function in vars(module).items()
    if callable(function) and not name.startswith("_")
}
_ARITHMETIC = {
    ast.Add: ("add", "+"),
    ast.Sub: ("sub", "-"),
    ast.Mult: ("mul", "*"),
    ast.Mod: ("mod", "%"),
    ast.BitAnd: ("and", "&"),
    ast.BitOr: ("or", "|"),
    ast.BitXor: ("xor", "^"),
}
_RELATIONS = {
    ast.Eq: ("eq", "=="),
    ast.NotEq: ("ne", "!="),
    ast.Lt: ("lt", "<"),
    ast.LtE: ("le", "<="),
    ast.Gt: ("gt", ">"),
    ast.GtE: ("ge", ">="),
}
# These are the statements that the special methods stand for.
_STATEMENTS = {
    "__getitem__": "result = {0}[{1}]",
    "__setitem__": "{0}[{1}] = {2}",
    "__delitem__": "del {0}[{1}]",
    "__contains__": "result = {1} in {0}",
    **{f"__{name}__": f"result = {{0}} {x} {{1}}" for name, x in _RELATIONS.values()},
    **{f"__{name}__": f"result = {{0}} {x} {{1}}" for name, x in _ARITHMETIC.values()},
    **{f"__i{name}__": f"result = {{0}}; result {x}= {{1}}" for name, x in _ARITHMETIC.values()},
}
_SPECIAL_METHODS = {getattr(operator, name): name for name in _STATEMENTS}
_ORDERED = ("pop", "list", "tuple", "deque", "repr", "str", "join", "extend")
_ALLOCATING = ("*", "center", "just", "zfill", "expandtabs", "bytes(")


class Case(NamedTuple):
    statement: str  # Its operands are `{0}`, `{1}` and so on, and it may assign to `result`.
    operands: bytes  # They are pickled together, which keeps their sharing.


class _Enough(BaseException):
    """This stops a test that loops for long."""


def record(name):
    """Return the distinct cases of a module of the `test` package, in their order."""
    recorder = _Recorder()
    with _rewriting(recorder), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        module = importlib.import_module(f"test.{name}")
        for cls in list(vars(module).values()):
            if isinstance(cls, type) and issubclass(cls, unittest.TestCase):
                for test in unittest.defaultTestLoader.loadTestsFromTestCase(cls):
                    recorder.operations = 0
                    test.run(unittest.TestResult())
    return list(recorder.cases)


class _Recorder:
    def __init__(self):
        self.cases = {}
        self.operations = 0

    def watch(self, function):
        owner = getattr(function, "__self__", None)
        is_method = isinstance(function, BuiltinFunctionType | MethodType | type(().__eq__))
        if is_method and type(owner) in (*TEXTS, *COLLECTIONS):
            return partial(self._call, function, function.__name__, (owner,))
        with suppress(TypeError):  # It may not be hashable.
            if function in _SPECIAL_METHODS:
                return partial(self._call, function, _SPECIAL_METHODS[function], ())
            if function in _FUNCTIONS:
                return partial(self._call, function, _FUNCTIONS[function], ())
        return function

    def _call(self, function, name, owner, /, *args, **keywords):
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise _Enough
        operands = (*owner, *args, *keywords.values())
        if any(type(x) not in SCALARS for x in operands) and _is_plain(operands):
            statement = _statement(name, bool(owner), len(owner) + len(args), keywords)
            if statement and not (_may_be_huge(statement, operands) or _is_chance(name, operands)):
                self.cases[Case(statement, pickle.dumps(operands))] = None
        return function(*args, **keywords)


def _statement(name, is_method, count, keywords):
    if name.startswith("_"):
        statement = _STATEMENTS.get(name, "")
        return statement if statement.count("{") == count and not keywords else ""
    if not all(word.isidentifier() for word in keywords):
        return ""
    parts = [f"{{{k}}}" for k in range(is_method, count)]
    parts += [f"{word}={{{k}}}" for k, word in enumerate(keywords, count)]
    return f"result = {'{0}.' * is_method}{name}({', '.join(parts)})"


def _may_be_huge(statement, operands):
    is_large = any(type(x) is int and x > MAX_COUNT for x in operands)
    return is_large and any(word in statement for word in _ALLOCATING)


def _is_chance(name, operands):
    """Return whether the outcome may depend on the order of a set of strings."""
    sets = (x for x in operands if type(x) in (set, frozenset))
    return name in _ORDERED and any("'" in repr(x) for x in sets)


def _is_plain(operands):
    """Return whether they are a few values of the built-in types, without cycles."""
    pending = list(operands)
    for value in pending:
        cls = type(value)
        if cls is slice:
            pending += [value.start, value.stop, value.step]
        elif cls in TEXTS or cls in COLLECTIONS:
            if (value[MAX_SIZE:] if cls is range else len(value) > MAX_SIZE) or (
                cls is defaultdict and value.default_factory not in (None, int, list)
            ):
                return False
            if cls in COLLECTIONS:
                pending += [*value, *value.values()] if cls in MAPPINGS else value
        elif cls not in SCALARS:
            return False
        if len(pending) > MAX_SIZE or getattr(value, "__dict__", None):
            return False
    return True


class _Subscripted:
    def __init__(self, watch, container):
        self._watch, self._container = watch, container

    def __getitem__(self, key):
        return self._watch(operator.getitem)(self._container, key)

    def __setitem__(self, key, value):
        self._watch(operator.setitem)(self._container, key, value)

    def __delitem__(self, key):
        self._watch(operator.delitem)(self._container, key)


def _called(name, *args):
    return ast.Call(ast.Name(name, ast.Load()), list(args), [])


def _operation(name, *args):
    function = ast.Attribute(ast.Name("operator_", ast.Load()), f"__{name}__", ast.Load())
    return ast.Call(_called("watch_", function), list(args), [])


class _Rewriter(ast.NodeTransformer):
    def visit(self, node):
        match node := self.generic_visit(node):
            case ast.Call(ast.Attribute(attr="assertRaises"), [_, function, *_]):
                if not isinstance(function, ast.Starred):
                    node.args[1] = _called("watch_", function)
            case ast.Call(function):
                node.func = _called("watch_", function)
            case ast.Subscript(container):
                node.value = _called("subscripted_", container)
            case ast.BinOp(x, op, y) if type(op) in _ARITHMETIC:
                return _operation(_ARITHMETIC[type(op)][0], x, y)
            case ast.Compare(x, [op], [y]) if type(op) in _RELATIONS:
                return _operation(_RELATIONS[type(op)][0], x, y)
            case ast.Compare(x, [ast.In()], [y]):
                return _operation("contains", y, x)
            case ast.AugAssign(ast.Name(name), op, y) if type(op) in _ARITHMETIC:
                value = _operation(f"i{_ARITHMETIC[type(op)][0]}", ast.Name(name, ast.Load()), y)
                return ast.Assign([node.target], value)
        return node


class _Loader(SourceFileLoader):
    def get_code(self, fullname):
        tree = _Rewriter().visit(ast.parse(self.get_data(self.path)))
        return compile(ast.fix_missing_locations(tree), self.path, "exec")

    def exec_module(self, module):
        watch = self.recorder.watch
        vars(module).update(
            watch_=watch, operator_=operator, subscripted_=partial(_Subscripted, watch)
        )
        super().exec_module(module)


def _has_tests(name):
    package, _, module = name.rpartition(".")
    return package == "test" and (module.startswith("test_") or module.endswith("_tests"))


class _Finder(NamedTuple):
    recorder: _Recorder

    def find_spec(self, name, path, target=None):
        spec = PathFinder.find_spec(name, path) if _has_tests(name) else None
        if spec:
            spec.loader = _Loader(name, spec.origin)
            spec.loader.recorder = self.recorder
        return spec


@contextmanager
def _rewriting(recorder):
    sys.meta_path.insert(0, finder := _Finder(recorder))
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        for name in list(filter(_has_tests, sys.modules)):
            del sys.modules[name]
