"""Gives native types to the mutable objects of arguments and captures.

The guess at an object *seeds* the types of its shadow: the code that would fill one is translated
and dropped. A field is seeded only once the program uses it, so the others may hold anything.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate

from tilery.abi.crossing import Kind
from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.objects import Link, Missing, ObjectSig, ShadowSig, Unusable
from tilery.abi.models.tuples import TupleSig
from tilery.abi.native.language import WORD
from tilery.abi.signature import Sig
from tilery.frontend.core import expr_builders
from tilery.frontend.core.boundary import received, receiver
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.shadows import Source
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import UNBOUND, Static, Union, Value, ValueType, cases
from tilery.frontend.core.words import from_word, to_word
from tilery.frontend.objects.forms import FIELD_FORMS, ITEM_FORMS, FieldForm, Reference, form_of
from tilery.frontend.objects.heap_structs import Fields, HeapType
from tilery.frontend.objects.list_storage import ListType
from tilery.frontend.objects.structs import Struct, Tier
from tilery.ir.build import TRUE
from tilery.ir.expressions import AliasSet, Buffer, Const, Expr
from tilery.ir.statements import Bind
from tilery.ir.types import ADDRESS, INDEX, Type
from tilery.runtime.native.captures import FREE_THREADED
from tilery.runtime.native.shadows import NATIVE

MISSING = ConstantSig(Missing)


@receiver(ObjectSig)
def _receive(b: Builder, sig: ObjectSig, name: str, slots: tuple[Expr, ...]) -> Value:
    shadows, source = b.translation.shadows, Source(name, sig)
    if source not in shadows.roots:
        _note_overlaps(b, source)
    type_ = shadows.parameters[b.root, slots[0]] = type_of(b, source)
    return twin(b, type_, slots[0], name)


@receiver(ShadowSig)
def _receive_shadow(b: Builder, sig: ShadowSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return twin(b, b.translation.shadows.references[sig.number], slots[0], name)


@receiver(ChoiceSig)
def _receive_choice(b: Builder, sig: ChoiceSig, name: str, slots: tuple[Expr, ...]) -> Value:
    starts = list(accumulate((len(option.slots) for option in sig.options), initial=1))

    def option(n: int) -> Value:
        with b.within(n):
            return received(b, sig.options[n], name, slots[starts[n] : starts[n + 1]])

    def from_option(n: int) -> Value:
        if n == len(sig.options) - 1:
            return option(n)
        is_chosen = expr_builders.eq(slots[0], n)
        return branch(b, is_chosen, partial(option, n), partial(from_option, n + 1))

    if not sig.options:
        b.fail(SystemError, "a value that no type describes was accepted")
    return from_option(0)


def twin_view(b: Builder, shadow: Expr, type_: Type, count: int) -> Buffer:
    """Return a view of the words in which a `Shadow` has the slots of its native object."""
    view = Buffer("shadow", type_, 1, AliasSet.FIELDS, "shadows")
    address = expr_builders.cast(expr_builders.add(to_word(shadow), NATIVE), ADDRESS)
    b.emit(Bind(view, shadow, address, (Const(count),), (Const(WORD),)))
    return view


def twin(b: Builder, type_: ValueType, shadow: Expr, name: str) -> Value:
    """Return the native object of a `Shadow`."""
    layout = type_.slots()
    view = twin_view(b, shadow, INDEX, len(layout))
    words = (b.load(view, Const(n)) for n in range(len(layout)))
    slots = map(b.let, map(from_word, words, layout.values()))
    return type_.unpack(b, dict(zip(layout, slots, strict=True)), name, TRUE)


def _note_overlaps(b: Builder, root: Source) -> None:
    shadows, mine = b.translation.shadows, root.sig.members
    for other in shadows.roots:
        its = other.sig.members
        for n, m in sorted({(mine[key], its[key]) for key in mine.keys() & its.keys()}):
            first, second = root._replace(number=n), other._replace(number=m)
            shadows.overlaps.setdefault(first, []).append(second)
            shadows.overlaps.setdefault(second, []).append(first)
    shadows.roots[root] = None


def type_of(b: Builder, source: Source) -> Reference:
    """Return the type of the shadows of a source's objects."""
    shadows = b.translation.shadows
    if b.translation.has_device and source.shape.cls is not list:
        name = source.shape.cls.__name__
        b.refuse(f"a GPU kernel cannot be given a {name}", "Pass its arrays and numbers instead.")
    if FREE_THREADED and source.shape.cls is not list:
        # The run-time library borrows their items, which another thread could free meanwhile.
        b.refuse(
            f"a {source.shape.cls.__name__} cannot be given to a kernel in a free-threaded Python",
            "Make it in the kernel, or pass its arrays and numbers instead.",
        )
    if source not in shadows.types:
        with _scratch(b, source) as scratch:
            if not _seed_fields(scratch, source):
                _seed_items(scratch, source)
        for other in shadows.overlaps.get(source, ()):
            if other in shadows.types:
                _unify(b, shadows.types[source], shadows.types[other])
    found = shadows.types[source]
    assert isinstance(found, HeapType | ListType)
    return found


def _unify(b: Builder, first: ValueType, second: ValueType) -> None:
    for type_ in (first, second) if first.key != second.key else ():
        if isinstance(type_, HeapType) and isinstance(form := form_of(type_), FieldForm):
            form.give_up(b, type_.family)
    if first.key == second.key:
        first.join(second)


@contextmanager
def _scratch(b: Builder, key: Hashable) -> Iterator[Builder]:
    """Yield a builder whose code is dropped, and whose accesses do not count as the program's."""
    shadows, scratch = b.translation.shadows, Builder(b.translation, b.loc, b.mode)
    before = dict(shadows.reads), dict(shadows.writes), shadows.is_crossing
    shadows.is_crossing = True
    try:
        with scratch.within(key), suppress(Unreachable):
            yield scratch
    finally:
        shadows.reads, shadows.writes, shadows.is_crossing = before


def _seed_fields(b: Builder, source: Source) -> bool:
    """Give a source the type of a struct. Return False if it is a container instead."""
    shape, translation = source.shape, b.translation
    kind = Kind.RECORD if shape.is_record else None if shape.items else Kind.INSTANCE
    form = next((form for form in FIELD_FORMS.values() if form.kind is kind), None)
    if not (form and (family := form.family(b, shape))):
        return False
    if family.tier(translation) < Tier.HEAP:
        family.move_to(translation, Tier.HEAP)
    type_ = translation.shadows.types[source] = HeapType(translation, family, source)
    order = Fields({form.field_for(key): TypeSet({}) for key, _ in shape.fields})
    translation.widen(source, TypeSet({Fields: order}))
    type_.admit(form.own_fields(family))

    def seed(b: Builder, site: Hashable, field: str | None) -> None:
        if translation.representative(site) == type_.merged_site:
            key = field and form.key_of(family, field)
            for one in [key] if key else [] if field else [name for name, _ in shape.fields]:
                seed_field(b, source, one)

    translation.shadows.seeders.append(seed)
    for key in translation.shadows.used_fields.get(source, ()):
        seed_field(b, source, key)
    return True


def seed_field(b: Builder, source: Source, key: str) -> None:
    shadows, type_ = b.translation.shadows, type_of(b, source)
    form = form_of(type_)
    assert isinstance(type_, HeapType) and isinstance(form, FieldForm)
    if (source, key) in shadows.seeded:
        return
    shadows.seeded.add((source, key))
    try:
        with _scratch(b, (source, key)) as scratch:
            value = _any_value(scratch, field_of(scratch, source, key))
            type_.admit({form.field_for(key): as_field(value)})
    except BaseException:
        shadows.seeded.discard((source, key))
        raise
    if key not in shadows.used_fields.setdefault(source, []):
        shadows.used_fields[source].append(key)


def _seed_items(b: Builder, source: Source) -> None:
    shape, types = source.shape, b.translation.shadows.types
    if not (form := ITEM_FORMS.get(shape.cls)):
        b.refuse(
            f"'{source.name}' has a {shape.cls.__name__}, which cannot be compiled", "Use a list."
        )
    count = b.fresh("count")
    settings = [_any_value(b, sig) for sig in settings_of(b, source)]
    container = form.make(b, count, settings)
    if isinstance(container, Struct):
        container.address()  # This puts its family on the heap.
    types[source] = container.value_type()
    try:
        item = [_any_value(b, sig) for sig in items_of(b, source)]
        form.put(b, container, count, item)
    except Unreachable:  # It is empty.
        pass
    except BaseException:
        del types[source]
        raise


def _any_value(b: Builder, sig: Sig) -> Value:
    with b.within(sig):
        return received(b, sig, "item", tuple(b.fresh("slot", type_) for type_ in sig.slots))


def as_field(value: Value) -> Value:
    """Return a value from Python with `Missing` as a struct has it."""
    return _replaced(value, Static(Missing), UNBOUND)


def as_python(field: Value) -> Value:
    return _replaced(field, UNBOUND, Static(Missing))


def _replaced(value: Value, old: Value, new: Value) -> Value:
    found = tuple((when, new if case == old else case) for when, case in cases(value))
    return Union(found) if isinstance(value, Union) else found[0][1]


def field_of(b: Builder, source: Source, key: str) -> Sig:
    guess = dict(source.shape.fields).get(key, MISSING)
    return _linked(b, source, guess, f"the field '{key}' of a {source.shape.cls.__name__}")


def settings_of(b: Builder, source: Source) -> list[Sig]:
    fields = () if source.shape.is_record else source.shape.fields
    return [field_of(b, source, key) for key, _ in fields]


def items_of(b: Builder, source: Source) -> tuple[Sig, ...]:
    shape, place = source.shape, f"a {source.shape.cls.__name__}"
    if not shape.is_record:
        return tuple(_linked(b, source, guess, place) for guess in shape.items)
    values = (_linked(b, source, guess, place) for _, guess in shape.fields)
    return _linked(b, source, shape.items[0], place), either(*values)


def _linked(b: Builder, source: Source, guess: Sig, place: str) -> Sig:
    """Return a guess with its links as references. Raise CompileError if it is of no use."""

    def leaf(sig: Sig) -> Sig:
        if isinstance(sig, Unusable):
            b.refuse(f"in '{source.name}', {place} holds {sig.description}", sig.hint)
        if not isinstance(sig, Link):
            return sig
        type_ = type_of(b, source._replace(number=sig.number))
        return ShadowSig(b.translation.shadows.number(type_))

    return map_leaves(leaf, guess)


def map_leaves(function: Callable[[Sig], Sig], sig: Sig) -> Sig:
    """Replace each `Sig` that is neither a tuple nor a choice."""
    if isinstance(sig, ChoiceSig):
        return either(*(map_leaves(function, option) for option in sig.options))
    if isinstance(sig, TupleSig):
        return replace(sig, items=tuple(map_leaves(function, item) for item in sig.items))
    return function(sig)


def either(*sigs: Sig) -> Sig:
    """Return what matches the values of any of these."""
    nested: Iterator[Sequence[Sig]] = (
        x.options if isinstance(x, ChoiceSig) else (x,) for x in sigs
    )
    options = tuple(dict.fromkeys(option for group in nested for option in group))
    return options[0] if len(options) == 1 else ChoiceSig(options)
