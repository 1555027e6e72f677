"""`copy.copy` and `copy.deepcopy`."""

from __future__ import annotations

import copy
from collections import deque
from enum import Enum
from types import BuiltinFunctionType, EllipsisType, FunctionType, NoneType
from typing import Any

import numpy as np

from tilery.abi.classes import MemberKind
from tilery.errors import UnsupportedValueError
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.core.registry import SEE_DOCS, call, implements
from tilery.frontend.core.values import (
    UNBOUND,
    Instance,
    Scalar,
    Static,
    Tuple,
    Value,
    constant,
    integer,
)
from tilery.frontend.core.words import from_word
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.tables.dicts import Dict
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.attributes import get_attribute
from tilery.frontend.objects.heap_structs import InBlock, allocate_struct
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.members import find_member
from tilery.frontend.objects.models import Object
from tilery.frontend.objects.special_methods import special_method
from tilery.frontend.objects.struct_construction import new_struct
from tilery.frontend.objects.structs import Struct
from tilery.ir.build import TRUE
from tilery.ir.expressions import AddressOf
from tilery.ir.types import INDEX, OWNER

# A copy of one of these is the object itself.
_ATOMIC = (
    *(NoneType, EllipsisType, int, str, bytes, range),
    *(type, FunctionType, BuiltinFunctionType, Enum, np.dtype, np.ufunc),
)
_CONTAINERS = (dict, set, frozenset, deque)
_HOOKS = ("reduce", "reduce_ex", "getstate", "setstate", "getnewargs", "getnewargs_ex", "getattr")


def _is_atomic(x: Value) -> bool:
    return isinstance(x, Scalar | Instance) or issubclass(x.cls, _ATOMIC)


def _fields(b: Builder, x: Value, *hooks: str) -> dict[str, Value]:
    """Return the fields of an object. Raise CompileError unless `copy` takes just those."""
    if not isinstance(x, Struct) or x.family.model:
        b.refuse(f"a copy of a {x.describe()} cannot be compiled", SEE_DOCS)
    for hook in (*hooks, *_HOOKS) if isinstance(x, Object) else ():
        member = find_member(b, x, f"__{hook}__")
        if member and member.kind is not MemberKind.OF_OBJECT:
            function = member.bound(b, None, x.cls)
            if not (isinstance(function, Static) and function.value.__module__ == "dataclasses"):
                member.refuse(b)
    # `copy` fills slots by `setattr`, unless the class is a frozen dataclass.
    setter = find_member(b, x, "__setattr__")
    if setter and setter.kind is MemberKind.METHOD and find_member(b, x, "__slots__"):
        setter.refuse(b)
    fields = {name: x.get(b, name) for name in x.names(b)}
    return {name: value for name, value in fields.items() if value != UNBOUND}


@implements(copy.copy)
def _copy(b: Builder, x: Value) -> Value:
    if _is_atomic(x) or x.cls in (tuple, frozenset):
        return x
    if isinstance(x, Tuple):
        return call(b, Static(x.of), *x.items)
    if isinstance(x, Array):
        return call(b, get_attribute(b, x, "copy"), order=Static("K"))
    if isinstance(x, List) or issubclass(x.cls, _CONTAINERS):
        return call(b, get_attribute(b, x, "copy"))
    if isinstance(x, Object) and (own := special_method(b, x, "copy")):
        return call(b, own)
    fields = _fields(b, x)
    assert isinstance(x, Struct)
    return new_struct(b, x.family, **fields)


# In a deep copy, `memo` maps the address of each object so far to that of its copy. The functions
# in the compiled subset take a `path`, so that a list of lists is not taken for a recursion.


@implements(copy.deepcopy)
def _deepcopy(b: Builder, x: Value) -> Value:
    is_flat = _is_atomic(x) or isinstance(x, Array)
    return _copy(b, x) if is_flat else call(b, _deep, x, call(b, Dict), Static(""))


def _deep(x: Any, memo: dict[int, int], path: str) -> Any:
    """Return a deep copy."""


@implements(_deep)
def _deep_copy(b: Builder, x: Value, memo: Value, path: Static, /) -> Value:
    if _is_atomic(x) or x == UNBOUND:
        return x
    if isinstance(x, Tuple):
        items = _each_copied(b, dict(enumerate(x.items)), memo, path)
        return (
            call(b, Static(x.of), *items.values())
            if x.of is not tuple
            else Tuple((*items.values(),))
        )
    if isinstance(x, Array | List) or issubclass(x.cls, _CONTAINERS):
        return call(b, _deep_container, x, _address(x), memo, Static(f"{path.value}[]"))
    if x.contents is None:
        _fields(b, x, "deepcopy")
        return call(b, _deep_object, x, _address(x), memo)
    # Nothing can tell whether two copies of such a struct are one object.
    fields = _each_copied(b, _fields(b, x, "deepcopy"), memo, path)
    assert isinstance(x, Struct)
    return new_struct(b, x.family, **fields)


def _each_copied(
    b: Builder, parts: dict[Any, Value], memo: Value, path: Static
) -> dict[Any, Value]:
    copies = {}
    for key, part in parts.items():
        with b.within(key):
            copies[key] = call(b, _deep, part, memo, Static(f"{path.value}.{key}"))
    return copies


def _address(x: Value) -> Value:
    if isinstance(x, Struct):
        return integer(x.address())
    assert isinstance(x, Array | List)
    address = x.address if isinstance(x, Array) else AddressOf(x.header)
    return integer(expr_builders.cast(address, INDEX))


@operation(inlined_up_to=NEVER)
def _register(memo: dict[int, int], original: int, twin: int) -> int:
    """Return the address of an earlier copy, or else record this one's and return 0."""
    count = len(memo)
    found = memo.setdefault(original, twin)
    return found if len(memo) == count else 0


def _deep_container(x: Any, address: int, memo: dict[int, int], path: str) -> Any:
    is_empty_array = isinstance(x, np.ndarray) and not x.size  # Its address means nothing.
    if not is_empty_array and _register(memo, address, -1):
        raise UnsupportedValueError("compiled code cannot copy a container that it meets twice")
    if isinstance(x, np.ndarray):
        return x.copy(order="K")
    if isinstance(x, dict):
        copied = x.copy()
        for key, value in x.items():
            if not is_its_own_copy(key):
                unsupported("a deep copy of a dict whose keys are objects")
            copied[key] = _deep(value, memo, path)
        return copied
    items = [_deep(item, memo, path) for item in x]
    if isinstance(x, deque):
        return deque(items, x.maxlen)
    return items if isinstance(x, list) else type(x)(items)


def is_its_own_copy(x: Any) -> Any:
    """Return whether it holds nothing but numbers and constants."""


@implements(is_its_own_copy)
def _holds_only_atoms(b: Builder, x: Value, /) -> Value:
    if not isinstance(x, Tuple):
        return constant(_is_atomic(x))
    tests = (convert.truth(b, call(b, is_its_own_copy, item)) for item in x.items)
    return constant(all(test == TRUE for test in tests))


def _deep_object(x: Any, address: int, memo: dict[int, int]) -> Any:
    twin, its_address = _twin(x)
    if earlier := _register(memo, address, its_address):
        return _like(x, earlier)
    _copy_fields(twin, memo)
    return twin


def _twin(x: Any) -> Any:
    """Return a shallow copy of a struct on the heap, which has its layout, and its address."""


def _like(x: Any, address: int) -> Any:
    """Return the twin that is alive at an address."""


def _copy_fields(x: Any, memo: dict[int, int]) -> None:
    """Replace each field by its deep copy."""


@implements(_twin)
def _make_twin(b: Builder, x: Struct, /) -> Value:
    assert isinstance(x.storage, InBlock)
    twin = allocate_struct(b, x.family, _fields(b, x), x.storage.reference.site)
    return Tuple((twin, _address(twin)))


@implements(_like)
def _find_twin(b: Builder, x: Struct, address: Scalar, /) -> Value:
    slots = dict.fromkeys(x.value_type().slots(), b.let(from_word(address.expr, OWNER)))
    return x.value_type().unpack(b, slots, "twin", TRUE)


@implements(_copy_fields)
def _replace_fields(b: Builder, x: Struct, memo: Value, /) -> None:
    for name, value in _each_copied(b, _fields(b, x), memo, Static("")).items():
        x.store(b, name, value)
