"""The structures that the models of values share with CPython, NumPy and compiled code."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.abi.native.language import WORD, Record, Words, c, machine, runtime_function

# While the kernel runs, its memory may still change. Once it has ended, a result that holds views
# is first boxed without them, so that each block becomes an array of its own shape.
RUNNING, FINAL, BASES_ONLY = range(3)
EXTERNAL = 1  # `malloc` gives no such address.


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


class Descr(Object):
    """NumPy's PyArray_Descr."""

    scalar_type: int
    type_codes: int
    descr_flags: int
    element_size: int
    descr_alignment: int
    descr_metadata: int
    descr_hash: int
    first_reserved: int
    second_reserved: int
    subarray: Words  # If it is not 0, this has the dtype of the items, and their shape.
    descr_fields: int  # A structure has a dict of tuples, each of which starts with a dtype.


class Owner(Record):
    """What a reference of the IR's type OWNER points to."""

    references: int  # It is negative for an argument, which outlives the call.
    array: Array  # This holds the memory if NumPy does, or else a copy once it has been returned.
    start: int
    size: int
    held_owners: int  # So many of the first words are references.
    capacity: int  # For an argument that has records, this is their granule.
    allocation: int  # This is what malloc gave.
    next_spare: Owner
    returned_as: int  # This is the view that the block stands for, or its `Shadow`.


class ExternalOwner(Owner):
    """An owner whose `allocation` is `EXTERNAL`: its memory is not the core library's."""

    recycle: Callable[[int, Any], object]  # It takes the `Thread` too.
    # It takes a dtype, a rank, a shape and strides too, and gives a new array for all its memory.
    make_array: Callable[[Any, int, int, int, int], Array]


class Holdings(Record):
    """What a call gathers while it matches its inputs."""

    kept_objects: int  # This is a list of the references that it holds, or 0.
    # These arguments may lie in maps of files. `next_spare` links them, and `allocation` is the
    # address of the slot that has the array's own address.
    mapped: Owner
    graph: int  # This has the shadows of the mutable objects, if the entry takes any.
    is_surprised: int  # Something within those has failed to match.


class Converter(Record):
    """How a value of one `Sig` is taken apart into slots, or is made from them.

    `match(converter, value, slots, kept)` returns whether the value has the `Sig`, and if so fills
    its slots. It leaves no Python error set. `kept` is the call's `Holdings`.

    `box(converter, slots, stage)` returns a new reference, or 0 with a Python error set. `stage`
    is one of `RUNNING`, `BASES_ONLY` and `FINAL`.

    Both hold the GIL. The other fields mean what these two take them to mean.
    """

    match: Callable[[Converter, Object, Words, Holdings], int]
    box: Callable[[Converter, Words, int], int]
    slot: int  # This is the position of the value's first slot.
    cls: int
    other_cls: int  # This class is accepted too.
    constant: int  # This is a Python object, such as a dtype.
    item_size: int
    count: int  # This is the number of items, axes or parts of a number.
    items: Words  # These are the converters of the items.


@runtime_function
def keep(kept: Holdings, reference: int) -> int:
    """Take over a new reference, and hold it until the call has ended.

    Return 0, with no Python error set, if the reference is 0 or memory has run out.
    """
    if not kept.kept_objects and reference:
        kept.kept_objects = c.PyList_New(0)
    objects = kept.kept_objects
    succeeded = reference and objects and not machine.int32(c.PyList_Append(objects, reference))
    c.Py_DecRef(reference)
    if not succeeded:
        c.PyErr_Clear()
    return succeeded
