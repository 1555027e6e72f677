"""The types of values that meet at a join, and how such values are laid out in machine scalars.

A type set has a member for each type, and if there are several, flags that tell them apart. Numbers
share their storage where one machine type holds them all exactly, so that most flags are never read
and disappear.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from tilery.abi.models.scalars import ScalarSig
from tilery.frontend.core import expr_builders
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.texts import as_text, is_constant_text
from tilery.frontend.core.values import (
    Key,
    Method,
    Record,
    Scalar,
    SingletonType,
    Static,
    Union,
    Value,
    ValueType,
    alternatives,
    cases,
)
from tilery.ir.build import FALSE, TRUE, const
from tilery.ir.expressions import Expr, Var
from tilery.ir.types import BOOL, Type, of_dtype

# It gives the one kind to which numbers of several kinds are converted where they meet.
Unifier = Callable[[Sequence[ScalarSig]], ScalarSig]


def is_flag(key: Key) -> bool:
    return key[-2:-1] == ("is",)


@dataclass(frozen=True)
class NumberType(ValueType):
    """A type of number. Its type set decides where it is stored."""

    kind: ScalarSig
    exact_types: frozenset[Type]
    known: Scalar | None

    @property
    def key(self) -> Hashable:
        return self.kind

    def join(self, other: NumberType) -> NumberType:
        known = self.known if self.known == other.known else None
        return NumberType(self.kind, self.exact_types & other.exact_types, known)

    def general(self) -> NumberType:
        unknown = Scalar(self.kind, (Var("", type=of_dtype(self.kind.dtype)),))
        return NumberType(self.kind, unknown.exact_types, None)

    def converted(self, kind: ScalarSig) -> NumberType:
        """Return the type of these numbers once they have a kind that is at least as wide."""
        if kind == self.kind:
            return self
        general = replace(self, kind=kind).general()
        kept = self.exact_types if kind.dtype.kind in "iu" else frozenset()
        return replace(general, exact_types=general.exact_types | kept)


@dataclass(frozen=True)
class RecordType(ValueType):
    make: Callable[[tuple[Value, ...], Any], Value]
    of: Hashable
    items: tuple[TypeSet, ...]

    @property
    def key(self) -> Hashable:
        return self.of, len(self.items)

    @property
    def declares_buffers(self) -> bool:
        return any(item.declares_buffers for item in self.items)

    def join(self, other: RecordType) -> RecordType:
        return replace(self, items=tuple(map(TypeSet.join, self.items, other.items)))

    def restrict(self, is_visible: Callable[[Expr], bool]) -> RecordType:
        return replace(self, items=tuple(item.restrict(is_visible) for item in self.items))

    def general(self) -> RecordType:
        return replace(self, items=tuple(item.general() for item in self.items))

    def slots(self) -> dict[Key, Type]:
        return _nested(enumerate(item.slots() for item in self.items))

    def pack(self, value: Value) -> dict[Key, Expr]:
        return _nested(enumerate(map(TypeSet.pack, self.items, value.contents or ())))

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        items = (item.unpack(b, _under(i, slots), name, held) for i, item in enumerate(self.items))
        return self.make(tuple(items), self.of)


def _nested(groups: Iterable[tuple[Hashable, Mapping[Key, Any]]]) -> dict[Key, Any]:
    return {(prefix, *key): item for prefix, group in groups for key, item in group.items()}


def _under(prefix: Hashable, slots: Mapping[Key, Expr]) -> dict[Key, Expr]:
    return {key[1:]: expr for key, expr in slots.items() if key[0] == prefix}


def _type_of(value: Value) -> ValueType:
    if isinstance(value, Scalar):
        known = value.known if value.constant is None else Scalar(value.kind, value.exprs)
        return NumberType(value.kind, value.exact_types, known)
    if isinstance(value, Record):
        return RecordType(type(value), value.of, tuple(map(TypeSet.of, value.items)))
    if isinstance(value, Method):
        return RecordType(
            _method, (value.function, value.receiver.cls), (TypeSet.of(value.receiver),)
        )
    if is_constant_text(value):
        return as_text(value).value_type()
    return SingletonType(value) if isinstance(value, Static) else value.value_type()


def _method(items: tuple[Value, ...], of: tuple[Any, type]) -> Method:
    return Method(of[0], items[0])


@dataclass(frozen=True)
class TypeSet:
    members: Mapping[Hashable, ValueType]
    unifier: Unifier | None = None  # With one, the set has at most one type of number.

    @staticmethod
    def of(*values: Value) -> TypeSet:
        members: dict[Hashable, ValueType] = {}
        for member in (_type_of(case) for value in values for case in alternatives(value)):
            key = member.key
            members[key] = members[key].join(member) if key in members else member
        return TypeSet(members)

    def join(self, other: TypeSet) -> TypeSet:
        members = dict(self.members)
        for key, member in other.members.items():
            members[key] = members[key].join(member) if key in members else member
        return TypeSet(members).unified(self.unifier or other.unifier)

    def unified(self, unifier: Unifier | None) -> TypeSet:
        """Return a set that has one type for all these numbers, and for any that join them."""
        if unifier is None:
            return self
        kinds = [x.kind for x in self.members.values() if isinstance(x, NumberType)]
        members: dict[Hashable, ValueType] = {}
        for member in self.members.values():
            if isinstance(member, NumberType) and len(kinds) > 1:
                member = member.converted(unifier(kinds))
            elif isinstance(member, RecordType):
                member = replace(member, items=tuple(x.unified(unifier) for x in member.items))
            key = member.key
            members[key] = members[key].join(member) if key in members else member
        return TypeSet(members, unifier)

    def restrict(self, is_visible: Callable[[Expr], bool]) -> TypeSet:
        members = {key: member.restrict(is_visible) for key, member in self.members.items()}
        return TypeSet(members, self.unifier)

    def general(self) -> TypeSet:
        members = {key: member.general() for key, member in self.members.items()}
        return TypeSet(members, self.unifier)

    @property
    def declares_buffers(self) -> bool:
        return any(member.declares_buffers for member in self.members.values())

    def singleton_types(self) -> Iterator[SingletonType]:
        for member in self.members.values():
            if isinstance(member, SingletonType):
                yield member
            elif isinstance(member, RecordType):
                yield from (inner for item in member.items for inner in item.singleton_types())

    def singletons(self) -> Iterator[Value]:
        return (member.value for member in self.singleton_types())

    def check_lifetime(self, loop_depth: int) -> None:
        """Raise Restart if such a value cannot outlive the loops that are deeper than this."""
        for member in self.singleton_types():
            member.check_lifetime(loop_depth)

    @cached_property
    def _number_slots(self) -> dict[Hashable, dict[Key, Type]]:
        numbers = [member for member in self.members.values() if isinstance(member, NumberType)]
        if not numbers or (len(numbers) == 1 and numbers[0].known):
            return {number.key: {} for number in numbers}

        def parts(owner: Hashable, type_: Type, among: Sequence[NumberType]) -> dict[Key, Type]:
            count = 1 + any(number.kind.dtype.kind == "c" for number in among)
            return {("number", owner, part): type_ for part in range(count)}

        own = {number: of_dtype(number.kind.dtype) for number in numbers}
        if shared := frozenset.intersection(*(number.exact_types for number in numbers)):
            best = min(shared, key=lambda t: (t not in own.values(), t.bits, t.kind))
            return {number.key: parts(best, best, numbers) for number in numbers}
        return {number.key: parts(number.key, own[number], [number]) for number in numbers}

    @property
    def has_flags(self) -> bool:
        return any(map(is_flag, self.slots()))

    def _flags(self) -> dict[Hashable, Key]:
        keys = [key for key in self.members if key != self._unflagged]
        return {key: ("is", key) for key in keys} if len(self.members) > 1 else {}

    @cached_property
    def _unflagged(self) -> ScalarSig | None:
        """The type of number that is held when no flag is set: the one to which others promote.

        So the flag of `s = 0; s += x` is only ever cleared, which may be done in any order.
        """
        kinds = [member.kind for member in self.members.values() if isinstance(member, NumberType)]
        return max(kinds, key=_promotion_order, default=None)

    def slots(self) -> dict[Key, Type]:
        found = dict.fromkeys(self._flags().values(), BOOL)
        for key, member in self.members.items():
            found |= self._number_slots.get(key) or _nested([(key, member.slots())])
        return found

    def pack(self, value: Value) -> dict[Key, Expr]:
        """Return the slots that matter to a value of one of these types.

        The others may hold anything.
        """
        conditions: dict[Hashable, Expr] = {}
        packed = []
        for when, case in cases(value):
            key = case.kind if isinstance(case, Scalar) else _type_of(case).key
            if self.unifier and isinstance(case, Scalar):
                key = self._unflagged
            conditions[key] = expr_builders.or_(conditions.get(key, FALSE), when)
            if isinstance(case, Scalar):
                slots = self._number_slots[key].items()
                parts = {slot: case.parts_as(t, 2)[i] for i, (slot, t) in enumerate(slots)}
                packed.append((when, parts))
            else:
                packed.append((when, _nested([(key, self.members[key].pack(case))])))
        flags = {flag: conditions.get(key, FALSE) for key, flag in self._flags().items()}
        return flags | _selected(packed)

    def pack_all(self, value: Value) -> tuple[Expr, ...]:
        """Return every slot, in order."""
        packed = self.pack(value)
        return tuple(packed.get(key) or const(0, type_) for key, type_ in self.slots().items())

    def unpack_all(self, b: Emitter, slots: Iterable[Expr], name: str) -> Value:
        return self.unpack(b, dict(zip(self.slots(), slots, strict=True)), name)

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr = TRUE) -> Value:
        flags = {key: slots[flag] for key, flag in self._flags().items()}
        if flags and self._unflagged:
            flags[self._unflagged] = expr_builders.not_(expr_builders.any_of(flags.values()))

        def unpack(key: Hashable, member: ValueType) -> Value:
            if not isinstance(member, NumberType):
                is_held = expr_builders.and_(held, flags.get(key, TRUE))
                return member.unpack(b, _under(key, slots), name, is_held)
            parts = tuple(slots[slot] for slot in self._number_slots[key])
            if member.known and not parts:
                return member.known
            return Scalar(member.kind, parts, member.exact_types, member.known)

        values = {key: unpack(key, member) for key, member in self.members.items()}
        found = tuple((flags.get(key, TRUE), value) for key, value in values.items())
        return Union(found) if flags else found[0][1]


def _promotion_order(kind: ScalarSig) -> tuple[bool, int, int]:
    return not kind.python, "buifc".index(kind.dtype.kind), kind.dtype.itemsize


def _selected(packed: Sequence[tuple[Expr, Mapping[Key, Expr]]]) -> dict[Key, Expr]:
    slots: dict[Key, Expr] = {}
    for when, case in reversed(packed):
        for key, expr in case.items():
            slots[key] = expr_builders.select(when, expr, slots.get(key, expr))
    return slots


def choose(
    b: Emitter, choices: Sequence[tuple[Expr, Value]], unifier: Unifier | None = None
) -> Value:
    """Return the first value whose condition holds, or else the last, without a branch."""
    values = [value for _, value in choices]
    if all(value == values[0] for value in values):
        return values[0]
    type_set = TypeSet.of(*values).unified(unifier)
    return type_set.unpack(
        b, _selected([(when, type_set.pack(value)) for when, value in choices]), "t"
    )
