"""What a program does with the objects that cross the boundary. See `objects.given`."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

from tilery.abi.models.objects import ObjectSig, Shape
from tilery.abi.outer_variables import variable_at
from tilery.abi.references import Reference
from tilery.abi.signature import Sig
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.values import Value, ValueType
from tilery.ir.expressions import Expr

Reader = Callable[[Any], Value]  # It takes a builder.


class Source(NamedTuple):
    """One shape of the guess at an argument or a capture."""

    name: str
    sig: ObjectSig
    number: int = 0

    @property
    def shape(self) -> Shape:
        return self.sig.shapes[self.number]


class Use(IntEnum):
    """How much of a container the program may touch."""

    PROBE = 0
    PROBE_IN_LOOP = 1
    WALK = 2


@dataclass
class Shadows:
    # These sources have some object in common, and so must get one type.
    overlaps: dict[Source, list[Source]] = field(default_factory=dict)
    roots: dict[Source, None] = field(default_factory=dict)
    used_fields: dict[Source, list[str]] = field(default_factory=dict)
    # These fields of classes are assigned, and these paths are captured as if they were not.
    assigned: set[tuple[type | None, str | None]] = field(default_factory=set)
    unassigned: dict[Reference, type] = field(default_factory=dict)
    # For each outer variable that is assigned, this has its capture and a function that reads it.
    variables: dict[Hashable, tuple[Reference, Reader]] = field(default_factory=dict)
    may_be_lazy: bool = True  # See `objects.on_demand`.
    has_effects: bool = False  # The program prints or draws, so that a call is costly to repeat.
    lazy: set[Source] = field(default_factory=set)
    eager: set[Source] = field(default_factory=set)
    small: set[Source] = field(default_factory=set)  # These would be lazy if they were large.

    # These last until the types are forgotten.
    types: dict[Source, ValueType] = field(default_factory=dict)
    seeded: set[tuple[Source, str]] = field(default_factory=set)
    # Each takes a builder, a site, and a field that is about to be used there, or None for all.
    seeders: list[Callable[[Any, Hashable, str | None], None]] = field(default_factory=list)

    # Of the present attempt. Each access has a site, and a field or None for the whole.
    reads: dict[tuple[Hashable, str | None], None] = field(default_factory=dict)
    writes: dict[tuple[Hashable, str | None], None] = field(default_factory=dict)
    references: list[ValueType] = field(default_factory=list)  # A `Sig` has the position of one.
    sent: list[tuple[ValueType, bool]] = field(default_factory=list)  # True is for a result.
    raised: list[ValueType] = field(default_factory=list)  # These go out in an exception.
    parameters: dict[tuple[Draft, Expr], ValueType] = field(default_factory=dict)
    flattened: list[Value] = field(default_factory=list)  # These structs went out as their fields.
    is_dumping: bool = False
    is_crossing: bool = False  # The code at hand is the crossing function's.
    uses: dict[Hashable, Use] = field(default_factory=dict)
    widest_use: Use = Use.WALK
    unguarded: set[Hashable] = field(default_factory=set)  # A use of these has loaded nothing.
    made: set[Hashable] = field(default_factory=set)  # The program makes structs at these sites.
    probes: list[Sig] = field(default_factory=list)

    def begin_attempt(self) -> None:
        self.uses, self.unguarded, self.probes, self.is_crossing = {}, set(), [], False
        self.made, self.raised, self.widest_use = set(), [], Use.WALK
        self.reads, self.writes, self.parameters = {}, {}, {}
        self.references, self.sent, self.flattened, self.is_dumping = [], [], [], False

    def forget_types(self) -> None:
        self.types, self.seeded, self.seeders = {}, set(), []

    def note_read(self, b: Any, site: Hashable, name: str | None) -> None:
        self.reads[site, name] = None
        for seed in self.seeders:
            seed(b, site, name)

    def note_write(self, site: Hashable, name: str | None = None) -> None:
        if not self.is_crossing:  # Filling a shadow does not count.
            self.writes[site, name] = None

    @contextmanager
    def filling(self) -> Iterator[None]:
        """Surround changes to a shadow that its original is not to get."""
        outer, self.is_crossing = self.is_crossing, True
        try:
            yield
        finally:
            self.is_crossing = outer

    @contextmanager
    def raising(self) -> Iterator[None]:
        """Surround the sending of an exception that ends the call, and so needs no copies."""
        count = len(self.sent)
        yield
        self.raised += (type_ for type_, _ in self.sent[count:])
        del self.sent[count:]

    @contextmanager
    def using_at_most(self, use: Use) -> Iterator[None]:
        """Surround a loop that is known to touch no more than this of its containers."""
        outer, self.widest_use = self.widest_use, use
        try:
            yield
        finally:
            self.widest_use = outer

    def reader_of(self, reference: Reference) -> Reader | None:
        """Return what reads a reference, if it ends in a variable that the program assigns."""
        variable = variable_at(reference) if self.variables else None
        found = self.variables.get(variable.identity) if variable else None
        return found[1] if found else None

    def number(self, type_: ValueType) -> int:
        if type_ not in self.references:
            self.references.append(type_)
        return self.references.index(type_)
