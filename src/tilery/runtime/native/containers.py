"""Reads and writes the contents of Python's own objects, for each `Kind` that has shadows.

A reader puts a new list in `old_values` for each column of items. A writer compares `new_values`
with those, and changes only what differs. Both return 0 if a Python error is set.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.models.constants import PY_EQ
from tilery.abi.models.scalars import PAYLOAD
from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Object
from tilery.runtime.native.shadows import PAGE, Column, Plan, Shadow, drop_values, twin_of

LENGTH, CAPACITY, FIRST_COLUMN = 0, 1, 3  # These are words of a native list's header.
SMALL_SET = 8  # So many slots lie in a set's own object.
ENTRY_BYTES = 2 * WORD
DELETED_HASH = -1


class Class(Object):
    """The start of CPython's PyTypeObject."""

    ob_size: int
    tp_name: int
    tp_basicsize: int


class Set(Object):
    """CPython's PySetObject. An entry of its table is a key and its hash."""

    set_fill: int
    set_used: int
    set_mask: int
    set_table: Words
    set_hash: int
    set_finger: int


SMALL_TABLE = Set.WORDS * WORD


def is_same(plan: Plan, old: Any, new: Any) -> Any:
    """Return whether the two are one object, or are immutable and cannot be told apart."""
    cls = old.ob_type
    if old == new or cls != new.ob_type:
        return old == new
    if cls == c.PyFloat_Type:
        return Words(old + PAYLOAD)[0] == Words(new + PAYLOAD)[0]
    if cls == c.PyLong_Type or cls == c.PyUnicode_Type or cls == c.PyBytes_Type:
        return machine.int32(c.PyObject_RichCompareBool(old, new, PY_EQ)) > 0
    if machine.int32(c.PyType_IsSubtype(cls, c.PyTuple_Type)):
        count = c.PyTuple_Size(old)
        for index in range(count if count == c.PyTuple_Size(new) else 0):
            if not is_same(plan, c.PyTuple_GetItem(old, index), c.PyTuple_GetItem(new, index)):
                return False
        return count == c.PyTuple_Size(new)
    if cls == c.PyComplex_Type or machine.int32(c.PyType_IsSubtype(cls, plan.number_class)):
        size = Class(cls).tp_basicsize - PAYLOAD
        return not machine.int32(c.memcmp(old + PAYLOAD, new + PAYLOAD, size))
    return False


def field_value(shadow: Shadow, index: int) -> Any:
    """Return a new reference to what the original has in a field now, which may be `Missing`."""
    column = Column(shadow.node.columns[index])
    value = column.read_field(shadow.original, column.column_key)
    if not value:
        c.PyErr_Clear()
        value = shadow.node.plan.missing
        c.Py_IncRef(value)
    return value


def has_other_field(shadow: Shadow, index: int) -> int:
    """Return whether a field of the original has changed since it was read."""
    value = field_value(shadow, index)
    same = is_same(shadow.node.plan, shadow.old_values[index], value)
    c.Py_DecRef(value)
    return not same


def has_other_items(shadow: Shadow) -> int:
    """Return whether the original's items have changed since they were read."""
    node = shadow.node
    if node.column_count == node.field_count or not shadow.old_values:
        return False
    if shadow.lazy_part and shadow.lazy_part.sought_keys:
        size = shadow.lazy_part.first_size
        is_resized = node.is_refilled and c.PyObject_Size(shadow.original) != size
        return is_resized or _has_other_keys(shadow)
    probe = Shadow(machine.stack(Shadow.WORDS))
    c.memcpy(probe, shadow, Shadow.WORDS * WORD)
    probe.old_values = machine.stack(node.column_count)
    c.memset(probe.old_values, 0, node.column_count * WORD)
    probe.new_values = shadow.old_values
    same = node.read_items(probe) and _is_unchanged(probe)
    c.PyErr_Clear()
    drop_values(probe, probe.old_values)
    return not same


def has_changed(shadow: Shadow, if_written: int) -> int:
    """Return whether the original has changed: anywhere, or where the program may write."""
    node = shadow.node
    for index in range(node.field_count):
        column = Column(node.columns[index])
        matters = column.incoming and (column.is_assigned or not if_written)
        if matters and has_other_field(shadow, index):
            return True
    return (node.is_written or not if_written) and has_other_items(shadow)


def value_in(shadow: Shadow, key: int) -> Any:
    """Return what the original has for a key: its value, True in a set, or else `Missing`."""
    if shadow.node.column_count == shadow.node.field_count + 1:
        found = machine.int32(c.PySet_Contains(shadow.original, key)) > 0 and c._Py_TrueStruct
    else:
        found = c.PyDict_GetItem(shadow.original, key)
    return found or shadow.node.plan.missing


def _has_other_keys(shadow: Shadow) -> int:
    cursor = machine.stack(3)
    cursor[0] = 0
    sought = shadow.lazy_part.sought_keys
    while machine.int32(c.PyDict_Next(sought, cursor, cursor + WORD, cursor + 2 * WORD)):
        if value_in(shadow, cursor[1]) != cursor[2]:
            return True
    return False


def _write_sought_keys(shadow: Shadow) -> int:
    """Write a lazy table back: replay its log, and then store the values that differ."""
    log = shadow.lazy_part.key_log
    sought = shadow.lazy_part.sought_keys
    missing = shadow.node.plan.missing
    is_set = shadow.node.node_class == c.PySet_Type
    for index in range(c.PyList_Size(log) >> 1):
        key = c.PyList_GetItem(log, 2 * index)
        if c.PyList_GetItem(log, 2 * index + 1) == c._Py_TrueStruct:
            c.PySet_Add(shadow.original, key)
        elif is_set:
            c.PySet_Discard(shadow.original, key)
        elif value_in(shadow, key) != missing:
            c.PyObject_DelItem(shadow.original, key)
            c.PyDict_SetItem(sought, key, missing)
        if c.PyErr_Occurred():
            return False
    for index in range(c.PyList_Size(_new(shadow, 0))):
        key = c.PyList_GetItem(_new(shadow, 0), index)
        value = c.PyList_GetItem(_new(shadow, 1), index)
        old = c.PyDict_GetItem(sought, key) or missing
        if not is_same(shadow.node.plan, old, value):
            if value_in(shadow, key) != old:
                return raise_conflict(shadow)
            if machine.int32(c.PyObject_SetItem(shadow.original, key, value)):
                return False
    return True


def raise_conflict(shadow: Shadow) -> int:
    c.PyErr_SetObject(Words(c.PyExc_RuntimeError)[0], shadow.node.plan.conflict)
    return False


def _old(shadow: Shadow, column: int) -> Any:
    return shadow.old_values and shadow.old_values[shadow.node.field_count + column]


def _new(shadow: Shadow, column: int) -> Any:
    return shadow.new_values[shadow.node.field_count + column]


def _is_kept(shadow: Shadow, column: int, index: int) -> Any:
    old = c.PyList_GetItem(_old(shadow, column), index)
    return is_same(shadow.node.plan, old, c.PyList_GetItem(_new(shadow, column), index))


def _is_extended(shadow: Shadow, column: int) -> int:
    """Return whether the new items of a column begin with all the old ones."""
    if not shadow.old_values:
        return False
    count = c.PyList_Size(_old(shadow, column))
    if count > c.PyList_Size(_new(shadow, column)):
        return False
    for index in range(count):  # noqa: SIM110
        if not _is_kept(shadow, column, index):
            return False
    return True


def _is_unchanged(shadow: Shadow) -> int:
    for column in range(shadow.node.column_count - shadow.node.field_count):
        if not _is_extended(shadow, column):
            return False
        if c.PyList_Size(_old(shadow, column)) != c.PyList_Size(_new(shadow, column)):
            return False
    return True


def _call_helper(shadow: Shadow, args: Words, count: int) -> Any:
    """Call the node's helper on the original, and on so many arguments that follow it."""
    args[0] = shadow.original
    result = c.PyObject_Vectorcall(shadow.node.helper, args, count + 1, 0)
    c.Py_DecRef(result)
    return result


# Instances and records


def read_entry(holder: int, key: int) -> Any:
    value = c.PyDict_GetItemWithError(holder, key)
    c.Py_IncRef(value)
    return value


def read_attribute(instance: int, name: int) -> Any:
    """Read from an instance's own dict, whatever its class has under the name."""
    own = c.PyObject_GenericGetDict(instance, 0)
    value = own and read_entry(own, name)
    c.Py_DecRef(own)
    return value


def read_variable(variable: int, _: int) -> Any:
    holder = Object(c.PyTuple_GetItem(variable, 0))
    key = c.PyTuple_GetItem(variable, 1)
    is_dict = holder.ob_type == c.PyDict_Type
    return read_entry(holder, key) if is_dict else c.PyObject_GetAttr(holder, key)


def write_variable(variable: int, _: int, value: int) -> Any:
    holder = Object(c.PyTuple_GetItem(variable, 0))
    key = c.PyTuple_GetItem(variable, 1)
    if holder.ob_type == c.PyDict_Type:
        return c.PyDict_SetItem(holder, key, value)
    return c.PyObject_SetAttr(holder, key, value)


def has_only_attributes(instance: int, names: int) -> int:
    own = c.PyObject_GenericGetDict(instance, 0)
    found = own and has_keys_among(own, names)
    c.Py_DecRef(own)
    c.PyErr_Clear()
    return found


def has_keys_among(holder: int, names: int) -> int:
    cursor = machine.stack(2)
    cursor[0] = 0
    while machine.int32(c.PyDict_Next(holder, cursor, cursor + WORD, 0)):
        if machine.int32(c.PySequence_Contains(names, cursor[1])) != 1:
            return False
    return True


def has_just_keys(holder: int, keys: int) -> int:
    if c.PyDict_Size(holder) != c.PyTuple_Size(keys):
        return False
    cursor = machine.stack(2)
    cursor[0] = 0
    for index in range(c.PyTuple_Size(keys)):
        c.PyDict_Next(holder, cursor, cursor + WORD, 0)
        key = Object(cursor[1])
        if key.ob_type != c.PyUnicode_Type:
            return False
        if not machine.int32(
            c.PyObject_RichCompareBool(key, c.PyTuple_GetItem(keys, index), PY_EQ)
        ):
            return False
    return True


# Lists and deques


def read_sequence(shadow: Shadow) -> Any:
    if shadow.paged_list:  # What lies behind the last page belongs to the list's own shadow.
        end = shadow.first_item
        end += shadow.paged_rows if end < shadow.paged_list.first_item else 0
        items = c.PyList_GetSlice(shadow.original, shadow.first_item, end)
    elif shadow.first_item:
        items = c.PyList_GetSlice(shadow.original, shadow.first_item, shadow.first_item + PAGE + 1)
    else:
        items = c.PyList_New(0) if shadow.lazy_part else c.PySequence_List(shadow.original)
    shadow.old_values[shadow.node.field_count] = items
    return items


def write_list(shadow: Shadow) -> int:
    new = _new(shadow, 0)
    count = c.PyList_Size(new)
    before = shadow.old_values and c.PyList_Size(_old(shadow, 0))
    size = c.PyList_Size(shadow.original)
    first = shadow.first_item
    common = before if before < count else count
    for index in range(common):
        if not _is_kept(shadow, 0, index):
            old = c.PyList_GetItem(_old(shadow, 0), index)
            if first + index >= size or c.PyList_GetItem(shadow.original, first + index) != old:
                return raise_conflict(shadow)
            item = c.PyList_GetItem(new, index)
            c.Py_IncRef(item)
            if machine.int32(c.PyList_SetItem(shadow.original, first + index, item)):
                return False
    if before == count or shadow.paged_list:
        return True
    if before > count and first + before != size:
        return raise_conflict(shadow)
    if common and machine.int32(c.PyList_SetSlice(new, 0, common, 0)):
        return False
    length = Words(twin_of(shadow).start)[LENGTH]
    start = length if before > count else size  # Another thread may have appended too.
    return not machine.int32(c.PyList_SetSlice(shadow.original, start, size, new))


def write_deque(shadow: Shadow) -> Any:
    """Its helper is `deque.__init__`, and its field is the maximum length."""
    args = machine.stack(3)
    args[1] = _new(shadow, 0)
    args[2] = shadow.new_values[0]
    if _is_unchanged(shadow):
        return True
    return raise_conflict(shadow) if has_other_items(shadow) else _call_helper(shadow, args, 2)


# Dicts


def read_dict(shadow: Shadow) -> Any:
    values = Words(shadow.old_values + shadow.node.field_count * WORD)
    values[0] = c.PyList_New(0) if shadow.lazy_part else c.PyMapping_Keys(shadow.original)
    values[1] = c.PyList_New(0) if shadow.lazy_part else c.PyMapping_Values(shadow.original)
    return values[0] and values[1]


def write_dict(shadow: Shadow) -> int:
    """Its helper is the class's `clear`."""
    if shadow.lazy_part:
        return _write_sought_keys(shadow)
    keys = _new(shadow, 0)
    kept = 0
    if _is_extended(shadow, 0):
        kept = c.PyList_Size(_old(shadow, 0))
    elif has_other_items(shadow):
        return raise_conflict(shadow)
    elif shadow.old_values and not _call_helper(shadow, machine.stack(1), 0):
        return False
    for index in range(c.PyList_Size(keys)):
        if index >= kept or not _is_kept(shadow, 1, index):
            key = c.PyList_GetItem(_old(shadow, 0) if index < kept else keys, index)
            value = c.PyList_GetItem(_new(shadow, 1), index)
            old = c.PyList_GetItem(_old(shadow, 1), index) if index < kept else 0
            if shadow.old_values and c.PyDict_GetItem(shadow.original, key) != old:
                return raise_conflict(shadow)
            if machine.int32(c.PyObject_SetItem(shadow.original, key, value)):
                return False
    return True


# Sets. The order of numbers matters, so their table crosses as it is. Its fields are then its size
# and where `pop` goes on. Its items are the taken slots: a key or `Missing`, and where that is.


def read_slot_count(keys: Set, _: int) -> Any:
    return c.PyLong_FromLongLong(keys.set_mask + 1)


def read_finger(keys: Set, _: int) -> Any:
    return c.PyLong_FromLongLong(keys.set_finger)


def read_set_table(shadow: Shadow) -> Any:
    keys = Set(shadow.original)
    values = Words(shadow.old_values + shadow.node.field_count * WORD)
    values[0] = c.PyList_New(0)
    values[1] = values[0] and c.PyList_New(0)
    for slot in range(keys.set_mask + 1 if values[1] else 0):
        entry = Words(keys.set_table + slot * ENTRY_BYTES)
        if entry[0]:
            key = shadow.node.plan.missing if entry[1] == DELETED_HASH else entry[0]
            place = c.PyLong_FromLongLong(slot)
            failed = not place or machine.int32(c.PyList_Append(values[1], place))
            c.Py_DecRef(place)
            if failed or machine.int32(c.PyList_Append(values[0], key)):
                return False
    return values[1] != 0


def write_set(shadow: Shadow) -> int:
    if shadow.lazy_part:
        return _write_sought_keys(shadow)
    if _is_unchanged(shadow):
        return True
    if has_other_items(shadow):
        return raise_conflict(shadow)
    made = Set(c.PySet_New(0))
    succeeded = made and (_lay_out(shadow, made) if _has_places(shadow) else _add_all(shadow, made))
    if succeeded and shadow.old_values:
        c.PySet_Clear(shadow.original)
    if succeeded:  # A frozen set can be filled in no other way.
        _move_table(made, Set(shadow.original))
    c.Py_DecRef(made)
    return succeeded


def _has_places(shadow: Shadow) -> int:
    """Return whether the keys' slots are known. A NaN's is -1, as its address decides its hash."""
    for index in range(c.PyList_Size(_new(shadow, 0)) if shadow.node.field_count else 0):
        if c.PyLong_AsLongLong(c.PyList_GetItem(_new(shadow, 1), index)) < 0:
            return False
    return shadow.node.field_count


def _add_all(shadow: Shadow, made: Set) -> int:
    for index in range(c.PyList_Size(_new(shadow, 0))):
        key = c.PyList_GetItem(_new(shadow, 0), index)
        if key != shadow.node.plan.missing and machine.int32(c.PySet_Add(made, key)):
            return False
    return True


def _lay_out(shadow: Shadow, made: Set) -> int:
    count = c.PyLong_AsLongLong(shadow.new_values[0])
    table = c.PyMem_Calloc(count, ENTRY_BYTES) if count > SMALL_SET else made.set_table
    if not table:
        c.PyErr_NoMemory()
        return False
    made.set_table = table
    made.set_mask = count - 1
    made.set_finger = c.PyLong_AsLongLong(shadow.new_values[1])
    made.set_fill = c.PyList_Size(_new(shadow, 0))
    for index in range(made.set_fill):
        key = c.PyList_GetItem(_new(shadow, 0), index)
        slot = c.PyLong_AsLongLong(c.PyList_GetItem(_new(shadow, 1), index))
        entry = Words(table + slot * ENTRY_BYTES)
        entry[0] = shadow.node.plan.deleted_key
        entry[1] = DELETED_HASH
        if key != shadow.node.plan.missing:
            c.Py_IncRef(key)
            entry[0] = key
            entry[1] = c.PyObject_Hash(key)
            made.set_used += 1
    return True


def _move_table(source: Set, target: Set) -> None:
    """Give an empty set the table of another, which is left empty."""
    c.memcpy(target + SMALL_TABLE, source + SMALL_TABLE, SMALL_SET * ENTRY_BYTES)
    if source.set_table != source + SMALL_TABLE:
        target.set_table = source.set_table
    target.set_fill = source.set_fill
    target.set_used = source.set_used
    target.set_mask = source.set_mask
    target.set_finger = source.set_finger
    source.set_table = Words(source + SMALL_TABLE)
    source.set_fill = 0
    source.set_used = 0
    source.set_mask = SMALL_SET - 1
