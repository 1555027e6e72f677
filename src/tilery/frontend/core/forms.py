"""The types of values that meet at a join, and how such values are laid out in machine scalars.

A form has one option for each type, and with several, a flag for each. Numbers share their storage
where one machine type holds them all exactly, so that most flags are never read and disappear.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

from tilery.abi.signature import ScalarSig
from tilery.errors import CompileError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Record, Scalar, Static, Union, Value, alternatives, cases
from tilery.ir.build import FALSE, TRUE, const
from tilery.ir.expressions import Expr, Var
from tilery.ir.types import BOOL, Type, of_dtype

Key = tuple[Hashable, ...]  # names a slot; forms that have a key in common mean the same by it


def is_flag(key: Key) -> bool:
    return key[-2:-1] == ("is",)


class Option:
    """One type within a form."""

    @property
    def key(self) -> Hashable:
        """Equal for options that can be joined."""
        raise NotImplementedError

    @property
    def declares_buffers(self) -> bool:
        return False

    def join(self, other: Any) -> Option:
        return self

    def restrict(self, is_visible: Callable[[Expr], bool]) -> Option:
        """Forget the expressions that cannot be used where the value is going."""
        return self

    def general(self) -> Option:
        """Forget all but the type."""
        return self

    def slots(self) -> dict[Key, Type]:
        return {}

    def pack(self, value: Any) -> dict[Key, Expr]:
        return {}

    def unpack(self, b: Builder, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        """Unless it is the option that is `held`, the slots may point anywhere."""
        raise NotImplementedError


@dataclass(frozen=True)
class Fixed(Option):
    """A value with nothing to store."""

    value: Value

    @property
    def key(self) -> Hashable:
        return self.value

    def unpack(self, b: Builder, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        return self.value


@dataclass(frozen=True)
class Number(Option):
    """Its form decides where it is stored."""

    kind: ScalarSig
    holders: frozenset[Type]
    known: Scalar | None

    @property
    def key(self) -> Hashable:
        return self.kind

    def join(self, other: Number) -> Number:
        known = self.known if self.known == other.known else None
        return Number(self.kind, self.holders & other.holders, known)

    def general(self) -> Number:
        unknown = Scalar(self.kind, (Var("", type=of_dtype(self.kind.dtype)),))
        return Number(self.kind, unknown.holders, None)


@dataclass(frozen=True)
class Items(Option):
    make: type[Record]
    of: type
    items: tuple[Form, ...]

    @property
    def key(self) -> Hashable:
        return self.of, len(self.items)

    @property
    def declares_buffers(self) -> bool:
        return any(item.declares_buffers for item in self.items)

    def join(self, other: Items) -> Items:
        return replace(self, items=tuple(map(Form.join, self.items, other.items)))

    def restrict(self, is_visible: Callable[[Expr], bool]) -> Items:
        return replace(self, items=tuple(item.restrict(is_visible) for item in self.items))

    def general(self) -> Items:
        return replace(self, items=tuple(item.general() for item in self.items))

    def slots(self) -> dict[Key, Type]:
        return _nested(enumerate(item.slots() for item in self.items))

    def pack(self, value: Record) -> dict[Key, Expr]:
        return _nested(enumerate(map(Form.pack, self.items, value.items)))

    def unpack(self, b: Builder, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        items = (item.unpack(b, _under(i, slots), name, held) for i, item in enumerate(self.items))
        return self.make(tuple(items), self.of)


def _nested(groups: Iterable[tuple[Hashable, Mapping[Key, Any]]]) -> dict[Key, Any]:
    return {(prefix, *key): item for prefix, group in groups for key, item in group.items()}


def _under(prefix: Hashable, slots: Mapping[Key, Expr]) -> dict[Key, Expr]:
    return {key[1:]: expr for key, expr in slots.items() if key[0] == prefix}


def _option(value: Value) -> Option:
    if isinstance(value, Scalar):
        known = value.known if value.constant is None else Scalar(value.kind, value.exprs)
        return Number(value.kind, value.holders, known)
    if isinstance(value, Record):
        return Items(type(value), value.of, tuple(map(Form.of, value.items)))
    return Fixed(value) if isinstance(value, Static) else value.option()


@dataclass(frozen=True)
class Form:
    options: Mapping[Hashable, Option]

    @staticmethod
    def of(*values: Value) -> Form:
        options = (_option(case) for value in values for case in alternatives(value))
        return reduce(Form.join, (Form({option.key: option}) for option in options), Form({}))

    def join(self, other: Form) -> Form:
        options = dict(self.options)
        for key, option in other.options.items():
            options[key] = options[key].join(option) if key in options else option
        return Form(options)

    def restrict(self, is_visible: Callable[[Expr], bool]) -> Form:
        return Form({key: option.restrict(is_visible) for key, option in self.options.items()})

    def general(self) -> Form:
        return Form({key: option.general() for key, option in self.options.items()})

    @property
    def declares_buffers(self) -> bool:
        return any(option.declares_buffers for option in self.options.values())

    def fixed_values(self) -> Iterator[Value]:
        for option in self.options.values():
            if isinstance(option, Fixed):
                yield option.value
            elif isinstance(option, Items):
                yield from (value for item in option.items for value in item.fixed_values())

    def check_lasts(self, loop_depth: int) -> None:
        """For values that are to outlive the iterations of the loops that are deeper than this."""
        if any(value.loop_depth > loop_depth for value in self.fixed_values()):
            raise CompileError(
                "a closure cannot outlive the iteration or the recursive call that made it",
                hint="Keep the values that it uses instead, and pass them as arguments.",
            )

    @cached_property
    def _number_slots(self) -> dict[Hashable, dict[Key, Type]]:
        numbers = [option for option in self.options.values() if isinstance(option, Number)]
        if not numbers or (len(numbers) == 1 and numbers[0].known):
            return {number.key: {} for number in numbers}

        def parts(owner: Hashable, type_: Type, among: Sequence[Number]) -> dict[Key, Type]:
            count = 1 + any(number.kind.dtype.kind == "c" for number in among)
            return {("number", owner, part): type_ for part in range(count)}

        own = {number: of_dtype(number.kind.dtype) for number in numbers}
        if shared := frozenset.intersection(*(number.holders for number in numbers)):
            best = min(shared, key=lambda t: (t not in own.values(), t.bits, t.kind))
            return {number.key: parts(best, best, numbers) for number in numbers}
        return {number.key: parts(number.key, own[number], [number]) for number in numbers}

    @property
    def has_flags(self) -> bool:
        return any(map(is_flag, self.slots()))

    def _flags(self) -> dict[Hashable, Key]:
        return {key: ("is", key) for key in self.options} if len(self.options) > 1 else {}

    def slots(self) -> dict[Key, Type]:
        found = dict.fromkeys(self._flags().values(), BOOL)
        for key, option in self.options.items():
            found |= self._number_slots.get(key) or _nested([(key, option.slots())])
        return found

    def pack(self, value: Value) -> dict[Key, Expr]:
        """The slots that matter to a value of this form; the others may hold anything."""
        conditions, packed = {}, []
        for when, case in cases(value):
            key = _option(case).key
            conditions[key] = when
            if isinstance(case, Scalar):
                slots = self._number_slots[key].items()
                parts = {slot: case.parts_as(t, 2)[i] for i, (slot, t) in enumerate(slots)}
                packed.append((when, parts))
            else:
                packed.append((when, _nested([(key, self.options[key].pack(case))])))
        flags = {flag: conditions.get(key, FALSE) for key, flag in self._flags().items()}
        return flags | _selected(packed)

    def pack_all(self, value: Value) -> tuple[Expr, ...]:
        """Every slot, in order."""
        packed = self.pack(value)
        return tuple(packed.get(key) or const(0, type_) for key, type_ in self.slots().items())

    def unpack_all(self, b: Builder, slots: Iterable[Expr], name: str) -> Value:
        return self.unpack(b, dict(zip(self.slots(), slots, strict=True)), name)

    def unpack(self, b: Builder, slots: Mapping[Key, Expr], name: str, held: Expr = TRUE) -> Value:
        flags = {key: slots[flag] for key, flag in self._flags().items()}

        def unpack(key: Hashable, option: Option) -> Value:
            if not isinstance(option, Number):
                is_held = expr_builders.and_(held, flags.get(key, TRUE))
                return option.unpack(b, _under(key, slots), name, is_held)
            parts = tuple(slots[slot] for slot in self._number_slots[key])
            if option.known and not parts:
                return option.known
            return Scalar(option.kind, parts, option.holders, option.known)

        values = [unpack(key, option) for key, option in self.options.items()]
        return Union(tuple(zip(flags.values(), values, strict=True))) if flags else values[0]


def _selected(packed: Sequence[tuple[Expr, Mapping[Key, Expr]]]) -> dict[Key, Expr]:
    slots: dict[Key, Expr] = {}
    for when, case in reversed(packed):
        for key, expr in case.items():
            slots[key] = expr_builders.select(when, expr, slots.get(key, expr))
    return slots


def choose(b: Builder, choices: Sequence[tuple[Expr, Value]]) -> Value:
    """The first value whose condition holds, or else the last, without a branch."""
    values = [value for _, value in choices]
    if all(value == values[0] for value in values):
        return values[0]
    form = Form.of(*values)
    return form.unpack(b, _selected([(when, form.pack(value)) for when, value in choices]), "t")
