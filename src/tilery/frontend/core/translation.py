"""What is learnt about a program as a whole. It outlasts the attempts to translate it."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, NoReturn, TypeVar, cast

from tilery.abi.references import Reference
from tilery.abi.signature import Sig
from tilery.errors import CompileError
from tilery.frontend.core.bindings import Variable
from tilery.frontend.core.shadows import Shadows
from tilery.frontend.core.survey import Survey
from tilery.frontend.core.text_inputs import TextInputs
from tilery.frontend.core.type_sets import NumberType, RecordType, TypeSet
from tilery.frontend.core.values import Value
from tilery.frontend.core.watched import Watched
from tilery.ir.statements import Function
from tilery.location import Location


class VaryingLengthError(CompileError):
    """A tuple's length needs a constant. Failing any way to get one, it is left to run time."""


T = TypeVar("T")
_MAX_NESTING = 8


class Restart(Exception):
    """Something was learnt that changes code that has been emitted."""


@dataclass
class TupleLoops:
    """Which loops over tuples are unrolled because something needs their items as constants."""

    MAX_RETRIES = 4  # After so many, all the loops are unrolled.

    unrolled: set[Hashable] = field(default_factory=set)
    unrolls_all: bool = False
    any_rolled: bool = False

    def may_roll(self, loop: Hashable) -> bool:
        return not (self.unrolls_all or loop in self.unrolled)

    def unroll(self, loop: Hashable) -> None:
        self.unrolled.add(loop)
        self.unrolls_all |= len(self.unrolled) > self.MAX_RETRIES

    def unroll_all(self) -> bool:
        """From now on, unroll every loop. Return whether that is a change."""
        is_change = self.any_rolled and not self.unrolls_all
        self.unrolls_all |= is_change
        return is_change


@dataclass
class RareTypes:
    """Which library calls may return a second type, as NumPy does for some rare input.

    Code after such a call is compiled for both types. The others raise for that input.
    """

    MAX_CALLS = 3  # Each may double the code that uses its result.

    calls: set[Location] = field(default_factory=set)
    is_allowed: bool = True
    has_orders: bool = False  # Some result has a second memory order.

    def admit(self, call: Location) -> bool:
        if self.is_allowed and len(self.calls) < self.MAX_CALLS:
            self.calls.add(call)
        return call in self.calls

    def admit_orders(self) -> bool:
        self.has_orders = self.is_allowed
        return self.is_allowed


@dataclass
class Delegation:
    """Which calls the library itself computes, because their definitions here have refused them."""

    refusals: dict[Hashable, CompileError] = field(default_factory=dict)  # The key is the call.
    latest: tuple[Hashable, CompileError] | None = None  # The library could take this one over.

    def take_over(self, error: CompileError) -> bool:
        """From now on, delegate the call that raised this error. Return whether one did."""
        if not self.latest or self.latest[1].message != error.message:
            return False
        self.refusals[self.latest[0]], self.latest = error, None
        return True


class LapackCalls(Enum):
    """Where `solve` and its like may call LAPACK. Elsewhere, Python makes the call instead."""

    ANYWHERE = "anywhere"
    OUTSIDE_LOOPS = "outside loops"
    NOWHERE = "nowhere"


@dataclass
class Translation:
    debug: bool = False
    has_device: bool = False
    lapack_calls: LapackCalls = LapackCalls.ANYWHERE
    needs_plain_nests: bool = False  # A saved schedule, a GPU or a halo has to model the code.
    uses_threads: bool = False  # Library functions may emit parallel loops.
    sites: dict[tuple[int, Hashable], int] = field(default_factory=dict)
    outer_sites: dict[int, int] = field(default_factory=dict)
    loop_type_sets: dict[int, dict[Variable, TypeSet]] = field(default_factory=dict)
    captures: dict[Reference, Sig] = field(default_factory=dict)
    # Of the elements of lists, and of the arguments and results of recursive functions.
    type_sets: dict[Hashable, TypeSet] = field(default_factory=dict)
    unified_with: dict[Hashable, Hashable] = field(default_factory=dict)
    # The tuples that are made at these places have lengths that are known only at run time.
    open_tuples: set[Location] = field(default_factory=set)
    varying_lengths: set[Location] = field(default_factory=set)  # See `VaryingLengthError`.
    struct_frames: set[int] = field(default_factory=set)  # Their variables are fields.
    tiers: dict[Hashable, int] = field(default_factory=dict)  # See `objects.structs`.
    class_facts: dict[Hashable, Value] = field(default_factory=dict)  # See `objects.members`.
    knows_short_axes: bool = False  # The code relies on which of its arguments' axes have length 1.
    tracks_views: bool = False  # Each view has a token, which tells it from others at run time.
    assumes_sizes: bool = False  # The code may decline calls whose sizes give a rare memory order.
    cold_branches: tuple[tuple[str, int, int], ...] = ()  # See `Options`.
    can_undo: bool = False  # Python makes the call again after a limit.
    has_lasting_effects: bool = False  # It cannot, as the program touches foreign memory.
    may_give_up: bool = False  # It may also find that out later, and have the call undone.
    has_size_versions: bool = False  # The body is translated for large arrays, and for others.
    # A dialect has translated a dead branch, for its types. Once this is False, it may not.
    keeps_dead_branches: bool | None = None
    tuple_loops: TupleLoops = field(default_factory=TupleLoops)
    rare_types: RareTypes = field(default_factory=RareTypes)
    delegation: Delegation = field(default_factory=Delegation)
    texts: TextInputs = field(default_factory=TextInputs)
    watched: Watched = field(default_factory=Watched)
    raise_places: list[Location] = field(default_factory=list)  # See `runtime.exceptions`.
    survey: Survey = field(default_factory=Survey)
    shadows: Shadows = field(default_factory=Shadows)
    warnings: dict[Location, str] = field(default_factory=dict)
    dialect_facts: dict[type, Any] = field(default_factory=dict)  # See `facts`.
    logged: frozenset[Hashable] = frozenset()  # The call at hand only logs these expressions.

    # Of the present attempt.
    function_names: dict[Hashable, str] = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    keys_in_use: set[Hashable] = field(default_factory=set)
    # A type has widened since code was emitted for it. The attempt goes on, only to learn more.
    is_stale: bool = False
    tuple_lengths: dict[Location, set[int]] = field(default_factory=dict)  # Each `+` gave these.
    unjoined: list[tuple[Hashable, TypeSet]] = field(default_factory=list)
    result: Value | None = None  # This is being sent as the result of the whole program.

    def begin_attempt(self) -> None:
        self.survey.culprit = None
        self.function_names, self.functions, self.keys_in_use = {}, [], set()
        self.is_stale, self.unjoined, self.tuple_lengths = False, [], {}
        self.result = None
        self.shadows.begin_attempt()

    def facts(self, cls: type[T]) -> T:
        """Return the one instance of a class, in which a dialect keeps what it has learnt."""
        if cls not in self.dialect_facts:
            self.dialect_facts[cls] = cls()
        return cast(T, self.dialect_facts[cls])

    def site_number(self, outer: int, step: Hashable) -> int:
        number = self.sites.setdefault((outer, step), len(self.sites) + 1)
        self.outer_sites[number] = outer
        return number

    def is_inside(self, site: int, outer: int) -> bool:
        """Return whether a site was numbered within another, at any depth."""
        while (site := self.outer_sites.get(site, 0)) > outer:
            pass
        return site == outer

    def forget_types(self) -> None:
        self.type_sets, self.unified_with, self.loop_type_sets = {}, {}, {}
        self.shadows.forget_types()

    def open_tuples_at(self, place: Location) -> NoReturn:
        self.open_tuples.add(place)
        self.forget_types()
        raise Restart

    def let_length_vary(self, place: Location | None) -> bool:
        """Leave the length of a tuple to run time for good. Return whether that is a change."""
        if place is None or place in self.varying_lengths:
            return False
        self.varying_lengths.add(place)
        self.forget_types()
        return True

    def move_to_tier(self, family: Hashable, tier: int) -> NoReturn:
        """Start again, with a family of structs kept in another way."""
        self.tiers[family] = tier
        # What loops have learnt of their numbers still holds, and saves many passes over them.
        numbers = {
            site: {x: types for x, types in found.items() if self._is_plain_number(x, types)}
            for site, found in self.loop_type_sets.items()
        }
        self.forget_types()
        self.loop_type_sets = numbers
        raise Restart

    def _is_plain_number(self, variable: Variable, types: TypeSet) -> bool:
        are_numbers = all(isinstance(member, NumberType) for member in types.members.values())
        return are_numbers and variable.frame not in self.struct_frames

    def compile_in_globals(self) -> bool:
        """From now on, compile in each short global string. Return whether that is a change."""
        varying, self.texts.varying = self.texts.varying, ()
        self.captures = {x: sig for x, sig in self.captures.items() if x.spelling not in varying}
        return bool(varying)

    def drop_dead_branches(self) -> bool:
        """From now on, translate no dead branch. Return whether that is a change."""
        if not self.keeps_dead_branches:
            return False
        self.keeps_dead_branches = False
        self.forget_types()
        return True

    def forbid_rare_types(self) -> bool:
        """From now on, give no call a second type. Return whether that is a change."""
        if not (self.rare_types.calls or self.rare_types.has_orders):
            return False
        self.rare_types = RareTypes(is_allowed=False)
        self.forget_types()  # They may include the second ones.
        return True

    def has_shadows_at(self, site: Hashable) -> bool:
        """Return whether the lists or structs of a site are known to include shadows."""
        given = (self.representative(getattr(x, "site", x)) for x in self.shadows.types.values())
        return self.representative(site) in given

    def is_lazy_at(self, site: Hashable) -> bool:
        """Return whether the shadows among the lists or structs of a site are loaded on demand."""
        types = (self.shadows.types.get(source) for source in self.shadows.lazy)
        lazy = (self.representative(getattr(x, "site", x)) for x in types if x)
        return self.representative(site) in lazy

    def representative(self, key: Hashable) -> Hashable:
        while key in self.unified_with:
            key = self.unified_with[key]
        return key

    def type_set(self, key: Hashable) -> TypeSet:
        key = self.representative(key)
        self.keys_in_use.add(key)
        return self.type_sets.get(key, TypeSet({}))

    def widen(self, key: Hashable, type_set: TypeSet) -> None:
        self.unjoined.append((key, type_set.general()))
        if len(self.unjoined) > 1:  # A join has unified two keys, and is not yet finished.
            return
        try:
            for site, more in self.unjoined:
                old = self.type_sets.get(key := self.representative(site), TypeSet({}))
                joined = old.join(more)
                if self.representative(key) != key:
                    self.unjoined.append((key, joined))
                elif joined != old:
                    self._check_depth(joined)
                    self.type_sets[key] = joined
                    self.is_stale |= key in self.keys_in_use
        finally:
            self.unjoined = []

    def _check_depth(self, types: TypeSet) -> None:
        """Raise CompileError if tuples keep nesting, since each attempt would take longer."""
        level = [types]
        for _ in range(_MAX_NESTING):
            members = (member for x in level for member in x.members.values())
            level = [item for x in members if isinstance(x, RecordType) for item in x.items]
        if level:
            self.is_stale = False
            hint = "Link them through a class or a list."
            raise CompileError(f"tuples are nested over {_MAX_NESTING} deep", hint=hint)

    def unify(self, key: Hashable, other: Hashable) -> None:
        """Give two keys one type set from now on."""
        key, other = self.representative(key), self.representative(other)
        if key == other:
            return
        self.unified_with[other] = key
        kept, dropped = self.type_set(key), self.type_sets.pop(other, TypeSet({}))
        self.is_stale |= kept != dropped or list(kept.slots()) != list(dropped.slots())
        self.widen(key, dropped)
