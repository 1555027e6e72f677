"""What the compiler knows of a Python value: its type, and IR for whatever varies at run time.

Values are immutable. Their expressions read no memory, and so mean the same wherever they stand.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from ctypes import c_float
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, ClassVar

import numpy as np

from tilery.abi.introspection import is_library, operators_of
from tilery.abi.lookup_log import look_up_query
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.records import RECORDS
from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS, ScalarSig
from tilery.abi.models.tuples import MAX_ITEMS
from tilery.abi.references import Reference
from tilery.errors import CompileError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.emitter import Emitter
from tilery.ir import types
from tilery.ir.build import TRUE, const
from tilery.ir.expressions import Const, Expr, Var
from tilery.ir.types import BOOL, FLOAT64, INDEX, Type, of_dtype
from tilery.types import Declared, Number

Key = tuple[Hashable, ...]  # This names a slot. It means the same in every type set that has it.

IN_MEMORY = -1  # This is the loop depth of what outlives all variables.

PY_BOOL, PY_INT, PY_FLOAT, PY_COMPLEX = (
    ScalarSig(PYTHON_SCALARS[cls], python=True) for cls in (bool, int, float, complex)
)
_PYTHON_CLASSES: dict[str, type] = {"b": bool, "i": int, "u": int, "f": float, "c": complex}
_MACHINE_TYPES = tuple(of_dtype(np.dtype(code)) for code in "bBhHiIqQfd")
_FLOAT_TYPES = tuple(type_ for type_ in _MACHINE_TYPES if type_.is_float)
# Much of the frontend reads a tuple's items directly, and so would miss a named one's own methods.
_OF_SEQUENCES = (
    *("__getitem__", "__iter__", "__len__", "__contains__", "__reversed__", "__array__"),
    *("__init__", "__del__", "__getattr__", "__getattribute__", "__setattr__", "__array_ufunc__"),
)
_SIGNIFICAND_BITS = {32: 24, 64: 53}


class Value:
    # Among the overloads of a function, that of the highest class goes first.
    precedence: ClassVar[float] = 0
    is_opaque: ClassVar[bool] = False  # Nothing is known of what Python would do with it.
    loop_depth = 0  # So many loops make a closure's variables anew.
    is_single_use = False  # An iterator is, since it would have to remember how far it has got.

    @property
    def cls(self) -> type:
        """What `type()` gives in Python."""
        raise NotImplementedError

    def describe(self) -> str:
        return self.cls.__name__

    @property
    def contents(self) -> tuple[Value, ...] | None:
        """The values that are all there is to it, if it is copied wherever it goes."""
        return None

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Value:
        """Return the same value, with each expression replaced by an equal one."""
        return self

    def with_tokens(self, b: Any) -> Value:
        """Return the same value, with a token for each new view. See `objects.identity`."""
        return self

    def in_numpys_order(self, b: Any, mark: int, *, is_users: bool = False) -> Value:
        """Return an array made since the mark in NumPy's order. See `arrays.result_orders`."""
        return self

    def value_type(self) -> ValueType:
        """Return how it is joined and stored.

        `type_sets` knows that of numbers, records and constants.
        """
        raise CompileError(
            f"a {self.describe()} cannot be chosen at run time or carried around a loop",
            hint="Make it where it is used.",
        )


class ValueType:
    """One member of a type set. It says how values of the type are joined and laid out in slots."""

    @property
    def key(self) -> Hashable:
        """A key that is equal for types that can be joined."""
        raise NotImplementedError

    @property
    def declares_buffers(self) -> bool:
        return False

    def join(self, other: Any) -> ValueType:
        return self

    def restrict(self, is_visible: Callable[[Expr], bool]) -> ValueType:
        """Forget the expressions that cannot be used where the value is going."""
        return self

    def general(self) -> ValueType:
        """Forget all but the type."""
        return self

    def slots(self) -> dict[Key, Type]:
        return {}

    def pack(self, value: Any) -> dict[Key, Expr]:
        return {}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        """Return the value that the slots hold.

        Unless this type is `held`, they may point anywhere.
        """
        raise NotImplementedError


@dataclass(frozen=True)
class SingletonType(ValueType):
    """The type of just one value, which needs no slots."""

    value: Value

    @property
    def key(self) -> Hashable:
        return self.value

    @property
    def frame(self) -> int | None:
        """The frame whose variables are the value's fields, if it is such a struct."""
        return None

    def check_lifetime(self, loop_depth: int) -> None:
        """Raise Restart if the value cannot outlive the loops that are deeper than this."""

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        return self.value


@dataclass(frozen=True)
class Scalar(Value):
    """A number. Its parts, real and imaginary, are of any machine type that holds them exactly.

    So the int of `s = 0; s += x` can share a float's cell. For the same reason a real number may
    have a second part, which is then zero.
    """

    precedence = 1

    kind: ScalarSig
    parts: tuple[Expr, ...]
    fits: frozenset[Type] = frozenset()  # These other types are known to hold it.
    # In a union, it is this constant whenever it is the case that holds.
    known: Scalar | None = None

    @staticmethod
    def numpy(*parts: Expr) -> Scalar:
        """Return NumPy's scalar of a machine type. Two parts make a complex one."""
        real = parts[0].type
        dtype = np.dtype(f"c{2 * real.size}") if len(parts) == 2 else types.to_dtype(real)
        return Scalar(ScalarSig(dtype), parts)

    @property
    def cls(self) -> type:
        return _PYTHON_CLASSES[self.dtype.kind] if self.kind.python else self.dtype.type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.kind.dtype

    @cached_property
    def type(self) -> Type:
        return of_dtype(self.dtype)

    @property
    def is_complex(self) -> bool:
        return self.dtype.kind == "c"

    @property
    def is_integral(self) -> bool:
        return self.dtype.kind in "biu"

    @property
    def expr(self) -> Expr:
        """The real part, in the number's own machine type."""
        return expr_builders.cast(self.parts[0], self.type)

    @cached_property
    def exprs(self) -> tuple[Expr, ...]:
        """One part, or two for a complex number, in its own machine type."""
        return self.parts_as(self.type, 1 + self.is_complex)

    def parts_as(self, type_: Type, count: int) -> tuple[Expr, ...]:
        parts = self.parts[:count] if len(self.parts) >= count else (*self.parts, const(0, type_))
        return tuple(expr_builders.cast(part, type_) for part in parts)

    @cached_property
    def constant(self) -> Any:
        """The Python or NumPy object, if it is known now; otherwise None."""
        if type(self.parts[0]) is Var:
            return None
        values = [part.value for part in self.exprs if isinstance(part, Const)]
        if len(values) != 1 + self.is_complex:
            return None
        return self.cls(complex(*values) if self.is_complex else values[0])

    @cached_property
    def exact_types(self) -> frozenset[Type]:
        """Every machine type that is sure to hold it exactly."""
        if self.constant is None:
            return _wider(self.type) | _wider(self.parts[0].type) | self.fits
        values = [part.value for part in self.exprs if isinstance(part, Const)]
        candidates = _MACHINE_TYPES if self.is_integral else _FLOAT_TYPES
        return _wider(self.type) | {t for t in candidates if all(_holds(t, v) for v in values)}

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Scalar:
        return replace(self, parts=tuple(map(function, self.parts)))


def _holds(type_: Type, number: int | float) -> bool:
    if type_.is_float:
        rounded = float(number) if type_.bits == 64 else c_float(number).value
        return number != number or rounded == number
    return type_.limits[0] <= number <= type_.limits[1]


@cache
def _wider(type_: Type) -> frozenset[Type]:
    def covers(other: Type) -> bool:
        if type_.is_float:
            return other.is_float and other.bits >= type_.bits
        if other.is_float:
            return type_.bits <= _SIGNIFICAND_BITS[other.bits]
        return all(_holds(other, limit) for limit in type_.limits)

    return frozenset({type_, *filter(covers, _MACHINE_TYPES)})


@dataclass(frozen=True, eq=False)
class Static(Value):
    """An object that is known now: None, a string, a function, a dtype, an int beyond 64 bits."""

    value: Any
    # This is where it was found, so that attributes can be followed.
    reference: Reference | None = None

    @property
    def cls(self) -> type:
        return type(self.value)

    @property
    def key(self) -> Hashable:
        return ConstantSig(self.value)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Static) or type(self.value) is not type(other.value):
            return False
        return self.value is other.value or self.key == other.key

    def __hash__(self) -> int:
        return hash(self.key)


@dataclass(frozen=True)
class Record(Value):
    """An immutable object that is nothing but its items."""

    precedence = 2

    items: tuple[Value, ...]
    of: type = tuple

    @property
    def cls(self) -> type:
        return self.of

    @property
    def contents(self) -> tuple[Value, ...]:
        return self.items

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Record:
        return replace(self, items=tuple(item.map_exprs(function) for item in self.items))

    def with_tokens(self, b: Any) -> Record:
        return replace(self, items=tuple(item.with_tokens(b) for item in self.items))


@dataclass(frozen=True)
class Tuple(Record):
    """A plain or named tuple."""

    # The source has a list display, which only a structured dtype would tell from a tuple.
    is_display: bool = field(default=False, compare=False, kw_only=True)

    def __post_init__(self) -> None:
        check_tuple_length(len(self.items))
        if self.of is not tuple or isinstance(self, TupleWithOperators):
            self._take_class(self.of)

    def _take_class(self, of: type) -> None:
        """Become the class of values on which this kind of tuple has its operations."""
        own = operators_of(of)
        if refused := [name for name in own if name in _OF_SEQUENCES]:
            look_up_query(operators_of, of)  # The refusal lasts only while they are there.
            raise CompileError(
                f"{of.__name__} has a {refused[0]} of its own, which cannot be compiled",
                hint="Make it a plain method.",
            )
        object.__setattr__(self, "__class__", TupleWithOperators if own else Tuple)


@dataclass(frozen=True)
class TupleWithOperators(Tuple):
    """A named tuple whose class has special methods of its own."""

    precedence = 5


def check_tuple_length(length: int) -> None:
    """Raise CompileError if a tuple may not have so many items."""
    if length > MAX_ITEMS:
        hint = f"The limit is {MAX_ITEMS:,}. Use an array or a list."
        raise CompileError(f"a tuple of {length:,} items is too long", hint=hint)


@dataclass(frozen=True)
class Range(Record):
    """Start, stop and step, as Python ints."""

    of: type = range
    assume_independent: bool = False  # This comes from `prange(independent=True)`.
    counter: ScalarSig = PY_INT  # A loop gets its items as numbers of this kind.


@dataclass(frozen=True)
class Slice(Record):
    """Start, stop and step, each as it was written, or None."""

    of: type = slice


@dataclass(frozen=True)
class RandomSource(Record):
    """A `np.random.Generator`: the address of its state."""

    is_shared: ClassVar[bool] = True  # Other threads could reach it too.

    of: type = np.random.Generator


@dataclass(frozen=True)
class Instance(Record):
    """An instance of any other class that a `RecordSig` models. Its items are its fields."""

    precedence = 5


def record(cls: type, fields: tuple[Value, ...]) -> Record:
    """Return the value of an instance of a class that a `RecordSig` models."""
    own = next((own for own in Record.__subclasses__() if own.of is cls), Instance)
    return own(fields, cls)


@dataclass(frozen=True)
class Union(Value):
    """One of several values of different types: the one whose condition holds."""

    cases: tuple[tuple[Expr, Value], ...]

    @property
    def cls(self) -> type:
        return object

    def describe(self) -> str:
        return " or ".join(value.describe() for _, value in self.cases)

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Union:
        return Union(tuple((function(when), v.map_exprs(function)) for when, v in self.cases))


@dataclass(frozen=True)
class Method(Value):
    """A method that has been looked up, and not yet called."""

    function: Callable[..., object] | Value
    receiver: Value = field(repr=False)

    @property
    def contents(self) -> tuple[Value, ...]:
        return (self.receiver,)

    @property
    def cls(self) -> type:
        is_python = isinstance(self.function, FunctionType)
        is_users = is_python and not is_library(self.function.__module__ or "")
        return MethodType if is_users else BuiltinMethodType


NONE = Static(None)
UNBOUND = Static(object())  # This is what a variable holds before it is assigned.
UNKNOWN = Static(object())  # A statement that was refused has assigned it.


def cases(value: Value) -> tuple[tuple[Expr, Value], ...]:
    return value.cases if isinstance(value, Union) else ((TRUE, value),)


def alternatives(value: Value) -> list[Value]:
    return [case for _, case in cases(value)]


def boolean(condition: Expr) -> Scalar:
    assert condition.type == BOOL
    return Scalar(PY_BOOL, (condition,))


def integer(value: Expr) -> Scalar:
    return Scalar(PY_INT, (value,))


def extent(value: Expr) -> Scalar:
    """Return a Python int that counts elements, and so is too small to be rounded as a float."""
    return Scalar(PY_INT, (value,), frozenset({FLOAT64}))


def constant(value: Any) -> Value:
    """Return the value of an object that never changes."""
    cls = type(value)
    if isinstance(value, Declared) and isinstance(number := value.plain(), Number):
        return Static(number.dtype.type)
    if isinstance(value, tuple) and (cls is tuple or hasattr(cls, "_fields")):
        return Tuple(tuple(map(constant, value)), cls)
    if model := RECORDS.get(cls):
        return record(cls, tuple(constant(getattr(value, name)) for name in model.fields))
    if cls is int and not _holds(INDEX, value):
        return Static(value)
    if cls in PYTHON_SCALARS or cls in NUMPY_SCALARS:
        python = cls in PYTHON_SCALARS
        dtype = (PYTHON_SCALARS if python else NUMPY_SCALARS)[cls]
        parts = (value.real, value.imag) if dtype.kind == "c" else (value,)
        return Scalar(ScalarSig(dtype, python), tuple(const(p, of_dtype(dtype)) for p in parts))
    return Static(value)


def is_constant(value: Value) -> bool:
    if isinstance(value, Record):
        return all(map(is_constant, value.items))
    return isinstance(value, Static) or (isinstance(value, Scalar) and value.constant is not None)


def python_object(value: Value) -> Any:
    """Return the object that a constant stands for."""
    if isinstance(value, Record):
        items = [python_object(item) for item in value.items]
        if model := RECORDS.get(value.of):
            return model.make(*items)
        return tuple.__new__(value.of, items) if issubclass(value.of, tuple) else value.of(*items)
    assert isinstance(value, Static | Scalar)
    return value.value if isinstance(value, Static) else value.constant
