"""Run a loop that updates elements of tables at places that the data decides.

One grid runs the iterations, but only records each update. The records are then sorted by place,
stably, and one invocation applies those of each place in Python's order.

    for i in range(n):              grid: places[i], terms[i] = idx[i], x[i]
        out[idx[i]] += x[i]   ->    sort the records by their places
                                    grid: if record r is the first of its place:
                                              out[places[r]] += each term of that place, in turn

Additions of integers are atomic instead. Plain stores need no sort either: the records of a place
compete by an atomic maximum of their numbers, and the last one is stored.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import reduce

from tilery.analysis.effects import effects
from tilery.ir.build import (
    FALSE,
    TRUE,
    add,
    all_of,
    and_,
    cast,
    ceildiv,
    const,
    eq,
    floordiv,
    le,
    lt,
    max_,
    min_,
    mod,
    mul,
    ne,
    not_,
    or_,
    select,
    sub,
)
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, Select
from tilery.ir.grids import GROUP, LOCAL, AtomicAdd, AtomicMax
from tilery.ir.statements import Stmt
from tilery.ir.types import INDEX, UINT8, UINT32
from tilery.ir.visit import walk
from tilery.remarks import Topic
from tilery.schedule.applier import transform
from tilery.schedule.directives import Directive, Schedule, directive
from tilery.schedule.gpu.atomics import add_atomically
from tilery.schedule.gpu.grid_mapping import bits_for
from tilery.schedule.gpu.merge_sort import Rows, climb, merge_sort
from tilery.schedule.gpu.monoids import as_fold
from tilery.schedule.gpu.recurrences import Recurrence, Site, is_pure, replaced
from tilery.schedule.gpu.remark_text import array_names
from tilery.schedule.gpu.shader_support import limits_of, policy_of
from tilery.schedule.gpu.sweeps import Sweep, whole_sweep
from tilery.schedule.gpu.writer import Writer, at, of_types
from tilery.schedule.nest import Nest
from tilery.targets.gpu import GpuPolicy

_NOWHERE = Const(-1)
_MAX_SITES = 32
_SHORT_RUN = 16


@dataclass(frozen=True)
class _Update:
    """What one site does to its element, if it is active."""

    site: Site
    is_active: Expr
    value: Expr  # It is in terms of the site's cell.
    terms: Sequence[Expr]

    @property
    def overwrites(self) -> bool:
        return self.site.cell not in effects(self.value).reads


@dataclass(frozen=True)
class _Plan:
    sweep: Sweep
    recurrence: Recurrence
    atomics: Sequence[tuple[Load, Expr]]  # Each is an element, and what is added to it.
    tables: dict[Buffer, list[_Update]]


@directive
class Scatter(Directive):
    """Records the updates of up to `batch` iterations at a time, and then applies them."""

    batch: int
    plan: _Plan = field(repr=False)


def scatter_by_data(nest: Nest, policy: GpuPolicy) -> Schedule | None:
    """Propose a scatter if the data or a division decides where the nest stores."""
    found, is_static = effects(nest.loop), nest.context.around.is_static
    counters = [loop.var for loop in nest.scop.loops]
    indices = [x for y in found.outer(found.writes) for place in found.writes[y] for x in place]
    divides = any(isinstance(x, Binary) and x.op in (Op.MOD, Op.FLOORDIV) for x in walk(*indices))
    is_regular = all(is_static(index, counters) for index in indices)
    if is_regular and not (divides and nest.scop.depth == 1):
        return None
    sweep = whole_sweep(nest, for_tables=True)
    if not sweep or sweep.cells:
        return None
    return add_atomically(nest, policy) or _propose(sweep, policy)


def _propose(sweep: Sweep, policy: GpuPolicy) -> Schedule | None:
    recurrence = sweep.recurrence(sweep.carried, gathers_stores=True)
    if not recurrence.is_complete or recurrence.state_checks or recurrence.sites[_MAX_SITES:]:
        return None
    tables: dict[Buffer, list[_Update]] = {}
    for site in recurrence.sites:
        update, others = recurrence.update(site.cell), {x.cell for x in recurrence.sites}
        if not is_pure(update) or not all(map(recurrence.is_free, site.element.indices)):
            return None
        if others & effects(update).reads.keys() - {site.cell}:
            return None
        is_active, value = _when_changed(recurrence, update, Load(site.cell))
        if is_active != FALSE:
            is_active = all_of([is_active, recurrence.exists(site.element)])
            found = _Update(site, is_active, value, recurrence.terms(value))
            tables.setdefault(site.element.buffer, []).append(found)
    atomics: list[tuple[Load, Expr]] = []
    for table, updates in list(tables.items()):
        folds = [as_fold(recurrence, update.site.cell) for update in updates]
        terms = [fold.term for fold in folds if fold and fold.op is Op.ADD]
        if table.type.is_integer and table.type.bits >= 32 and len(terms) == len(folds):
            atomics += zip((x.site.element for x in tables.pop(table)), terms, strict=True)
    batch = max(policy.scatter_records // max(len(recurrence.sites), 1), 1)
    return (Scatter(batch, _Plan(sweep, recurrence, atomics, tables)),)


def _when_changed(recurrence: Recurrence, update: Expr, old: Load) -> tuple[Expr, Expr]:
    """Return a condition without which an update keeps the old value, and the update given that."""
    if not isinstance(update, Select) or not recurrence.is_free(update.condition):
        return FALSE if update == old else TRUE, update
    (p, a), (q, b) = (_when_changed(recurrence, x, old) for x in (update.then, update.otherwise))
    value = b if p == FALSE else a if q == FALSE else Select(update.condition, a, b)
    return select(update.condition, p, q), value


@transform.register
def scatter(directive: Scatter, nest: Nest, rest: Schedule) -> Stmt:
    plan, code = directive.plan, Writer(nest.context.names, nest.loop.loc)
    length = code.let("length", plan.sweep.length)
    with code.loop("batch", ceildiv(length, directive.batch)) as batch:
        first = code.let("first", mul(batch, directive.batch))
        count = code.let("count", min_(sub(length, first), directive.batch))
        tables = [_Records(code, nest, *table, count) for table in plan.tables.items()]
        with _each(code, nest, count) as number:
            updates = [x for table in plan.tables.values() for x in table]
            used = [y for x in updates for y in (x.is_active, x.value, x.site.element)]
            used += (part for atomic in plan.atomics for part in atomic)
            code.emit(*plan.sweep.counters(add(first, number)), *plan.recurrence.gather(*used))
            for element, term in plan.atomics:
                with code.when(and_(ne(term, 0), plan.recurrence.exists(element))):
                    code.emit(AtomicAdd(element.buffer, element.indices, term))
            for records in tables:
                records.write(number)
        for records in tables:
            records.apply()
    names = array_names(*plan.sweep.carried)
    nest.remark(Topic.DEVICE, "an invocation for each iteration, which records its updates")
    nest.remark(Topic.SCATTER, f"the updates of each element of {names} keep their order")
    return code.finish()


@contextmanager
def _each(code: Writer, nest: Nest, count: Expr) -> Iterator[Expr]:
    """Emit a grid with an invocation for each number below the count."""
    size = limits_of(nest).workgroup_size
    with code.grid(ceildiv(count, size), size):
        number = code.let("number", add(mul(GROUP[0], size), LOCAL))
        with code.when(lt(number, count)):
            yield number


class _Records:
    """The updates of one table in one batch. Each has a place, and terms in the columns."""

    def __init__(
        self, code: Writer, nest: Nest, table: Buffer, updates: list[_Update], iterations: Expr
    ) -> None:
        self._code, self._nest, self._table, self._updates = code, nest, table, updates
        self._shape = nest.context.around.declarations[table].shape
        self._count = code.let("records", mul(iterations, len(updates)))
        self._places = code.array("places", INDEX, self._count)
        self._claims: Buffer | None = None
        if all(update.overwrites for update in updates):
            self._claims = code.array("claims", UINT32, reduce(mul, self._shape))
            self._terms: list[Sequence[Expr]] = [[update.value] for update in updates]
        else:
            self._terms = [update.terms for update in updates]
        types = reduce(Counter.__or__, (Counter(x.type for x in y) for y in self._terms))
        self._columns = [code.array("terms", x, self._count) for x in types.elements()]
        self._element, self._record = Load(Buffer(table.name, table.type)), code.names.fresh("r")
        steps = [self._step(*pair) for pair in zip(updates, self._terms, strict=True)]
        self._steps = list(dict.fromkeys(steps))
        self._kinds = [const(self._steps.index(step), UINT8) for step in steps]
        # A record says which step it takes, unless there is just one.
        self._kind = [code.array("kinds", UINT8, self._count)] if self._steps[1:] else []

    def _step(self, update: _Update, terms: Sequence[Expr]) -> Expr:
        """Return an update in terms of a record."""
        columns = at(of_types(self._columns, terms), self._record)
        values: dict[Expr, Expr] = dict(zip(terms, columns, strict=True))
        return replaced(update.value, {**values, Load(update.site.cell): self._element})

    def write(self, iteration: Expr) -> None:
        code = self._code
        for n, (update, terms) in enumerate(zip(self._updates, self._terms, strict=True)):
            record, indices = (
                add(mul(iteration, len(self._updates)), n),
                update.site.element.indices,
            )
            flat = indices[0]
            for index, extent in zip(indices[1:], self._shape[1:], strict=True):
                flat = add(mul(flat, extent), index)
            place = code.let("place", select(update.is_active, flat, _NOWHERE))
            code.assign(Load(self._places, (record,)), place)
            code.assign_all(at(of_types(self._columns, terms), record), terms)
            code.assign_all(at(self._kind, record), [self._kinds[n]] * len(self._kind))
            if self._claims:
                with code.when(le(0, place)):
                    code.assign(Load(self._claims, (place,)), const(0, UINT32))

    def apply(self) -> None:
        if self._claims:
            self._store_last(self._claims)
        else:
            self._fold_in_order()

    def _store_last(self, claims: Buffer) -> None:
        code = self._code
        with self._each_record() as (record, place):
            code.emit(AtomicMax(claims, (place,), cast(record, UINT32)))
        with self._each_record() as (record, place):
            is_last = eq(Load(claims, (place,)), cast(record, UINT32))
            with code.when(is_last):
                code.assign(self._element_at(place), Load(self._columns[0], (record,)))

    def _fold_in_order(self) -> None:
        code, columns = self._code, [self._places, *self._columns, *self._kind]
        types = [column.type for column in columns]
        rows = Rows(Const(1), self._count, types, 1, lambda _, place: at(columns, place))
        merge_sort(code, rows, limits_of(self._nest), policy_of(self._nest))
        with self._each_record() as (record, place):

            def has_place(other: Expr) -> Expr:
                return eq(Load(self._places, (other,)), place)

            with code.when(or_(eq(record, 0), not_(has_place(max_(sub(record, 1), 0))))):
                # Most runs are short, so a search of all the records waits for a first probe.
                end, last = code.cell("last", record), sub(self._count, 1)
                is_long = has_place(min_(add(record, _SHORT_RUN), last))
                bits = bits_for(select(is_long, self._count, _SHORT_RUN))
                climb(code, end, last, bits, has_place)
                value = code.cell("value", element := self._element_at(place))
                with code.loop("r", add(end, 1), record) as r:
                    new = self._steps[0]
                    for n, step in enumerate(self._steps[1:], 1):
                        new = select(eq(Load(self._kind[0], (r,)), n), step, new)
                    code.assign(value, replaced(new, {self._record: r, self._element: value}))
                code.assign(element, value)

    @contextmanager
    def _each_record(self) -> Iterator[tuple[Expr, Expr]]:
        with _each(self._code, self._nest, self._count) as record:
            place = self._code.let("place", Load(self._places, (record,)))
            with self._code.when(le(0, place)):
                yield record, place

    def _element_at(self, place: Expr) -> Load:
        indices: list[Expr] = []
        for extent in reversed(self._shape[1:]):
            indices.insert(0, self._code.let("index", mod(place, extent)))
            place = self._code.let("place", floordiv(place, extent))
        return Load(self._table, (place, *indices))
