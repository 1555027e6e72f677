"""The inner loop of every `np.ufunc` that Tilery makes. It passes its operands on as arrays."""

from __future__ import annotations

from collections.abc import Callable

from tilery.abi.models.arrays import new_array
from tilery.abi.native.language import Record, Words, c, machine


class LoopOperand(Record):
    operand_dtype: int
    operand_flags: int
    core_rank: int
    core_positions: Words  # These say where each core axis has its length among the loop's sizes.


class LoopCallee(Record):
    takes_arrays: int  # This Python object is called with a tuple of the arrays.
    array_count: int
    loop_operands: Words
    clear_flags: Callable[[], int]  # It clears this thread's floating-point flags.


def pass_operands_on(items: Words, sizes: Words, steps: Words, callee: LoopCallee) -> None:
    """Serve one call of NumPy's. An exception stays set, and makes the later calls do nothing."""
    gil = c.PyGILState_Ensure()
    arrays = 0 if c.PyErr_Occurred() else _operand_arrays(items, sizes, steps, callee)
    if arrays:
        c.Py_DecRef(c.PyObject_CallOneArg(callee.takes_arrays, arrays))
        c.Py_DecRef(arrays)
    # A kernel obeys `np.errstate` by itself, and its idle lanes may raise flags.
    callee.clear_flags()
    c.PyGILState_Release(gil)


def _operand_arrays(items: Words, sizes: Words, steps: Words, callee: LoopCallee) -> int:
    """Return a tuple of arrays, whose first axis is the loop's, or 0 if an exception is set."""
    arrays: int = c.PyTuple_New(callee.array_count)
    core_step = callee.array_count
    for position in range(callee.array_count if arrays else 0):
        operand = LoopOperand(callee.loop_operands[position])
        array = _operand_array(operand, items[position], sizes, steps, position, core_step)
        if not array:
            c.Py_DecRef(arrays)
            return 0
        c.PyTuple_SetItem(arrays, position, array)
        core_step += operand.core_rank
    return arrays


def _operand_array(
    operand: LoopOperand, data: int, sizes: Words, steps: Words, step: int, core_step: int
) -> int:
    rank = 1 + operand.core_rank
    shape = machine.stack(rank)
    strides = machine.stack(rank)
    shape[0] = sizes[0]
    strides[0] = steps[step]
    for axis in range(operand.core_rank):
        shape[1 + axis] = sizes[operand.core_positions[axis]]
        strides[1 + axis] = steps[core_step + axis]
    return new_array(operand.operand_dtype, rank, shape, strides, data, operand.operand_flags)
