"""Translates an assignment to an attribute of an array, such as `a.shape = n`."""

from __future__ import annotations

import ast
import operator

from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import call
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import Method, Static, Value, alternatives
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.interpreter.inlining import leaves
from tilery.frontend.library.arrays.reshaping import reshaped
from tilery.frontend.library.arrays.shapes import integers
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.identity import NewView, Tracking
from tilery.frontend.objects.list_storage import List
from tilery.ir.expressions import OwnerOf
from tilery.syntax.names import parameters

ASSIGNABLE = ("flat", "imag", "real", "shape")


def assign_attribute(frame: Frame, target: ast.Attribute, owner: Value, value: Value) -> None:
    """Emit the assignment to one of the `ASSIGNABLE` attributes of an array."""
    b = frame.b
    if target.attr == "shape":
        _assign_shape(frame, target.value, owner, value)
        return

    def fill(array: Value) -> None:
        assert isinstance(array, Array)
        if target.attr == "imag" and array.dtype.kind != "c":
            b.fail(TypeError, "array does not have imaginary part to set")
        call(b, operator.setitem, get_attribute(b, array, target.attr), Static(...), value)

    each(b, fill, owner)


def _assign_shape(frame: Frame, name: ast.expr, array: Value, shape: Value) -> None:
    """Bind the variable to a view. Values never change, so nothing else may hold the array."""
    b = frame.b
    if not (
        isinstance(name, ast.Name) and isinstance(array, Array) and _is_alone(frame, name.id, array)
    ):
        b.refuse(
            "the shape of an array that something else may hold cannot be assigned",
            "If nothing else needs to see the new shape, write a = a.reshape(...) instead.",
        )

    def if_copied() -> Value:
        b.fail(AttributeError, "Incompatible shape for in-place modification.")

    frame.write(name.id, b.share(reshaped(b, array, integers(b, shape), if_copied)))


def _is_alone(frame: Frame, name: str, array: Array) -> bool:
    b = frame.b
    if name not in frame.symbols.locals or name in parameters(frame.routine.node):
        return False
    own = frame.namespace.find(name)
    binding = b.bindings[own] if own else None
    # An enclosing loop may be walking the array, or a tuple that holds it.
    is_of_this_iteration = getattr(binding, "loop_depth", None) == b.loop_depth
    is_target = any(
        isinstance(node, ast.Name) and node.id == name
        for loop in frame.loops
        if isinstance(loop.entry.stmt, ast.For)
        for node in ast.walk(loop.entry.stmt.target)
    )
    if is_target or not is_of_this_iteration or not (_is_new_view(array) or array.is_new):
        return False
    others = (x.value for v, x in b.bindings.items() if v != own and x.value is not None)
    return not any(_may_hold(other, array) for other in others)


def _is_new_view(array: Array) -> bool:
    token = array.identity
    return isinstance(token, NewView) or (isinstance(token, OwnerOf) and not token.buffer.rank)


def _may_hold(value: Value, array: Array) -> bool:
    for part in (leaf for case in alternatives(value) for leaf in leaves(case)):
        if isinstance(part, Array):
            holds = _may_be_same(part, array)
        elif isinstance(part, List):
            holds = part.type_set.declares_buffers
        else:
            inner = [part.receiver] if isinstance(part, Method) else alternatives(part)
            holds = isinstance(part, OpenTuple) or any(
                x is not part and _may_hold(x, array) for x in inner
            )
        if holds:
            return True
    return False


def _may_be_same(x: Array, y: Array) -> bool:
    if (x.dtype, x.rank) != (y.dtype, y.rank) or not x.may_overlap(y):
        return False
    if _is_new_view(x) and _is_new_view(y):
        return x.identity == y.identity
    view, other = (x, y) if _is_new_view(x) else (y, x)
    return not (_is_new_view(view) and other.identity is Tracking.OWN)
