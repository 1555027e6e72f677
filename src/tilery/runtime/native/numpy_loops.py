"""The inner loop of every `np.ufunc` that Tilery makes. It passes its operands on as arrays."""

from __future__ import annotations

from collections.abc import Callable

from tilery.abi.models.arrays import new_array
from tilery.abi.native.language import Record, Words, c, machine


class LoopOperand(Record):
    operand_dtype: int
    operand_flags: int
    may_be_fixed: int  # Another operand tells the length of the loop.
    core_rank: int
    core_positions: Words  # These say where each core axis has its length among the loop's sizes.


class LoopCallee(Record):
    takes_arrays: int  # This Python object is called with a tuple of the arrays.
    array_count: int
    most_core_axes: int
    fewest_steps: int  # A shorter loop is passed on one step at a time.
    loop_operands: Words
    clear_flags: Callable[[], int]  # It clears this thread's floating-point flags.


def pass_operands_on(items: Words, sizes: Words, steps: Words, callee: LoopCallee) -> None:
    """Serve one call of NumPy's. An exception stays set, and makes the later calls do nothing."""
    gil = c.PyGILState_Ensure()
    count = sizes[0] if sizes[0] >= callee.fewest_steps else 1
    first = 0
    while first < sizes[0] and not c.PyErr_Occurred():
        arrays = _operand_arrays(items, sizes, steps, callee, first, count)
        if arrays:
            c.Py_DecRef(c.PyObject_CallOneArg(callee.takes_arrays, arrays))
            c.Py_DecRef(arrays)
        first += count
    # A kernel obeys `np.errstate` by itself, and its idle lanes may raise flags.
    callee.clear_flags()
    c.PyGILState_Release(gil)


def _operand_arrays(
    items: Words, sizes: Words, steps: Words, callee: LoopCallee, first: int, count: int
) -> int:
    """Return a tuple of arrays as `InnerLayout` describes them, or 0 if an exception is set."""
    arrays: int = c.PyTuple_New(callee.array_count)
    shape = machine.stack(1 + callee.most_core_axes)
    strides = machine.stack(1 + callee.most_core_axes)
    core_step = callee.array_count
    for position in range(callee.array_count if arrays else 0):
        operand = LoopOperand(callee.loop_operands[position])
        rank = 0 if count == 1 or (operand.may_be_fixed and not steps[position]) else 1
        shape[0] = count
        strides[0] = steps[position]
        for axis in range(operand.core_rank):
            shape[rank] = sizes[operand.core_positions[axis]]
            strides[rank] = steps[core_step]
            rank += 1
            core_step += 1
        data = items[position] + first * steps[position]
        array = new_array(operand.operand_dtype, rank, shape, strides, data, operand.operand_flags)
        if not array:
            c.Py_DecRef(arrays)
            return 0
        c.PyTuple_SetItem(arrays, position, array)
    return arrays
