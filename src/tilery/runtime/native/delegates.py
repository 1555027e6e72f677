"""Calls one of NumPy's own functions, and takes over a result that is plainly new.

`abi/delegation.py` describes the report and the owners, and deals with every other outcome.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.models.arrays import OWNDATA, WRITEABLE
from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Array, Object, Owner
from tilery.runtime.native.handover import HAS_GIL
from tilery.runtime.native.state import settings

ARGUMENTS, REPORT, FIRST_OWNER = range(3)  # These are positions among the values of the site.


class Leaf(Record):
    leaf_class: int
    leaf_dtype: int
    leaf_item_size: int
    leaf_rank: int
    unit_axis: int  # It is negative if no stride is assumed.


class FlatForm(Record):
    """A form that is one leaf, or a tuple of leaves."""

    form_number: int
    tuple_class: int  # It is 0 for one leaf.
    may_be_shared: int  # The result need not be new.
    leaf_count: int
    leaves: Words


class DelegateSite(Record):
    delegated: int
    keyword_names: int  # This is a tuple, or 0.
    make_errstate: int  # It returns NumPy's present settings, with the modes that the call needs.
    usual_errstate: int  # This is what that gives for the default settings.
    flat_forms: Words  # They end in 0.


def call_delegate(site: DelegateSite, handler: int, values: int) -> Any:
    """Return what a site's handler does. It is called only if the result needs a closer look."""
    pair = machine.stack(2)
    outcome = _outcome(site, c.PyTuple_GetItem(values, ARGUMENTS))
    index = 0
    # Without the GIL, a count of references does not tell that nobody else has the object.
    while HAS_GIL and site.flat_forms[index]:
        if _take_over(site.flat_forms[index], outcome, values):
            c.Py_DecRef(outcome)
            c.Py_IncRef(c._Py_NoneStruct)
            return c._Py_NoneStruct
        index += 1
    pair[0] = values
    pair[1] = outcome
    error = c.PyObject_Vectorcall(handler, pair, 2, 0)
    c.Py_DecRef(outcome)
    return error


def _outcome(site: DelegateSite, arguments: int) -> Any:
    """Return the function's result, or the exception that it raises."""
    count = c.PyTuple_Size(arguments)
    args = machine.stack(count)
    for index in range(count):
        args[index] = c.PyTuple_GetItem(arguments, index)
    if site.keyword_names:
        count -= c.PyTuple_Size(site.keyword_names)
    token = _set_errstate(site)
    result = token and c.PyObject_Vectorcall(site.delegated, args, count, site.keyword_names)
    result = result or take_exception()
    if token and machine.int32(c.PyContextVar_Reset(settings().errstate_variable, token)):
        c.Py_DecRef(result)
        result = take_exception()
    c.Py_DecRef(token)
    return result


def _set_errstate(site: DelegateSite) -> Any:
    """Do as entering `np.errstate` does. Return the token, or 0 if a Python error is set."""
    variable = settings().errstate_variable
    present = machine.stack(1)
    c.PyContextVar_Get(variable, 0, present)
    c.Py_DecRef(present[0])
    if present[0] == settings().default_errstate:
        return c.PyContextVar_Set(variable, site.usual_errstate)
    wanted = c.PyObject_CallNoArgs(site.make_errstate)
    token = wanted and c.PyContextVar_Set(variable, wanted)
    c.Py_DecRef(wanted)
    return token


def take_exception() -> Any:
    parts = machine.stack(3)
    c.PyErr_Fetch(parts, parts + WORD, parts + 2 * WORD)
    c.PyErr_NormalizeException(parts, parts + WORD, parts + 2 * WORD)
    c.Py_DecRef(parts[0])
    c.Py_DecRef(parts[2])
    return parts[1]


def _take_over(form: FlatForm, result: Object, values: int) -> int:
    """Give the leaves to their owners and fill in the report, if the result has this form."""
    if form.tuple_class and not (
        result.ob_type == form.tuple_class
        and c.PyTuple_Size(result) == form.leaf_count
        and (form.may_be_shared or _is_unshared(result))
    ):
        return False
    arrays = machine.stack(form.leaf_count)
    for index in range(form.leaf_count):
        item = c.PyTuple_GetItem(result, index) if form.tuple_class else result
        arrays[index] = _as_array(form.leaves[index], Object(item), form.may_be_shared)
        if not arrays[index]:
            for earlier in range(index):
                c.Py_DecRef(arrays[earlier])
            return False
    report = Words(c.PyLong_AsLongLong(c.PyTuple_GetItem(values, REPORT)))
    report[0] = form.form_number
    for index in range(form.leaf_count):
        array = Array(arrays[index])
        owner = Owner(c.PyLong_AsLongLong(c.PyTuple_GetItem(values, FIRST_OWNER + index)))
        owner.array = array
        owner.start = array.data
        report[1] = array.data
        rank = machine.int32(array.nd)
        for axis in range(rank):
            report[2 + axis] = array.dimensions[axis]
            report[2 + rank + axis] = array.strides[axis]
        report = Words(report + (1 + 2 * rank) * WORD)
    return True


def _as_array(leaf: Leaf, item: Object, may_be_shared: int) -> Any:
    """Return a new reference to an array that holds the item and fits the leaf, or else 0."""
    if item.ob_type != leaf.leaf_class:
        return 0
    array = Array(item)
    if item.ob_type != c.PyArray_Type:
        array = c.PyArray_FromAny(item, 0, 0, 0, 0, 0)
    elif _is_new(array) or (may_be_shared and array.flags & WRITEABLE):
        c.Py_IncRef(array)
    else:
        return 0
    if array and _fits_leaf(leaf, array):
        return array
    c.PyErr_Clear()
    c.Py_DecRef(array)
    return 0


def _is_new(array: Array) -> int:
    """Return whether the array may be written, and nothing else leads to its memory."""
    holder = Array(array.base or array)
    if holder.ob_type != c.PyArray_Type or not holder.flags & OWNDATA:
        return False
    return array.flags & WRITEABLE and _is_unshared(array) and _is_unshared(holder)


def _is_unshared(value: int) -> int:
    return machine.int32(Words(value)[0]) == 1


def _fits_leaf(leaf: Leaf, array: Array) -> int:
    if machine.int32(array.nd) != leaf.leaf_rank or array.descr != leaf.leaf_dtype:
        return False
    axis = leaf.unit_axis
    return axis < 0 or array.dimensions[axis] < 2 or array.strides[axis] == leaf.leaf_item_size
