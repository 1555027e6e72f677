"""Fits a JSCoP file that an earlier release saved to today's model of the same nest.

The file may give other names to the values that the compiler names. It may take `i >> 1`, `i << 1`
and `i & 3` for data or for a parameter, and may list no reads of a long tuple.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace

import islpy as isl

from tilery.ir.expressions import Binary, Const, Expr, Op
from tilery.ir.statements import Allocate, Bind
from tilery.ir.visit import walk
from tilery.polyhedral.jscop import Jscop
from tilery.polyhedral.scop import Access, Statement
from tilery.polyhedral.verbs import with_ties_in_source_order
from tilery.syntax.schedules import JscopFile, JscopStatement

_PARAM, _IN, _OUT, _SET = isl.dim_type.param, isl.dim_type.in_, isl.dim_type.out, isl.dim_type.set
_MADE_UP = re.compile(r"p_*|t|.*_\d+")  # The compiler gives such names to parameters.
_SUFFIX = re.compile(r"(_\d+)?_*$")  # This tells apart the arrays of one name.
_OLD = "saved_"  # This sets a file's made-up names apart from today's.


def migrated_times(model: Jscop, saved: JscopFile) -> list[tuple[Expr, ...]] | None:
    """Return each statement's time in the file, or None if the file is for another nest."""
    with model.reading("file", saved.file):
        renamed = _renamed(model, saved)
    return _refined_times(model, renamed) or _refined_times(model, saved)


def _renamed(model: Jscop, saved: JscopFile) -> JscopFile:
    """Return the file with today's arrays and parameters in place of those with made-up names.

    Each such parameter gets the value at which the file's bounds and subscripts equal the model's.
    """
    pairs = list(_counterparts(model, saved))
    arrays = {theirs.get_tuple_name(_OUT): ours.get_tuple_name(_OUT) for theirs, ours in pairs}
    binding = model.translator.universe
    for theirs, ours in pairs:
        theirs = _set_apart(theirs, arrays).set_tuple_name(_IN, ours.get_tuple_name(_IN) or "")
        differ = theirs.subtract(ours).union(ours.subtract(theirs)).params()
        binding = _narrowed(binding, differ.complement())
    # Where only a sum of parameters is known, each is the one that has its place.
    old = _parameters(_set_apart(pairs[0][0], arrays)) if pairs else []
    for theirs_name, name in zip(old, model.parameters.values(), strict=False):
        if theirs_name.startswith(_OLD):
            same = f"[{theirs_name}, {name}] -> {{ : {theirs_name} = {name} }}"
            binding = _narrowed(binding, isl.Set(same, model.translator.context))

    def today(relation: isl.Map) -> isl.Map:
        return _without_old(_set_apart(relation, arrays).intersect_params(binding)).coalesce()

    def statement(given: JscopStatement) -> JscopStatement:
        with model.reading("schedule", given.schedule):
            schedule = isl.Map(given.schedule, model.translator.context)
        return JscopStatement(
            str(today(isl.Map.from_domain(model.given_domain(given))).domain()),
            str(today(schedule)),
            tuple((kind, str(today(to))) for kind, to in model.given_touches(given)),
        )

    return replace(saved, statements=tuple(map(statement, saved.statements)))


def _counterparts(model: Jscop, saved: JscopFile) -> Iterator[tuple[isl.Map, isl.Map]]:
    """Yield each domain and access of the file with the model's in its place, if they are alike."""
    for given, stmt in zip(saved.statements, model.scop.statements, strict=False):
        domains = map(isl.Map.from_domain, (model.given_domain(given), model.domain(stmt)))
        pairs = [tuple(domains)]
        touches = zip(model.given_touches(given), model.touches(stmt), strict=False)
        pairs += [(theirs, ours) for (kind, theirs), (other, ours) in touches if kind == other]
        yield from ((theirs, ours) for theirs, ours in pairs if _shape(theirs) == _shape(ours))


def _shape(relation: isl.Map) -> tuple[int, int, str]:
    stem = _SUFFIX.sub("", relation.get_tuple_name(_OUT) or "", count=1)
    return relation.dim(_IN), relation.dim(_OUT), stem


def _parameters(relation: isl.Map | isl.Set) -> list[str]:
    return [relation.get_dim_name(_PARAM, n) or "" for n in range(relation.dim(_PARAM))]


def _set_apart(relation: isl.Map, arrays: dict[str, str]) -> isl.Map:
    """Return the relation with its array renamed, and its made-up parameters marked as old."""
    for n, name in enumerate(_parameters(relation)):
        if _MADE_UP.fullmatch(name):
            relation = relation.set_dim_name(_PARAM, n, _OLD + name)
    array = arrays.get(relation.get_tuple_name(_OUT))
    return relation.set_tuple_name(_OUT, array) if array else relation


def _without_old(relation: isl.Map) -> isl.Map:
    for n, name in reversed(list(enumerate(_parameters(relation)))):
        if name.startswith(_OLD) and _MADE_UP.fullmatch(name.removeprefix(_OLD)):
            relation = relation.project_out(_PARAM, n, 1)
    return relation


def _narrowed(binding: isl.Set, condition: isl.Set) -> isl.Set:
    """Return the binding with the condition, unless that would rule out some of today's sizes."""
    both = binding.intersect(condition).coalesce()
    sizes = _without_old(isl.Map.from_range(isl.Set.from_params(both))).params()
    return both if sizes.complement().is_empty() else binding


def _refined_times(model: Jscop, saved: JscopFile) -> list[tuple[Expr, ...]] | None:
    """Return each statement's time, if the file holds this model or a coarser one.

    One of its statements may stand for several, which keep their order.
    """
    ours, groups = list(model.scop.statements), []
    for left, given in zip(range(len(saved.statements))[::-1], saved.statements, strict=True):
        group: list[Statement] = []
        while len(ours) > left and _refines(model, ours[0], given):
            if group and not _may_shift(*ours[0].conditions):
                break
            group.append(ours.pop(0))
        touched = {_role(*touch) for stmt in group for touch in model.touches(stmt)}
        if not group or not touched.issuperset(_role(*x) for x in model.given_touches(given)):
            return None
        groups.append((given, group))
    if ours:
        return None
    depths = [model.given_domain(given).dim(_SET) for given, _ in groups]
    times = [
        model.time(given.schedule, stmt, depth)
        for (given, group), depth in zip(groups, depths, strict=True)
        for stmt in group
    ]
    if depths == [len(stmt.loops) for stmt in model.scop.statements]:
        return times
    return with_ties_in_source_order(times, model.scop)


def _refines(model: Jscop, stmt: Statement, given: JscopStatement) -> bool:
    """Return whether the statement does no more than the file's, and less only by a shift."""
    domain, accesses = model.given_domain(given), stmt.accesses
    depth, name = domain.dim(_SET), domain.get_tuple_name()
    subscripts = (index for access in accesses for index in access.subscripts)
    shifts = _may_shift(*stmt.conditions, *subscripts)
    if not name or depth > len(stmt.loops) or (depth < len(stmt.loops) and not shifts):
        return False

    def fits(ours: isl.Map, theirs: isl.Map) -> bool:
        ours = ours.project_out(_IN, depth, len(stmt.loops) - depth).set_tuple_name(_IN, name)
        if not shifts:
            return ours.is_equal(theirs)
        for n, parameter in reversed(list(enumerate(_parameters(theirs)))):
            if parameter not in model.parameters.values():
                theirs = theirs.project_out(_PARAM, n, 1)
        return ours.is_subset(theirs)

    theirs = model.given_touches(given)
    tables = {("read", model.arrays[x.storage]) for x in accesses if _is_tuple(model, x)}
    return fits(*map(isl.Map.from_domain, (model.domain(stmt), domain))) and all(
        _role(kind, relation) in tables
        or any(kind == other and fits(relation, known) for other, known in theirs)
        for kind, relation in model.touches(stmt)
    )


def _is_tuple(model: Jscop, access: Access) -> bool:
    """Return whether the buffer is a table of the compiler's own, and not an array."""
    match model.scop.around.declarations.get(access.buffer):
        case Bind(owner=Const(), shape=(Const(),)) | Allocate(shape=(Const(),), dtype=None):
            return True
    return False


def _may_shift(*exprs: Expr) -> bool:
    """Return whether the expressions multiply or divide by a power of two."""
    return any(
        isinstance(node, Binary)
        and node.op in (Op.MUL, Op.FLOORDIV, Op.MOD)
        and isinstance(node.b, Const)
        and int(node.b.value).bit_count() == 1
        for node in walk(*exprs)
    )


def _role(kind: str, relation: isl.Map) -> tuple[str, str | None]:
    """Return the kind of an access, and the name of its array."""
    return kind, relation.get_tuple_name(_OUT)
