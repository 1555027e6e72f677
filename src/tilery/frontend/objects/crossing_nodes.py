"""Gathers what the program does with each type of object that crosses the boundary."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field

from tilery.abi.crossing import Column, Crossing, Node, kind_of_class
from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.held import HeldSig
from tilery.abi.models.objects import ExportSig, OpaqueSig, ShadowSig
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.models.texts import TextSig
from tilery.abi.models.times import TimeSig
from tilery.abi.signature import Sig, all_parts
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.shadows import Source
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.values import ValueType
from tilery.frontend.objects import given
from tilery.frontend.objects.forms import (
    FieldForm,
    ItemForm,
    Reference,
    class_of,
    form_of,
    sites_of,
)
from tilery.frontend.objects.heap_structs import HeapType
from tilery.frontend.objects.list_storage import ListType

Name = str | int  # A column is a field, or one of the parts of an item.
_Access = tuple[Hashable, str | None]
_NOTHING = ChoiceSig(())


@dataclass(eq=False)
class NodeDraft:
    number: int
    type: Reference
    form: FieldForm | ItemForm
    names: list[Name]  # These are its columns so far.
    sources: list[Source] = field(default_factory=list)
    is_evolved: bool = False  # The program may leave one in an object that a later call is given.
    is_copied: bool = False
    is_dumped: bool = False
    accepted: dict[Name, Sig] = field(default_factory=dict)
    emitted: dict[Name, Sig] = field(default_factory=dict)

    @property
    def has_shadows(self) -> bool:
        return bool(self.sources) or self.is_evolved

    def position(self, name: Name) -> int:
        if name not in self.names:
            self.names.append(name)
        return self.names.index(name)


class Nodes:
    """Make it once the program has been translated. That may raise Restart."""

    def __init__(self, b: Builder) -> None:
        self._b, self._translation, self._shadows = b, b.translation, b.translation.shadows
        self._by_site: dict[Hashable, NodeDraft] = {}
        self._writes = self._shadows.writes
        seeded = -1
        while seeded != (seeded := len(self._shadows.seeded)):
            for site, name in list(self._shadows.reads):  # The site may since have met a source's.
                self._shadows.note_read(b, site, name)
        if self._translation.is_stale:
            raise Restart
        for source, type_ in self._shadows.types.items():
            self.of(type_).sources.append(source)
        self.has_writes = any(map(self.is_written, self.all))

    @property
    def all(self) -> list[NodeDraft]:
        return list(self._by_site.values())

    @property
    def are_settled(self) -> bool:
        """Whether no two have become one, and no other source has turned up."""
        is_complete = sum(len(node.sources) for node in self.all) == len(self._shadows.types)
        return is_complete and all(site == x.type.merged_site for site, x in self._by_site.items())

    def of(self, type_: ValueType) -> NodeDraft:
        assert isinstance(type_, HeapType | ListType)
        if (site := type_.merged_site) not in self._by_site:
            form = form_of(type_)
            names = form.names(type_) if isinstance(form, ItemForm) else ()
            self._by_site[site] = NodeDraft(len(self._by_site), type_, form, list(names))
        return self._by_site[site]

    def _fields_in(self, node: NodeDraft, accesses: Iterable[_Access]) -> list[str | None]:
        """Return the fields of those accesses that reach a node, or the storage of its model."""
        find, sites = self._translation.representative, sites_of(node.type)
        return [name for site, name in accesses if find(site) in sites]

    def is_written(self, node: NodeDraft) -> bool:
        is_mutable = node.has_shadows and class_of(node.type) is not frozenset
        return is_mutable and bool(self._fields_in(node, self._writes))

    def is_refilled(self, node: NodeDraft) -> bool:
        """Return whether a loop may wait for another thread to change a table or a deque."""
        watched = ((site, None) for site in self._translation.watched.containers)
        can_change = class_of(node.type) not in (list, frozenset) and not self.is_written(node)
        is_container = isinstance(node.form, ItemForm) and node.has_shadows
        return is_container and can_change and bool(self._fields_in(node, watched))

    def _expects_small(self, node: NodeDraft) -> bool:
        shadows = self._shadows
        is_walked = any(x in shadows.eager or x.shape.is_large for x in node.sources)
        is_eager = is_walked or node.is_copied or not shadows.may_be_lazy
        return not is_eager and any(x in shadows.small for x in node.sources)

    def has_natives(self, node: NodeDraft) -> bool:
        """Return whether compiled code may make such objects too."""
        find, site = self._translation.representative, node.type.merged_site
        others = sum(find(x) == site for x in self._translation.unified_with)
        return others >= len(node.sources) or site in map(find, self._shadows.made)

    def check_laziness(self) -> None:
        """Raise Restart if a lazy node must be dumped whole, or in the order of a set's table."""
        for node in self.all:
            is_ordered = class_of(node.type) in (set, frozenset) and self.has_natives(node)
            if (node.is_copied or is_ordered) and self._translation.is_lazy_at(node.type.site):
                self._shadows.eager.update(node.sources)
                self._translation.is_stale = True
        if self._translation.is_stale:
            raise Restart

    def copy_whole(self, node: NodeDraft) -> None:
        node.is_copied = True
        self._shadows.note_read(self._b, node.type.site, None)

    def keys(self, node: NodeDraft, fields: Sequence[str | None] = (None,)) -> list[str]:
        """Return Python's names for some of a struct's fields. None stands for all."""
        type_, form = node.type, node.form
        assert isinstance(type_, HeapType) and isinstance(form, FieldForm)
        fixed = form.fixed_keys(self._b, type_)
        if None in fields and fixed:
            return list(fixed)
        names = type_.fields.types if None in fields else dict.fromkeys(filter(None, fields))
        return [key for x in names if (key := form.key_of(type_.family, x)) is not None]

    def written_keys(self, node: NodeDraft) -> list[str]:
        return self.keys(node, self._fields_in(node, self._writes)) if node.has_shadows else []

    def _used_keys(self, node: NodeDraft) -> list[str]:
        seeded = (key for x in node.sources for key in self._shadows.used_fields.get(x, ()))
        read = self.keys(node, self._fields_in(node, self._shadows.reads))
        return list(dict.fromkeys((*read, *seeded)))

    def accept_all(self) -> list[NodeDraft]:
        """Decide what each column accepts, and return the nodes that may have shadows."""
        evolving = list(filter(self.is_written, self.all))
        for node in evolving:
            sigs = self._left_behind(node).values()
            parts = (part for sig in sigs for part in (sig, *all_parts(sig)))
            for number in [x.number for x in parts if isinstance(x, ShadowSig)]:
                if not (target := self.of(self._shadows.references[number])).is_evolved:
                    target.is_evolved = True
                    evolving.append(target)
        inward = [node for node in self.all if node.has_shadows]
        for node in inward:
            for columns in (*self._guesses(node), self._left_behind(node)):
                for name, sig in columns.items():
                    node.position(name)
                    node.accepted[name] = given.either(node.accepted.get(name, _NOTHING), sig)
        return inward

    def _left_behind(self, node: NodeDraft) -> dict[Name, Sig]:
        """Return what a call may leave in the columns that the next one reads."""
        names: Sequence[Name] = node.names if node.is_evolved or self.is_written(node) else ()
        if isinstance(node.form, FieldForm):
            names = self._used_keys(node) if node.is_evolved else self.written_keys(node)
        emitted = (name for name in names if name in node.emitted)
        return {name: given.map_leaves(_as_input, node.emitted[name]) for name in emitted}

    def _guesses(self, node: NodeDraft) -> list[dict[Name, Sig]]:
        b, form = self._b, node.form
        if isinstance(form, ItemForm):
            own = ((*given.settings_of(b, x), *given.items_of(b, x)) for x in node.sources)
            columns = (form.columns(node.type, guess) for guess in own)
            nothing: dict[Name, Sig] = dict.fromkeys(node.names, _NOTHING)
            return [nothing, *(dict(zip(node.names, x, strict=True)) for x in columns)]
        keys = self._used_keys(node)
        if not node.sources:
            return [{key: given.MISSING for key in keys if key not in node.emitted}]
        return [{key: given.field_of(b, x, key) for key in keys} for x in node.sources]

    def plan(self, parameters: Sequence[ValueType | None]) -> Crossing:
        """Return the plan. `parameters` has the type of each slot of the entry that is a shadow."""
        roots = tuple((slot, self.of(x).number) for slot, x in enumerate(parameters) if x)
        numbers = tuple(self.of(type_).number for type_ in self._shadows.references)
        nodes, probes = tuple(map(self._node, self.all)), tuple(self._shadows.probes)
        may_wait = self._translation.watched.refreshes
        return Crossing(nodes, numbers, roots, probes, self._shadows.has_effects, may_wait=may_wait)

    def _node(self, node: NodeDraft) -> Node:
        type_, form, cls = node.type, node.form, class_of(node.type)
        kind = form.kind if isinstance(form, FieldForm) else kind_of_class(cls)
        assert kind
        all_names = None
        if isinstance(form, FieldForm) and isinstance(type_, HeapType) and node.has_shadows:
            sees_all = None in self._fields_in(node, self._shadows.reads) and cls.__dictoffset__
            is_fixed = sees_all or form.fixed_keys(self._b, type_)
            all_names = tuple(self.keys(node)) if is_fixed else None

        written = self.written_keys(node) if isinstance(form, FieldForm) else []

        def columns(of: type) -> tuple[Column, ...]:
            names = (name for name in node.names if type(name) is of)
            sigs = node.accepted, node.emitted
            return tuple(
                Column(str(x), sigs[0].get(x), sigs[1].get(x), x in written) for x in names
            )

        of_list = type_.type_set.slots().values() if isinstance(type_, ListType) else ()
        return Node(
            kind,
            cls,
            tuple(type_.slots().values()),
            fields=columns(str),
            items=columns(int),
            is_written=self.is_written(node),
            is_copied=node.is_copied,
            all_names=all_names,
            is_lazy=self._translation.is_lazy_at(type_.site),
            expects_small=self._expects_small(node),
            is_refilled=self.is_refilled(node),
            list_columns=tuple(of_list),
        )


def _as_input(sig: Sig) -> Sig:
    """Return what matches the value that goes out under a `Sig`, as far as that is known."""
    match sig:
        case ExportSig(number):
            return ShadowSig(number)
        case ArraySig(dtype, order, _, writeable, _, is_memmap):
            return ArraySig(dtype, order, True, writeable, None, is_memmap)
        case ScalarSig() | ConstantSig() | TextSig() | TimeSig() | OpaqueSig() | HeldSig():
            return sig
    return _NOTHING
