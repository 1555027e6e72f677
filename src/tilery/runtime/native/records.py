"""The structures that compiled kernels, the run-time library, CPython and NumPy share."""

from __future__ import annotations

from collections.abc import Callable

from tilery.runtime.native.language import WORD, Record, Words

C_CONTIGUOUS = 0x1  # NPY_ARRAY_C_CONTIGUOUS


class Object(Record):
    """CPython's PyObject."""

    WORDS = object.__basicsize__ // WORD - 1
    ob_type: int


class Array(Object):
    """NumPy's PyArrayObject_fields. `nd` and `flags` are C ints."""

    data: int
    nd: int
    dimensions: Words
    strides: Words
    base: int
    descr: int
    flags: int


class Owner(Record):
    """What a reference of the IR's type OWNER points to."""

    references: int  # negative for an argument, which outlives the call
    array: Array  # that holds the memory, if NumPy does, or a copy once it has been returned
    start: int
    size: int
    holds_owners: int
    capacity: int
    allocation: int  # what malloc gave
    next_spare: Owner


class Call(Record):
    """One call of a kernel from Python, shared by all of its threads."""

    stopped: int  # once set, every thread leaves as soon as it can
    error_type: int
    error_value: int
    error_traceback: int
    sites: Words
    threads: int
    released_gil: int  # the caller's thread state, once it has let go of the GIL


class Thread(Record):
    """A thread's share in a call: the first argument of all compiled functions."""

    call: Call
    in_task: int
    spare: Owner  # a list of freed blocks
    spare_count: int
    stack_floor: int
    calls_to_poll: int
    signals_due: int  # when to look for them next, in nanoseconds; 0 before the first poll


class Plan(Record):
    """How a value of one `Sig` is recognised and taken apart into slots, or made from them."""

    match: Callable[[Plan, Object, Words], int]
    box: Callable[[Plan, Words, int], int]
    slot: int
    cls: int
    other_cls: int
    constant: int  # the value, or the dtype
    item_size: int
    count: int  # of items, axes or halves
    items: Words  # plans, or the order of the axes
    unit_stride: int
    short_axes: Words  # for each axis, whether its length must be 1 or must not; or 0 for any
    writeable: int
    owner_slot: int


class Site(Record):
    """A place where a kernel calls Python."""

    handler: int  # takes a tuple; returns an exception or None
    values: Plan


class Step(Record):
    """One look-up on the way to a captured value."""

    look_up: Callable[[int, int], int]
    key: int
    next_step: Step


class Hidden(Record):
    """A capture."""

    root: int
    first_step: Step
    expected: Plan


class Entry(Record):
    """One specialisation of a kernel."""

    run: Callable[[Thread, Words, Words], int]
    argument_count: int
    arguments: Words
    hidden_count: int
    hidden: Words
    result: Plan
    input_words: int
    output_words: int
    entry_sites: Words
