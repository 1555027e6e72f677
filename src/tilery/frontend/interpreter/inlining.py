"""Decides which calls are inlined.

Inlining gives the optimiser the caller's constants, views and loops, so it is the default. A helper
is compiled once and called only where its copies together would pass a budget. Its size is measured
when it is first inlined, and its call sites are counted as they are met. So the first attempt at a
program may inline a helper that turns out to be called, and another attempt then follows.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, IntEnum
from typing import TypeGuard

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.drafts import Compound, Draft
from tilery.frontend.core.operations import NEVER
from tilery.frontend.core.texts import is_constant_text
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.heap_structs import InBlock
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.structs import Struct
from tilery.ir.expressions import Const
from tilery.ir.statements import Call, For, Stmt, While

# Sizes are in statements of the unoptimised IR, which has about one for each operation.
ALWAYS_INLINED = 24
BUDGET = 100  # This is for all the copies of a helper together.
ARRAY_BUDGET = 600  # The nests of a helper that takes arrays may fuse with its caller's.
LOOP_BUDGET = 2500  # A loop is vectorised and scheduled only if it holds no call.
# Once a function has this many operations, it inlines only small helpers outside its loops.
FULL_FUNCTION = 3000
_FORCED_BUDGET = 400  # This is for the copies that keep a struct's fields in variables.
_LOOP_SIZE = _CALL_SIZE = 10

_SMALL_ARRAY = 16  # Up to so many elements, a library operation is an ordinary helper.
_SMALL_INT = 1 << 15  # No product of four of these passes 64 bits.
# A program's helpers are specialised for so many sets of larger ints, and then share a function.
MAX_LARGE_INT_SETS = 256
# After so many nested calls that their constants keep apart, calls share functions all the same.
MAX_UNSHARED_CALLS = 128


class Inlining(Enum):
    """Which calls are inlined, of those that do not recur."""

    ALL = "all"
    WHERE_IT_PAYS = "where it pays"
    WHERE_NEEDED = "where needed"


class Sharing(IntEnum):
    """Which calls with the same types of argument may share a function, from most to fewest."""

    ALL = 1  # A constant on which the calls differ becomes a parameter.
    EQUAL_CONSTANTS = 2
    NONE = 3


@dataclass(eq=False)
class CallGroup:
    """The calls of a helper that may share one function, and that have one budget."""

    key: Hashable
    in_loop: bool
    max_copies: int | None  # If it is given, it stands in for the budget.
    inputs: TypeSet  # It joins the arguments of all the calls.
    sites: dict[Hashable, int] = field(default_factory=dict)  # Unrolling copies a site.
    size: int = 0
    has_calls: bool = False
    in_full_function: bool = False

    @property
    def is_called(self) -> bool:
        """Whether the helper is compiled once and called, given what is known so far."""
        copies = sum(self.sites.values())
        if self.in_full_function and not 0 < self.size <= ALWAYS_INLINED:
            return True
        if self.max_copies is not None:
            return copies > self.max_copies
        return copies > 1 and self.size > ALWAYS_INLINED and copies * self.size > self._budget

    @property
    def _budget(self) -> int:
        if self.has_calls:
            return BUDGET
        if self.in_loop:
            return LOOP_BUDGET
        return ARRAY_BUDGET if self.inputs.declares_buffers else BUDGET

    def measure(
        self, code: Iterable[Stmt | Draft | Compound], names: int, *, has_calls: bool
    ) -> None:
        """Record an inlined copy: its code, how many names it took, and whether it has calls."""
        self.has_calls |= has_calls
        size, pending = 0, list(code)
        while pending:
            item = pending.pop()
            if isinstance(item, Draft):
                pending += item.items
            elif isinstance(item, Compound):
                pending += item.bodies.values()
                size += _LOOP_SIZE if isinstance(item.head, For | While) else 1
            else:
                size += _CALL_SIZE if isinstance(item, Call) else 1
        self.size = max(self.size, size, names)


class Inliner:
    """What is known of a program's calls. It outlasts the attempts to translate the program."""

    def __init__(self, inlining: Inlining) -> None:
        self._prefers_calls = inlining is Inlining.WHERE_NEEDED
        self._least = Sharing.NONE if inlining is Inlining.ALL else Sharing.ALL
        self._sharing: dict[Hashable, Sharing] = {}
        self._groups: dict[Hashable, CallGroup] = {}
        self._large_int_sets: set[Hashable] = set()
        self._unshared_calls = 0
        self.folds_constants = True

    def forget_calls(self) -> None:
        self._groups.clear()

    def may_call(self, helper: Hashable) -> bool:
        return self._sharing_of(helper) is not Sharing.NONE

    def group(
        self, b: Builder, helper: Hashable, inputs: Value, *, in_loop: bool, max_copies: int | None
    ) -> CallGroup:
        """Count the call at hand, and return its group. An operation gives `max_copies`.

        Raise Restart if the constants of a tree of calls keep too many of them apart.
        """
        sharing, parts = self._sharing_of(helper), list(leaves(inputs))
        if self._prefers_calls or max_copies == NEVER:
            max_copies = 0
        elif all(map(_is_small, parts)):
            max_copies = None
        elif in_loop:  # There a single copy may share its scratch arrays among the iterations.
            max_copies = 1 if max_copies == 0 else None
        assumed = tuple(_compiled_in(b, part, sharing) for part in parts)
        key = helper, assumed, self._kept_large_ints(helper, parts)
        types = TypeSet.of(inputs).restrict(lambda expr: isinstance(expr, Const))
        first = CallGroup(key, in_loop, max_copies, types)
        group = self._groups.setdefault((key, in_loop, max_copies), first)
        self._unshared_calls += sharing is not Sharing.ALL and len(b.inlining) > 2
        if self._unshared_calls > MAX_UNSHARED_CALLS and self.folds_constants:
            self.folds_constants = False
            self._sharing.clear()
            raise Restart
        group.inputs = group.inputs.join(types)
        group.in_full_function |= not in_loop and b.mark() > FULL_FUNCTION
        site = b.inlining[-1], b.loc.line, b.loc.column, b.loc.end_column
        group.sites[site] = max(group.sites.get(site, 0), b.copies)
        return group

    def share_less(self, helper: Hashable) -> None:
        """Move a helper down by one degree of sharing."""
        self._sharing[helper] = Sharing(self._sharing_of(helper) + 1)

    def are_too_many(self, helper: Hashable, sizes: Sequence[int]) -> bool:
        """Return whether the copies of a helper that was to be called cost too much."""
        return helper in self._sharing and sum(sizes[1:]) > _FORCED_BUDGET

    def keep_all_constants(self) -> bool:
        """From now on, turn no constant into a parameter. Return whether that is a change."""
        before, self._least = self._least, max(self._least, Sharing.EQUAL_CONSTANTS)
        return self._least is not before

    def _kept_large_ints(self, helper: Hashable, parts: Iterable[Value]) -> Hashable:
        """Return the large constants that stay so, since arithmetic on them is then unbounded."""
        large = tuple((n, part.exprs) for n, part in enumerate(parts) if _is_large_int(part))
        if not self.folds_constants:
            return ()
        if large and len(self._large_int_sets) < MAX_LARGE_INT_SETS:
            self._large_int_sets.add((helper, large))
        return large if (helper, large) in self._large_int_sets else ()

    def _sharing_of(self, helper: Hashable) -> Sharing:
        return max(self._sharing.get(helper, Sharing.ALL), self._least)


def leaves(value: Value) -> Iterator[Value]:
    """Yield the value, or the items of a record, however deeply they are nested."""
    if value.contents is not None:
        for item in value.contents:
            yield from leaves(item)
    else:
        yield value


def _is_small(value: Value) -> bool:
    if not isinstance(value, Array):
        return True
    return isinstance(value.size, Const) and value.size.value <= _SMALL_ARRAY


def _is_large_int(value: Value) -> TypeGuard[Scalar]:
    if not isinstance(value, Scalar) or not value.is_integral or value.constant is None:
        return False
    return abs(int(value.constant)) >= _SMALL_INT


def _compiled_in(b: Builder, value: Value, sharing: Sharing) -> Hashable:
    """Return what a function assumes of an argument, besides its type."""
    keeps_all = sharing is Sharing.EQUAL_CONSTANTS
    if isinstance(value, Array):
        known = (n.value if isinstance(n, Const) else None for n in value.shape)
        extents = tuple(n if keeps_all or n == 1 else None for n in known)
        is_dense = tuple(stride == Const(value.dtype.itemsize) for stride in value.strides)
        return extents, is_dense, tuple(map(b.is_short.get, value.shape))
    if isinstance(value, List):
        # The lists of one group come to share their items' types, so those must agree already.
        items = value.type_set
        if items.declares_buffers or not items.members:
            return value.reference.site
        return frozenset(items.members), frozenset(items.slots())
    if isinstance(value, Struct):
        storage = value.storage
        return storage.reference.merged_site if isinstance(storage, InBlock) else storage
    if isinstance(value, Scalar) and value.constant is not None:
        return value.exprs if keeps_all or value.dtype.kind == "b" else None
    return value if keeps_all and is_constant_text(value) else None
