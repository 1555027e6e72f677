"""Lends random generators to a call: takes their locks and spare deviates, and saves their states.

`runtime/draws.py` has what needs Python, and `runtime/loans.py` writes the terms.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.abi.models.scalars import PAYLOAD
from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Array, Object
from tilery.runtime.native.captures import read_capture
from tilery.runtime.native.handover import LAST_SEEN, OTHERS_DREW, POSITION_BYTES, TWISTER_BYTES
from tilery.runtime.native.records import EntryPoint

# These are the names of attributes, and their positions in `Terms.attribute_names`.
NAMES = (
    *("bit_generator", "capsule", "lock", "acquire", "release"),
    *("state", "calls", "spare", "gauss_next", "watch_address"),
)
BITS, CAPSULE, LOCK, ACQUIRE, RELEASE, STATE, CALLS, SPARE, GAUSS_NEXT, WATCH_ADDRESS = range(10)
STANDARD_BYTES = POSITION_BYTES + TWISTER_BYTES
STANDARD_WORDS = STANDARD_BYTES // WORD + 1
ONE = 0x3FF << 52  # These are the bits of the float.

# It takes a target, the values, their number, and where the result goes.
Borrower = Callable[[Any, Words, int, Words], int]


class Terms(Record):
    """What a kernel borrows for each call. The holders are the objects in `draws`, or 0."""

    attribute_names: Words
    generator_class: int
    stand_in_class: int
    bit_generator_class: int
    locks_holder: int
    legacy_holder: int
    legacy_spare: Words  # This is where `np.random` has its flag and its deviate.
    standard_holder: int
    standard_generator: int
    standard_state: Words
    rewind: int  # This is `draws.rewind`, or 0 if no call can be undone.
    undone_class: int
    # Each row has a class whose objects hold all their state, its offset, and its size. 0 follows.
    plain_states: Words


class Loan(Record):
    locked: int  # This is the list of the bit generators whose locks are held.
    saved_states: int  # This is a dict.
    thread_calls: int  # This is the list of the thread's calls, once this one is in it.
    legacy_copy: Words  # This is the spare that compiled code uses.
    legacy_flag: int
    legacy_deviate: int
    standard_copy: Words
    standard_flag: int
    standard_deviate: int
    standard_watch: Words  # It is 0 unless the state that the call began with is saved.
    standard_start: Words


def run_on_loan(
    terms: Terms, entries: Words, run: Borrower, target: int, args: Words, count: int, result: Words
) -> int:
    """Return what `run` does, given stand-ins for generators. The result is 0 on an error."""
    loan = Loan(machine.stack(Loan.WORDS))
    c.memset(loan, 0, Loan.WORDS * WORD)
    loan.standard_start = machine.stack(STANDARD_WORDS)
    values = machine.stack(count)
    wanted = c.PyList_New(0)
    succeeded = wanted
    for index in range(count):
        values[index] = _stand_in(terms, Object(args[index]), wanted) if succeeded else 0
        succeeded = values[index]
    succeeded = (
        succeeded and _want_captured(terms, entries, args, wanted) and _begin(terms, loan, wanted)
    )
    result[0] = 0
    done = run(target, values, count, result) if succeeded else True
    error = machine.stack(3)
    c.PyErr_Fetch(error, error + WORD, error + 2 * WORD)
    _end(terms, loan, error[0] == terms.undone_class and terms.rewind)
    for index in range(count):
        c.Py_DecRef(values[index])
    c.Py_DecRef(wanted)
    c.PyErr_Restore(error[0], error[1], error[2])
    return done


def _attribute(terms: Terms, holder: int, name: int) -> Any:
    return c.PyObject_GetAttr(holder, terms.attribute_names[name])


def _stand_in(terms: Terms, value: Object, wanted: int) -> Any:
    """Return a new reference to what compiled code gets for an argument, and note any generator."""
    if value.ob_type == terms.generator_class or value.ob_type == terms.stand_in_class:
        bits = _attribute(terms, value, BITS)
        if not bits or not _want(wanted, bits):
            return 0
        if value.ob_type == terms.generator_class:
            capsule = _attribute(terms, bits, CAPSULE)
            state = capsule and c.PyCapsule_GetPointer(capsule, c.PyCapsule_GetName(capsule))
            c.Py_DecRef(capsule)
            address = state and c.PyLong_FromLongLong(state)
            made = address and c.PyType_GenericAlloc(terms.stand_in_class, 1)
            if made:
                c.PyTuple_SetItem(made, 0, address)
            return made
    c.Py_IncRef(value)
    return value


def _want(wanted: int, bits: int) -> int:
    """Take over a reference, and put it in the list. One order of locking prevents deadlock."""
    count = c.PyList_Size(wanted)
    index = 0
    while index < count and c.PyList_GetItem(wanted, index) < bits:
        index += 1
    is_known = index < count and c.PyList_GetItem(wanted, index) == bits
    succeeded = is_known or not machine.int32(c.PyList_Insert(wanted, index, bits))
    c.Py_DecRef(bits)
    return succeeded


def _want_captured(terms: Terms, entries: Words, args: Words, wanted: int) -> int:
    while entries[0]:
        entry = EntryPoint(entries[0])
        for index in range(0 if entry.is_retired else entry.generator_count):
            bits = read_capture(entry.generator_paths[index], args)
            if bits and machine.int32(c.PyType_IsSubtype(bits.ob_type, terms.bit_generator_class)):
                if not _want(wanted, bits):
                    return False
            else:
                c.Py_DecRef(bits)  # Nor will the entry match.
        entries = Words(entries + WORD)
    return True


def _use_lock(terms: Terms, bits: int, method: int) -> Any:
    lock = machine.stack(1)
    lock[0] = _attribute(terms, bits, LOCK)
    answer = lock[0] and c.PyObject_VectorcallMethod(terms.attribute_names[method], lock, 1, 0)
    c.Py_DecRef(lock[0])
    c.Py_DecRef(answer)
    return answer


def _begin(terms: Terms, loan: Loan, wanted: int) -> int:
    """Return 0 if a Python error is set. `_end` takes back as much as has been done."""
    loan.locked = c.PyList_New(0)
    loan.saved_states = loan.locked and c.PyDict_New()
    calls = loan.saved_states and _attribute(terms, terms.locks_holder, CALLS)
    c.Py_DecRef(calls)  # The thread keeps it.
    pair = calls and c.PyTuple_New(2)
    if not pair:
        return False
    c.PyTuple_SetItem(pair, 0, loan.locked)
    c.PyTuple_SetItem(pair, 1, loan.saved_states)
    loan.thread_calls = 0 if machine.int32(c.PyList_Append(calls, pair)) else calls
    c.Py_DecRef(pair)
    succeeded = loan.thread_calls
    for index in range(c.PyList_Size(wanted)):
        bits = c.PyList_GetItem(wanted, index)
        succeeded = succeeded and _use_lock(terms, bits, ACQUIRE)
        succeeded = succeeded and not machine.int32(c.PyList_Append(loan.locked, bits))
        if succeeded and terms.rewind:
            succeeded = _save(loan, bits, _state_of(terms, Object(bits)))
    if succeeded and terms.legacy_holder:
        succeeded = _borrow_legacy(terms, loan)
    if succeeded and terms.standard_holder:
        succeeded = _borrow_standard(terms, loan)
    return succeeded


def _state_of(terms: Terms, bits: Object) -> Any:
    row = terms.plain_states
    while row[0]:
        if row[0] == bits.ob_type:
            return c.PyBytes_FromStringAndSize(bits + row[1], row[2])
        row = Words(row + 3 * WORD)
    return _attribute(terms, bits, STATE)


def _save(loan: Loan, key: int, state: int) -> int:
    succeeded = state and not machine.int32(c.PyDict_SetItem(loan.saved_states, key, state))
    c.Py_DecRef(state)
    return succeeded


def _spare_of(terms: Terms, holder: int) -> Words:
    array = Array(_attribute(terms, holder, SPARE))
    c.Py_DecRef(array)  # The thread keeps it.
    return Words(array and array.data)


def _borrow_legacy(terms: Terms, loan: Loan) -> int:
    loan.legacy_copy = _spare_of(terms, terms.legacy_holder)
    if loan.legacy_copy:
        loan.legacy_flag = machine.int32(terms.legacy_spare[0]) and ONE
        loan.legacy_deviate = terms.legacy_spare[1]
        loan.legacy_copy[0] = loan.legacy_flag
        loan.legacy_copy[1] = loan.legacy_deviate
        terms.legacy_spare[0] = 0
        terms.legacy_spare[1] = 0
    return loan.legacy_copy


def _borrow_standard(terms: Terms, loan: Loan) -> int:
    copy = _spare_of(terms, terms.standard_holder)
    deviate = Object(copy and _attribute(terms, terms.standard_generator, GAUSS_NEXT))
    if not deviate:
        return False
    if deviate.ob_type == c.PyFloat_Type:
        loan.standard_flag = ONE
        loan.standard_deviate = Words(deviate + PAYLOAD)[0]
        _set_gauss_next(terms, c._Py_NoneStruct)
    c.Py_DecRef(deviate)
    copy[0] = loan.standard_flag
    copy[1] = loan.standard_deviate
    loan.standard_copy = copy
    if not terms.rewind:
        return True
    address = _attribute(terms, terms.standard_holder, WATCH_ADDRESS)
    if not address:
        return False
    watch = Words(c.PyLong_AsLongLong(address))
    c.Py_DecRef(address)
    watch[LAST_SEEN] = terms.standard_state[0]
    watch[OTHERS_DREW] = False
    c.memcpy(loan.standard_start, terms.standard_state, STANDARD_BYTES)
    loan.standard_watch = watch
    return True


def _set_gauss_next(terms: Terms, value: int) -> None:
    name = terms.attribute_names[GAUSS_NEXT]
    if not value or machine.int32(c.PyObject_SetAttr(terms.standard_generator, name, value)):
        c.PyErr_WriteUnraisable(terms.standard_generator)


def _end(terms: Terms, loan: Loan, is_undone: int) -> None:
    if not loan.thread_calls:
        return
    if is_undone and loan.standard_watch:  # No Python code comes first, to let a thread draw.
        watch = loan.standard_watch
        if not watch[OTHERS_DREW] and watch[LAST_SEEN] == terms.standard_state[0]:
            c.memcpy(terms.standard_state, loan.standard_start, STANDARD_BYTES)
    if is_undone:
        answer = c.PyObject_CallOneArg(terms.rewind, loan.saved_states)
        if not answer:
            c.PyErr_WriteUnraisable(terms.rewind)
        c.Py_DecRef(answer)
    spare = Words(machine.address(loan.legacy_flag)) if is_undone else loan.legacy_copy
    if loan.legacy_copy and spare[0]:
        terms.legacy_spare[0] = True
        terms.legacy_spare[1] = spare[1]
    spare = Words(machine.address(loan.standard_flag)) if is_undone else loan.standard_copy
    if loan.standard_copy and spare[0]:
        deviate = c.PyFloat_FromDouble(machine.double(spare[1]))
        _set_gauss_next(terms, deviate)
        c.Py_DecRef(deviate)
    for index in range(c.PyList_Size(loan.locked)):
        if not _use_lock(terms, c.PyList_GetItem(loan.locked, index), RELEASE):
            c.PyErr_WriteUnraisable(loan.locked)
    depth = c.PyList_Size(loan.thread_calls)
    c.PyList_SetSlice(loan.thread_calls, depth - 1, depth, 0)
