"""The attributes, methods and operators of a held object. Whatever would change it is refused."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NoReturn

import numpy as np

from tilery.abi.classes import owner_of
from tilery.abi.delegation import call_method, indices_from
from tilery.abi.lookup_log import peek
from tilery.abi.models.held import Group
from tilery.abi.references import Reference
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.latest import latest
from tilery.frontend.core.registry import METHODS, call, implements, method_alias, name_of
from tilery.frontend.core.values import Method, Static, Tuple, Value, constant
from tilery.frontend.library.scipy import pure_members
from tilery.frontend.library.scipy.calls import RENEWED, SEE_LIST, delegate, refuse_effects
from tilery.frontend.library.scipy.sparse_products import rows_times_vector
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.field_paths import may_capture
from tilery.frontend.objects.held import Held
from tilery.options import FloatErrors

_MATRICES = (Group.SPARSE, Group.MATRIX)
_BINARY = ("add", "sub", "mul", "truediv", "matmul", "pow")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_CHANGES = "Build the new matrix from its entries, or change it outside the kernel."


def _refuse(b: Builder, what: str, hint: str = SEE_LIST) -> NoReturn:
    b.refuse(f"{what} cannot be compiled", hint)


@implements(getattr, on=Held, first=True)
def _attribute(b: Builder, held: Held, name: Value, /) -> Value:
    if not (isinstance(name, Static) and isinstance(key := name.value, str)):
        _refuse(b, f"getattr() of a {held.describe()} with a name that varies")
    group, label = held.sig.group, f"{held.describe()}.{key}"
    member = getattr(held.cls, key, None)
    if callable(member) and pure_members.is_pure_method(group, held.cls, key):
        return Method(_call_method, Tuple((held, name)))
    if callable(member) or key.startswith("_") or key == "random_state":
        _refuse(b, label)
    if group in _MATRICES and key in ("dtype", "ndim"):
        return constant(np.dtype(held.sig.traits[0]) if key == "dtype" else held.sig.traits[1])
    if group is Group.SPARSE and key == "format":
        return constant(held.cls._format)  # type: ignore[attr-defined]
    if path := _capturable(b, held, key):
        return latest(b, path)
    if b.translation.can_undo and b.loop_depth and group is Group.SPARSE and key in RENEWED:
        # Python reads it faster, and `jit` will offer the loop with the matrix as an argument.
        _refuse(b, f"{label} in this loop", "Read it once, ahead of the loop.")
    return delegate(b, label, getattr, (held, name), {})


def _capturable(b: Builder, held: Held, name: str) -> Reference | None:
    """Return the path to a matrix's stored attribute, if it may be read once for the whole call."""
    if not (held.path and held.sig.group is Group.SPARSE):
        return None
    name = "_shape" if name == "shape" else name  # The cache trusts no path through a property.
    path = replace(held.path, attributes=(*held.path.attributes, name))
    is_stored = name in getattr(peek(held.path), "__dict__", ())
    return path if is_stored and may_capture(b, held.cls, path) else None


@implements(operator.matmul, on=Held, first=True)
def _product(b: Builder, matrix: Held, x: Value, /) -> Value:
    """Multiply in compiled code where the matrix's arrays are at hand, and otherwise in SciPy."""
    real = np.dtype(float)
    is_vector = isinstance(x, Array) and (x.rank, x.dtype) == (1, real)
    is_by_rows = getattr(matrix.cls, "_format", "") == "csr" and matrix.sig.traits == (real.str, 2)
    names = ("shape", "indptr", "indices", "data")
    if is_vector and is_by_rows and all(_capturable(b, matrix, name) for name in names):
        with b.handling(FloatErrors(0)):
            return call(b, rows_times_vector, matrix, x)
    return _operate(operator.matmul, _MATRICES, b, matrix, x)


def _call_method(b: Builder, target: Tuple, /, *args: Value, **kwargs: Value) -> Value:
    held, name = target.items
    assert isinstance(held, Held) and isinstance(name, Static)
    label = f"{held.describe()}.{name.value}"
    refuse_effects(b, label, getattr(held.cls, name.value), (held, *args), kwargs)
    if name.value == "query_ball_point":
        found = delegate(b, label, indices_from, (name, held, *args), kwargs)
        return call(b, METHODS[Array, "tolist"], found)
    may_keep = held.sig.group is Group.DISTRIBUTION
    return delegate(b, label, call_method, (name, held, *args), kwargs, may_keep=may_keep)


implements(_call_method)(_call_method)


@implements(operator.call, on=Held, first=True)
def _call(b: Builder, held: Held, /, *args: Value, **kwargs: Value) -> Value:
    if not ("__call__" in dir(held.cls) and "__call__" in pure_members.METHODS[held.sig.group]):
        _refuse(b, f"a call of a {held.describe()}")
    return _call_method(b, Tuple((held, Static("__call__"))), *args, **kwargs)


def _operate(
    function: Callable[..., Any], groups: tuple[Group, ...], b: Builder, /, *args: Value
) -> Value:
    if any(isinstance(x, Held) and x.sig.group not in groups for x in args):
        _refuse(b, f"{name_of(function)}({', '.join(x.describe() for x in args)})")
    return delegate(b, name_of(function), function, args, {})


def _in_place(name: str, b: Builder, x: Value, y: Value, /) -> Value:
    """Emit `x += y` and the like, if it only rebinds `x`."""
    owner = owner_of(x.cls, f"__i{name}__")
    if owner and owner.__name__ != "_spbase":
        _refuse(b, f"changing a {x.describe()} in place", "Write `x = x + y` and so on.")
    return call(b, getattr(operator, name), x, y)


@implements(operator.setitem, operator.delitem, on=Held, first=True)
def _change(b: Builder, held: Held, /, *args: Value) -> NoReturn:
    _refuse(b, f"changing a {held.describe()}", _CHANGES)


@implements(iter, on=Held, first=True)
def _iterate(b: Builder, held: Held, /) -> Value:
    if not issubclass(held.cls, tuple):
        _refuse(b, f"a loop over a {held.describe()}")
    return call(b, iter, delegate(b, "tuple", tuple, (held,), {}))


@implements(callable, on=Held)
def _callable(b: Builder, held: Held, /) -> Value:
    return constant("__call__" in dir(held.cls))


for _name in (*_BINARY, *_COMPARISONS, "neg"):
    _function = getattr(operator, _name)
    implements(_function, on=Held)(partial(_operate, _function, _MATRICES))
for _name in _BINARY:
    implements(getattr(operator, f"i{_name}"), on=Held)(partial(_in_place, _name))
for _function in (abs, np.abs, np.asarray, np.array, np.ravel, np.squeeze):
    _groups = _MATRICES if _function in (abs, np.abs) else (Group.MATRIX,)
    implements(_function, on=Held)(partial(_operate, _function, _groups))
for _function in (operator.getitem, len):
    implements(_function, on=Held, first=True)(
        partial(_operate, _function, (*_MATRICES, Group.RESULT))
    )
implements(operator.truth, on=Held)(partial(_operate, operator.truth, tuple(Group)))
for _function in (hash, id, vars, hasattr, operator.contains, reversed, int, float, complex):
    implements(_function, on=Held)(partial(_operate, _function, ()))
for _name in frozenset().union(*pure_members.METHODS.values()):
    method_alias(Held, _name, _call_method)  # So it is found on a value whose type varies.
