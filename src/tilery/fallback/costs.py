"""Estimates of the interpreter's work, from a function's text and from the shapes of its data.

The unit is one node of the syntax tree, which takes some ten nanoseconds to evaluate. No clock is
read, so a program takes the same path on each run.
"""

from __future__ import annotations

import ast
import gc
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import islice
from numbers import Number
from types import FunctionType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from tilery.abi.classes import is_written_in_python
from tilery.abi.decorated import Decorated
from tilery.abi.introspection import class_member
from tilery.errors import CompileError
from tilery.fallback.direct_recursion import methods_in
from tilery.fallback.function_info import FunctionInfo, package_of
from tilery.syntax.names import COMPREHENSIONS, LOOPS
from tilery.syntax.source import source_of

HOT = 500_000  # Code that is not compiled at once is compiled when it has cost this much.
ENTRY = 200  # A call of a kernel costs this much, with a few look-ups around it.
REGION, PATH = 600, 100  # Entering a region costs this much, and so much more for each access path.
NUMPY_CALL = 50  # This is on a small array.
ELEMENTS_PER_NODE = 8  # NumPy's own loops handle so many in one unit.
OBJECT = 30  # This is for copying an object in and out, and for what compiled code does with it.
RENEWAL = 1000  # This is for checking one fact about a class, once that has been assigned to.
TRIPS = 30  # A loop is taken to be so long where nothing tells.
TOLERANCE = 50  # For each unit that is lost, the interpreter does so many before the next try.

_CALL, _LIBRARY_CALL = 8, 400
_CONTAINERS = (list, tuple, dict, set, frozenset, deque)
_TABLES = (dict, set, frozenset, Counter, defaultdict, OrderedDict)
_BUILTIN_METHODS = frozenset(name for cls in (*_CONTAINERS, str, float) for name in vars(cls))
_MAX_FIELDS = 64  # So many of an object's fields are looked at.


class Work(NamedTuple):
    """What some code costs, with the functions that it calls."""

    least: int = 0  # Each loop runs once.
    expected: int = 0
    depth: int = 0  # Loops of unknown length nest so deeply. A call of unknown code counts as two.

    def then(self, other: Work) -> Work:
        deepest = max(self.depth, other.depth)
        return Work(self.least + other.least, self.expected + other.expected, deepest)


class Tally(NamedTuple):
    """Counts what entering kernels has taken so far."""

    objects: int  # One kernel has given them shadows.
    values: int  # These are the fields and items that all kernels have copied, either way.
    renewals: int

    def cost_since(self, before: Tally, numbers: int = 0) -> int:
        """Return the cost of the difference. So many values were `numbers` in lists, and cheap."""
        objects, values, renewals = (x - y for x, y in zip(self, before, strict=True))
        copied = objects + max(values - 3 * numbers, 0)
        return OBJECT * copied // 3 + numbers // 2 + RENEWAL * renewals


_UNKNOWN = Work(_CALL, _CALL * TRIPS, 2)
_KNOWN: WeakKeyDictionary[FunctionType, Work] = WeakKeyDictionary()


def work_of(info: FunctionInfo, *roots: ast.AST) -> Work:
    total, pending = Work(), list(roots)
    while pending:
        node = pending.pop()
        if isinstance(node, LOOPS + COMPREHENSIONS):
            once = work_of(info, *ast.iter_child_nodes(node))
            total = total.then(_repeated(node, once))
            continue
        pending += ast.iter_child_nodes(node)
        if isinstance(node, ast.Call):
            total = total.then(_work_of_call(info, node.func))
        elif isinstance(node, ast.expr | ast.MatMult):
            total = total.then(_flat(NUMPY_CALL if isinstance(node, ast.MatMult) else 1))
    return total


def work_of_function(function: FunctionType) -> Work:
    if function not in _KNOWN:
        _KNOWN[function] = _UNKNOWN  # A recursive call finds this.
        try:
            info = FunctionInfo(function, source_of(function, None))
            _KNOWN[function] = work_of(info, *info.body)
        except (CompileError, RecursionError):
            pass
    return _KNOWN[function]


def _flat(nodes: int) -> Work:
    return Work(nodes, nodes)


def _repeated(loop: ast.AST, once: Work) -> Work:
    match loop:
        case ast.For(iter=ast.Call(ast.Name("range"), [ast.Constant(int(trips))])):
            return Work(once.least * max(trips, 1), once.expected * max(trips, 1), once.depth)
    clauses = len(getattr(loop, "generators", [loop]))
    return Work(once.least, once.expected * TRIPS**clauses, once.depth + clauses)


def _work_of_call(info: FunctionInfo, callee: ast.expr) -> Work:
    value: Any = info.global_value(callee)
    if isinstance(value, type) and info.is_own(class_member(value, "__init__")):
        value = class_member(value, "__init__")
    if isinstance(value, Decorated) or info.is_own(value):
        return _flat(_CALL).then(work_of_function(getattr(value, "py_func", value)))
    if isinstance(value, np.ufunc) or package_of(value) == "numpy":
        return _flat(NUMPY_CALL)
    if value is not None:
        return _flat(_LIBRARY_CALL if info.is_foreign(value) else _CALL)
    name = callee.attr if isinstance(callee, ast.Attribute) else ""
    if found := [x for known, x in methods_in(info.function.__globals__) if known == name]:
        return _flat(_CALL).then(max(work_of_function(getattr(x, "py_func", x)) for x in found))
    if name in _BUILTIN_METHODS:
        return _flat(_CALL)
    return _flat(NUMPY_CALL) if name in vars(np.ndarray) else _UNKNOWN


def is_plain_data(value: Any, depth: int = 2) -> bool:
    """Return whether compiled code takes a value as it is, where it would copy an object."""
    if issubclass(type(value), tuple):
        items = islice(tuple.__iter__(value), _MAX_FIELDS)
        return depth > 0 and all(is_plain_data(item, depth - 1) for item in items)
    plain = (Number, np.generic, np.ndarray, np.dtype, str, type(None), FunctionType, Decorated)
    return issubclass(type(value), plain) or package_of(type(value)) == "numpy"


def with_fields(values: Iterable[object]) -> Iterator[object]:
    """Yield the values, and what their attributes hold. No user's code is run."""
    for value in values:
        yield value
        if is_written_in_python(type(value)) and not issubclass(type(value), _CONTAINERS):
            # To ask for `__dict__` would make CPython's later reads of the attributes slower.
            held = gc.get_referents(value)[:_MAX_FIELDS]
            is_dict = len(held) == 2 and type(held[0]) is dict
            yield from list(islice(held[0].values(), _MAX_FIELDS)) if is_dict else held


def items_to_copy(values: Iterable[object]) -> tuple[int, int]:
    """Return about how many objects, and how many numbers, the values and their fields hold."""
    objects = numbers = 0
    for value in with_fields(values):
        if holds_objects(value):
            objects += len(value)  # type: ignore[arg-type]
        elif type(value) in (list, deque):
            numbers += len(value)  # type: ignore[arg-type]
    return objects, numbers


def copying(objects: int, numbers: int = 0) -> int:
    return 2 * OBJECT * objects // 3 + numbers // 2


def holds_objects(value: Any) -> bool:
    """Return whether it is a container, each of whose items costs as much to copy as an object."""
    if type(value) in _TABLES:
        return len(value) > _MAX_FIELDS  # A small one is a set of options, and is read by key.
    return type(value) in _CONTAINERS and not all(map(is_plain_data, islice(value, 1)))
