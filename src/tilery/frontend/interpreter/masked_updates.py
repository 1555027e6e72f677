"""Translates an update through a mask as one on whole arrays, which gathers and scatters nothing.

    z[m] = z[m] ** 2 + c[m]    ->    np.copyto(z, z**2 + c, where=m)
    n[m] += 1                  ->    np.add(n, 1, out=n, where=m)

Every array in the statement must be picked by the same mask, and no operation may fail on an
element, since those that the mask leaves out are computed too.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from types import ModuleType

import numpy as np

from tilery.abi.inner_loops import is_numpys
from tilery.abi.lookup_log import peek
from tilery.abi.models.scalars import ScalarSig
from tilery.frontend.core.bindings import Binding
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Scalar, Value, alternatives
from tilery.frontend.core.variables import type_set_of, value_of
from tilery.frontend.interpreter.expressions import IN_PLACE, evaluate
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.library.arrays.assignment import assign_where, require_writeable
from tilery.frontend.library.arrays.elementwise import apply_ufunc
from tilery.frontend.library.arrays.selections import Selection
from tilery.frontend.library.arrays.subscripts import locate
from tilery.frontend.library.scalars import operators
from tilery.frontend.objects.array import Array

_MAX_NODES = 200  # A longer formula is left alone, since these functions recurse on it.
_RELATIONS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq)

_Statement = ast.Assign | ast.AugAssign


def update_through_mask(frame: Frame, stmt: _Statement) -> bool:
    """Emit the statement if it is such an update, and return whether it was."""
    target, *others = stmt.targets if isinstance(stmt, ast.Assign) else [stmt.target]
    if others or not isinstance(target, ast.Subscript):
        return False
    update = _Update(frame, stmt, target)
    if applies := update.applies():
        update.emit()
    return applies


class _Update:
    def __init__(self, frame: Frame, stmt: _Statement, target: ast.Subscript) -> None:
        self._frame, self._stmt, self._target = frame, stmt, target

    def applies(self) -> bool:
        """Decide, and emit nothing that has an effect."""
        stmt, target = self._stmt, self._target
        if self._frame.b.mode.handled_errors or not (rank := self._mask_rank(target.slice)):
            return False
        nodes = list(ast.walk(stmt.value))
        if len(nodes) > _MAX_NODES or self._rank(stmt.value, in_mask=False) is None:
            return False
        picks = [node for node in nodes if isinstance(node, ast.Subscript)]
        arrays = [self._array(pick.value) for pick in (target, *picks)]
        if not all(array and array.rank == rank for array in arrays):
            return False
        is_inexact = all(array and array.dtype.kind in "fc" for array in arrays[1:])
        if not is_inexact and any(isinstance(node, ast.Pow | ast.Call) for node in nodes):
            return False  # A negative power of an integer fails.
        if isinstance(stmt, ast.AugAssign):
            is_ufunc = self._frame.b.rules.has_numpys_operators
            return is_ufunc and not isinstance(stmt.op, ast.Pow | ast.MatMult)
        return bool(picks)

    def emit(self) -> None:
        """Evaluate the parts in Python's order, so that the same one fails first."""
        b, stmt = self._frame.b, self._stmt
        if isinstance(stmt, ast.AugAssign):
            whole, term = self._whole(self._target), self._evaluate(stmt.value)
            ufunc = operators.UFUNCS[_function_of(stmt.op)]
            apply_ufunc(b, ufunc, (whole, term), [whole], self._mask)
        else:
            source, array = self._evaluate(stmt.value), evaluate(self._frame, self._target.value)
            assert isinstance(source, Array) and isinstance(array, Array)
            require_writeable(b, array)
            assign_where(b, self._whole(self._target), source, self._mask)

    @cached_property
    def _mask(self) -> Array:
        mask = evaluate(self._frame, self._target.slice)
        assert isinstance(mask, Array)
        return mask

    def _whole(self, pick: ast.Subscript) -> Array:
        """Return the array that the mask picks from, once their shapes are checked."""
        array = evaluate(self._frame, pick.value)
        assert isinstance(array, Array)
        found, _ = locate(self._frame.b, array, [self._mask])
        assert isinstance(found, Selection)
        return found.view

    def _evaluate(self, node: ast.expr) -> Value:
        frame, b = self._frame, self._frame.b
        if not any(isinstance(part, ast.Subscript) for part in ast.walk(node)):
            return evaluate(frame, node)
        function: Value | operators.Operator
        match node:
            case ast.BinOp(left, op, right):
                function, operands = _function_of(op), [left, right]
            case ast.UnaryOp(_, operand):
                function, operands = operator.neg, [operand]
            case ast.Call(callee, operands):
                function = evaluate(frame, callee)
            case _:
                assert isinstance(node, ast.Subscript)
                return self._whole(node)
        values = [self._evaluate(operand) for operand in operands]
        with b.within(node):
            return call(b, function, *values)

    def _mask_rank(self, node: ast.expr) -> int | None:
        """Return the rank of a mask that is the same at each evaluation, or else None."""
        match node:
            case ast.Name() if (array := self._array(node)) and array.dtype.kind == "b":
                return array.rank
            case ast.UnaryOp(ast.Invert(), operand):
                return self._mask_rank(operand) or None  # `~True` is an integer.
            case ast.BinOp(left, ast.BitAnd() | ast.BitOr() | ast.BitXor(), right):
                return _greatest(map(self._mask_rank, (left, right)))
            case ast.Compare(left, [op], [right]) if isinstance(op, _RELATIONS):
                return _greatest(self._rank(side, in_mask=True) for side in (left, right))
        return None

    def _rank(self, node: ast.expr, *, in_mask: bool) -> int | None:
        """Return the rank of an elementwise formula, or None. Outside a mask, arrays are picked."""
        match node:
            case ast.Constant(int() | float() | complex()):
                return 0
            case ast.Name(name) if self._is_number(name):
                return 0
            case ast.Name() if in_mask and (array := self._array(node)):
                return array.rank
            case ast.Subscript(_, index) if not in_mask:
                return 1 if ast.dump(index) == ast.dump(self._target.slice) else None
            case ast.UnaryOp(ast.USub(), operand):
                return self._rank(operand, in_mask=in_mask)
            case ast.BinOp(left, op, right) if not isinstance(op, ast.MatMult):
                return _greatest(self._rank(side, in_mask=in_mask) for side in (left, right))
            case ast.Call(callee, operands, []) if self._is_elementwise(callee, len(operands)):
                return _greatest(self._rank(operand, in_mask=in_mask) for operand in operands)
        return None

    def _binding(self, name: str) -> Binding | None:
        variable = None if self._frame.reference(name) else self._frame.namespace.find(name)
        return variable and self._frame.b.bindings.get(variable)

    def _is_number(self, name: str) -> bool:
        if reference := self._frame.reference(name):
            is_assigned = self._frame.b.translation.shadows.reader_of(reference)
            return not is_assigned and type(peek(reference)) in (int, float, complex)
        binding = self._binding(name)
        if binding and binding.value:  # It may be of a class that no type set holds.
            return all(isinstance(case, Scalar) for case in alternatives(binding.value))
        return all(isinstance(key, ScalarSig) for key in type_set_of(binding).members)

    def _array(self, node: ast.expr) -> Array | None:
        """Return the array of numbers that a variable holds, whichever way the code has come."""
        if not isinstance(node, ast.Name) or self._is_number(node.id):
            return None
        value = value_of(self._frame.b, self._binding(node.id))
        return value if isinstance(value, Array) and value.dtype.kind in "biufc" else None

    def _is_elementwise(self, callee: ast.expr, count: int) -> bool:
        """Return whether it is `abs`, or one of NumPy's ufuncs that makes a float of floats."""
        found: object = None
        match callee:
            case ast.Name(name) if reference := self._frame.reference(name):
                found = peek(reference)
            case ast.Attribute(ast.Name(name), member) if reference := self._frame.reference(name):
                if type(peek(reference)) is ModuleType:
                    found = peek(replace(reference, attributes=(member,)))
        found = np.absolute if found is abs else found
        if not isinstance(found, np.ufunc) or not is_numpys(found) or found.signature:
            return False
        return f"{'d' * count}->d" in found.types


def _function_of(op: ast.operator) -> operators.Operator:
    return operators.IN_PLACE[IN_PLACE[type(op)]]


def _greatest(ranks: Iterable[int | None]) -> int | None:
    found = list(ranks)
    return None if None in found else max(rank or 0 for rank in found)
