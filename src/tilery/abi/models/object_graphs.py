"""Guesses the types in a graph of mutable objects, from a sample of bounded size.

Objects get one shape if they stand in the same column, or if one of them stands in both places.
Instances of a class get one too, but for those that are each at the end of a short path of fields.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from itertools import chain, islice
from types import MemberDescriptorType
from typing import Any

import numpy as np

from tilery.abi.crossing import (
    MODULE_KEY,
    SETTINGS,
    Kind,
    OuterVariable,
    Wrapper,
    is_twister,
    kind_of_class,
)
from tilery.abi.introspection import is_tuple
from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.objects import (
    LARGE,
    Link,
    Missing,
    ObjectSig,
    OpaqueSig,
    Shape,
    Unusable,
    has_shadows,
)
from tilery.abi.models.scalars import NUMPY_SCALARS, PYTHON_SCALARS, fits_64_bits
from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import Sig, UnsupportedTypeError, describes, sig_of

MAX_OPTIONS = 12  # A column may have values of so many types.
_SAMPLE = 20_000  # So many items are looked at in one step.
_VALUES, _STEPS = 200_000, 5_000  # Once either is spent, each shape is only looked at once more.
_MAX_DEPTH = 8  # Containers that are nested deeper than this are taken to be recursive.
_MAX_PATH = 4
_MAX_KEY_CHANGES = 3
_MAX_RECORD, _MAX_TUPLE = 64, 64
_BUILT_IN = (int, float, complex, str, bytes, tuple, list, dict, set, np.ndarray, np.generic)


class RecordKeys:
    """Keeps a kernel from being compiled again for each new set of strings that a dict has as keys.

    Once a few surveys have each met new ones, any further dict of like values is a hash table.
    """

    def __init__(self) -> None:
        self._seen: set[tuple[str, ...]] = set()
        self._sizes: set[int] = set()  # So many had been seen at the start of each survey.
        self._is_limited, self._has_denied = True, False

    def begin_survey(self) -> None:
        self._sizes.add(len(self._seen))
        self._has_denied = False

    def admit(self, keys: tuple[str, ...]) -> bool:
        if self._is_limited and keys not in self._seen and len(self._sizes) > _MAX_KEY_CHANGES:
            self._has_denied = True
            return False
        self._seen.add(keys)
        return True

    def allow_all(self) -> bool:
        """Lift the limit if it has changed the last survey, and return whether it has."""
        self._is_limited &= not self._has_denied
        return self._has_denied


@dataclass
class _Survey:
    is_thorough: bool
    record_keys: RecordKeys = field(default_factory=RecordKeys)
    known: dict[int, tuple[object, ObjectSig]] = field(default_factory=dict)


_survey: ContextVar[_Survey | None] = ContextVar("survey", default=None)


@contextmanager
def surveying(record_keys: RecordKeys, *, is_thorough: bool) -> Iterator[None]:
    """Describe each object only once meanwhile. If it `is_thorough`, look at every item."""
    record_keys.begin_survey()
    token = _survey.set(_Survey(is_thorough, record_keys))
    try:
        yield
    finally:
        _survey.reset(token)


@describes(object)
def _describe(value: object) -> Sig | None:
    if not kind_of_class(type(value)):
        return None
    if type(value) is dict and MODULE_KEY in value:
        raise UnsupportedTypeError("the dict of a module's globals", "Use `global` instead.")
    survey = _survey.get() or _Survey(is_thorough=False)
    if id(value) not in survey.known:
        survey.known[id(value)] = value, _Walk(survey).describe(value)
    return survey.known[id(value)][1]


@dataclass(eq=False)
class _Column:
    """The types of the values that stand in one place."""

    leaves: dict[Sig, None] = field(default_factory=dict)
    tuples: dict[tuple[type, int], list[_Column]] = field(default_factory=dict)
    groups: dict[type, _Group] = field(default_factory=dict)


@dataclass(eq=False)
class _Group:
    """The objects that will have one shape."""

    cls: type
    parent: _Group | None
    path_length: int | None  # It is None unless the group is one object at the end of a path.
    fields: dict[str, _Column] = field(default_factory=dict)
    items: list[_Column] = field(default_factory=list)
    is_visited: bool = False
    is_record: bool = False
    is_large: bool = False
    merged_into: _Group | None = None

    @property
    def found(self) -> _Group:
        group = self
        while group.merged_into:
            group = group.merged_into
        return group

    def ancestors(self) -> Iterator[_Group]:
        group: _Group | None = self
        while group:
            yield group
            group = group.parent


class _Walk:
    def __init__(self, survey: _Survey) -> None:
        self._is_thorough, self._record_keys = survey.is_thorough, survey.record_keys
        self._values = self._steps = 0
        self._seen: dict[int, _Group] = {}
        self._instances: dict[type, list[_Group]] = {}
        self._pending: deque[tuple[_Group, list[Any]]] = deque()
        self._merges: list[tuple[_Group, _Group]] = []

    def describe(self, value: object) -> ObjectSig:
        root = _Column()
        self._add(root, [value], None)
        while self._pending:
            self._visit(*self._pending.popleft())
        for first, *others in self._instances.values():
            if any(group.path_length is None for group in (first, *others)):
                self._merges += ((first, other) for other in others)
        while self._merges:
            self._merge(*(group.found for group in self._merges.pop()))
        groups = [root.groups[type(value)].found]
        shapes = tuple(_shape(group, groups) for group in groups)  # The list grows meanwhile.
        numbers = {group: number for number, group in enumerate(groups)}
        found = ((key, numbers.get(group.found)) for key, group in self._seen.items())
        return ObjectSig(shapes, {key: number for key, number in found if number is not None})

    def _add(
        self, column: _Column, values: list[Any], holder: _Group | None, depth: int = 0
    ) -> None:
        """Note the types of some values. Tuples are `depth` deep in their holder's column."""
        self._values += len(values)
        classes = dict.fromkeys(map(type, values))
        for cls in classes:
            own = [x for x in values if type(x) is cls] if len(classes) > 1 else values
            if kind_of_class(cls):
                self._add_objects(column, own, holder)
            elif is_tuple(own[0]) and depth < _MAX_DEPTH:
                self._add_tuples(column, own, holder, depth)
            else:
                column.leaves.update(dict.fromkeys(_leaves(own)))

    def _add_tuples(
        self, column: _Column, tuples: list[Any], holder: _Group | None, depth: int
    ) -> None:
        lengths = dict.fromkeys(map(len, tuples))
        if len(lengths) > MAX_OPTIONS or max(lengths) > _MAX_TUPLE:
            column.leaves[Unusable("long tuples, or tuples of many lengths", "Use lists.")] = None
            return
        for length in lengths:
            key = type(tuples[0]), length
            parts = column.tuples.setdefault(key, [_Column() for _ in range(length)])
            own = [x for x in tuples if len(x) == length] if len(lengths) > 1 else tuples
            for position, part in enumerate(parts):
                self._add(part, [x[position] for x in own], holder, depth + 1)

    def _add_objects(self, column: _Column, objects: list[Any], holder: _Group | None) -> None:
        cls = type(objects[0])
        if cls not in column.groups:
            column.groups[cls] = self._group(cls, holder, column)
        group, new = column.groups[cls], []
        for one in objects:
            if (earlier := self._seen.get(id(one))) is None:
                self._seen[id(one)] = group
                new.append(one)
            elif earlier is not group:
                self._merges.append((earlier, group))
        is_spent = self._values > _VALUES or self._steps > _STEPS
        if new and (self._is_thorough or not (is_spent and group.is_visited)):
            self._pending.append((group, new))
        elif new and holder and holder.cls is cls:
            column.leaves[ConstantSig(None)] = None  # The chain probably ends so.

    def _group(self, cls: type, holder: _Group | None, column: _Column) -> _Group:
        ancestors = list(holder.ancestors()) if holder else []
        path_length = 0 if holder is None else None
        if holder and holder.path_length is not None and column in holder.fields.values():
            path_length = holder.path_length + 1 if holder.path_length < _MAX_PATH else None
        alike = next((group for group in ancestors if group.cls is cls), None)
        if kind_of_class(cls) is not Kind.INSTANCE or issubclass(cls, Wrapper):
            depth = sum(not issubclass(group.cls, Wrapper) for group in ancestors)
            is_recursive = alike and max(depth, len(ancestors) // 2) >= _MAX_DEPTH
            return _shared(alike) if alike and is_recursive else _Group(cls, holder, path_length)
        groups = self._instances.setdefault(cls, [])
        if groups and (alike or path_length is None):
            return _shared(groups[0])
        groups.append(_Group(cls, holder, path_length))
        return groups[-1]

    def _visit(self, group: _Group, objects: list[Any]) -> None:
        self._steps += 1
        kind, is_first, group.is_visited = kind_of_class(group.cls), not group.is_visited, True
        if kind is Kind.INSTANCE:
            self._add_fields(group, _attributes(group.cls, objects), is_first)
            return
        is_wrapped = group.parent and issubclass(group.parent.cls, Wrapper)
        if group.cls is dict and (is_first or group.is_record) and not is_wrapped:
            keys = _common_keys(objects)
            is_uniform = keys and len(set(map(type, objects[0].values()))) == 1
            if is_first and is_uniform and not self._record_keys.admit(keys):
                keys = ()
            if keys and (is_first or keys == tuple(group.fields)):
                group.is_record = True
                self._add_fields(group, {key: [x[key] for x in objects] for key in keys}, is_first)
                return
            self._make_table(group)
        settings = {x: [getattr(one, x) for one in objects] for x in SETTINGS.get(group.cls, ())}
        self._add_fields(group, settings, is_first)
        sources = [objects, [dict.values(x) for x in objects]] if kind is Kind.DICT else [objects]
        group.is_large |= max(map(len, objects)) > LARGE
        group.items = group.items or [_Column() for _ in sources]
        for column, source in zip(group.items, sources, strict=True):
            self._add(column, self._sample(source), group)

    def _add_fields(self, group: _Group, fields: dict[str, list[Any]], is_first: bool) -> None:
        if not is_first:
            _note_missing(group, fields)
        for name, values in fields.items():
            self._add(group.fields.setdefault(name, _Column()), values, group)

    def _sample(self, containers: Sequence[Any]) -> list[Any]:
        if self._is_thorough or sum(map(len, containers)) <= _SAMPLE:
            return list(chain.from_iterable(containers))
        share = max(_SAMPLE // len(containers) // 2, 1)
        ends = (_ends(container, share) for container in containers)
        return list(chain.from_iterable(ends))

    def _make_table(self, group: _Group) -> None:
        if group.is_record:
            group.items = [_Column(dict.fromkeys(_leaves(list(group.fields)))), _Column()]
            for column in group.fields.values():
                self._merge_columns(group.items[1], column)
            group.fields, group.is_record = {}, False

    def _merge(self, kept: _Group, other: _Group) -> None:
        if kept is other:
            return
        if not kept.is_visited:
            kept, other = other, kept
        other.merged_into, kept.path_length = kept, None
        kept.is_large |= other.is_large
        if not other.is_visited:
            return
        if not (kept.is_record and other.is_record and list(kept.fields) == list(other.fields)):
            self._make_table(kept)
            self._make_table(other)
        _note_missing(kept, other.fields)
        for name, column in other.fields.items():
            self._merge_columns(kept.fields[name], column)
        for mine, its in zip(kept.items, other.items, strict=True):
            self._merge_columns(mine, its)

    def _merge_columns(self, kept: _Column, other: _Column) -> None:
        kept.leaves |= other.leaves
        for key, parts in other.tuples.items():
            own = kept.tuples.setdefault(key, [_Column() for _ in parts])
            for mine, its in zip(own, parts, strict=True):
                self._merge_columns(mine, its)
        for cls, group in other.groups.items():
            self._merges.append((kept.groups.setdefault(cls, group), group))


def _note_missing(group: _Group, names: Collection[str]) -> None:
    """Note the fields that either the group so far, or objects that have these names, lack."""
    for name in [*group.fields, *names]:
        if (name in names) != (name in group.fields):
            group.fields.setdefault(name, _Column()).leaves[ConstantSig(Missing)] = None


def _shared(group: _Group) -> _Group:
    group.path_length = None
    return group


def _ends(container: Any, count: int) -> Iterable[Any]:
    """Return so many of the first items, and of the last too if the container has an order."""
    last = reversed(container) if hasattr(container, "__reversed__") else ()
    return chain(islice(container, count), islice(last, count))


def _common_keys(dicts: list[dict[Any, Any]]) -> tuple[str, ...]:
    """Return the keys if they are a few strings and the same in all the dicts, or else none."""
    if any(len(one) > _MAX_RECORD or set(map(type, one)) != {str} for one in dicts):
        return ()
    keys, *others = set(map(tuple, dicts))
    return () if others else keys


def _attributes(cls: type, objects: list[Any]) -> dict[str, list[Any]]:
    """Return the values that the instances have stored under each name. No code of theirs runs."""
    if cls is OuterVariable:
        return {"value": [variable.value_or(Missing) for variable in objects]}
    dicts = list(map(vars, objects)) if cls.__dictoffset__ else []
    names = (name for name in dict.fromkeys(chain.from_iterable(dicts)) if type(name) is str)
    found = {name: [one.get(name, Missing) for one in dicts] for name in names}
    members = (item for base in reversed(cls.__mro__) for item in vars(base).items())
    for name, slot in members:
        if type(slot) is MemberDescriptorType and not name.startswith("__"):
            found[name] = [_in_slot(slot, one) for one in objects]
    for one in objects[:1] if issubclass(cls, Wrapper) else ():
        for name, value in one._usual_fields().items():
            found[name].append(value)
    if is_twister(cls):  # Only the types matter, and all that they may become.
        found |= {"_words": [b"\xff"], "_position": [0], "gauss_next": [None, 0.0]}
    return found


def _in_slot(slot: MemberDescriptorType, instance: object) -> object:
    try:
        return slot.__get__(instance)
    except AttributeError:
        return Missing


def _leaves(values: list[Any]) -> Iterable[Sig]:
    """Return the `Sig`s of values of one class that refer to no mutable object."""
    cls = type(values[0])
    if cls is int and not (fits_64_bits(min(values)) and fits_64_bits(max(values))):
        return [Unusable("an int beyond 64 bits", "Use jit, which leaves such ints to Python.")]
    if cls in PYTHON_SCALARS or cls in NUMPY_SCALARS or values[0] is None:
        return [sig_of(values[0])]
    if cls in (str, bytes):
        return [_leaf(cls().join(values))]
    if is_tuple(values[0]):
        return [Unusable("tuples that are nested too deeply", "Use a class, or lists.")]
    if issubclass(cls, Enum) and len(cls) <= MAX_OPTIONS:
        values = [*cls, *values]  # A later call will have the other members.
    found: dict[Sig, None] = {}
    for value in dict(zip(map(id, values), values, strict=True)).values():
        found[_leaf(value)] = None
        if len(found) > MAX_OPTIONS:
            break
    return found


def _leaf(value: object) -> Sig:
    try:
        sig = sig_of(value).generalised()
    except UnsupportedTypeError as error:
        if isinstance(value, _BUILT_IN):
            return Unusable(f"a value that is {error.description}", error.hint)
        return OpaqueSig(type(value))
    if not fits_64_bits(value) or has_shadows(sig):
        return Unusable(f"a {type(value).__name__} of values that it cannot have", "Use a tuple.")
    return sig


def _shape(group: _Group, groups: list[_Group]) -> Shape:
    """Return a group's shape, and add the groups that it refers to."""

    def link(target: _Group) -> Link:
        if target not in groups:
            groups.append(target)
        return Link(groups.index(target))

    def choice(column: _Column) -> ChoiceSig:
        tuples = sorted(column.tuples.items(), key=lambda item: (item[0][0].__name__, item[0][1]))
        targets = sorted(column.groups.values(), key=lambda target: target.cls.__name__)
        options = (
            *sorted(column.leaves, key=lambda sig: repr(sig.key(_name))),
            *(TupleSig(tuple(map(choice, parts)), cls) for (cls, _), parts in tuples),
            *(link(target.found) for target in targets),
        )
        if len(options) > MAX_OPTIONS:
            hint = f"Up to {MAX_OPTIONS} are allowed. Each function or constant counts as one."
            return ChoiceSig((Unusable("values of too many types", hint),))
        return ChoiceSig(options)

    fields = tuple((name, choice(column)) for name, column in group.fields.items())
    keys = [ChoiceSig(tuple(_leaves(list(group.fields))))] if group.is_record else []
    items = (*keys, *map(choice, group.items))
    return Shape(group.cls, fields, items, group.is_large)


def _name(value: object) -> object:
    """Return something by which to sort constants, that is the same in another process."""
    return value if isinstance(value, str | Enum) else getattr(value, "__qualname__", "")
