"""Converts between a nest's model and JSCoP, in which, as in Polly, every loop counts from 0."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar

import islpy as isl

from tilery.ir.build import sub
from tilery.ir.expressions import Binary, Const, Expr, Op, Var
from tilery.ir.printer import show
from tilery.ir.statements import Allocate, Bind
from tilery.ir.visit import substitute, walk
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.scop import Access, Statement, loops_of
from tilery.polyhedral.verbs import TimeBuilder
from tilery.syntax.schedules import FORMAT_VERSION, JscopFile, JscopStatement

_PARAM, _IN, _OUT, _SET = isl.dim_type.param, isl.dim_type.in_, isl.dim_type.out, isl.dim_type.set
_RESERVED = re.compile(  # These are isl's keywords, and the names of counters.
    r"(and|or|not|implies|exists|mod|min|max|rat|true|false|floord?|ceild?|inf(ty|inity)?|nan"
    r"|[io]\d+)",
    re.IGNORECASE,
)
_MAX_DIMENSIONS = 24
_Relation = TypeVar("_Relation", isl.Map, isl.Set)


class MalformedError(Exception):
    """A set or a map in a file does not say what it should."""


class Jscop:
    def __init__(self, dependences: Dependences) -> None:
        self._dependences, self._scop = dependences, dependences.scop
        self._isl = self._scop.around.translator
        self._parameters: dict[Expr, str] = {}
        self._arrays: dict[object, str] = {}
        context = dependences.context
        known = (context.get_dim_name(_PARAM, n) or "" for n in range(context.dim(_PARAM)))
        for atom in (*self._scop.parameters, *map(self._isl.atom, known)):
            _name(self._parameters, atom, atom.name if isinstance(atom, Var) else "p")
        self._accesses = {a.storage: a for stmt in self._scop.statements for a in stmt.accesses}
        for storage, access in self._accesses.items():
            _name(self._arrays, storage, f"MemRef_{access.buffer.name}")

    def document(self, kernel: str, times: Sequence[Sequence[Expr]]) -> dict[str, Any]:
        """Return the nest as a JSON object, with these times as its schedule."""
        length, statements = max(map(len, times)), []
        for stmt, time in zip(self._scop.statements, times, strict=True):
            schedule = self._isl.relation(stmt.name, stmt.counters, time)
            for n in range(len(time), length):
                schedule = schedule.add_dims(_OUT, 1).fix_val(
                    _OUT, n, isl.Val.zero(self._isl.context)
                )
            accesses = [{"kind": kind, "relation": str(to)} for kind, to in self._touches(stmt)]
            domain, schedule = str(self._domain(stmt)), self._from_zero(stmt, schedule)
            statements.append(
                {
                    "name": stmt.name,
                    "domain": domain,
                    "schedule": str(schedule),
                    "accesses": accesses,
                }
            )
        return {
            "tilery": {"version": FORMAT_VERSION, "kernel": kernel},
            "name": self._scop.root.node.id,
            "context": str(self._named(self._dependences.context)),
            "arrays": list(map(self._array, self._accesses.values())),
            "statements": statements,
        }

    def describes(self, saved: JscopFile) -> bool:
        """Return whether a file was written for this nest.

        Another tool has its own names, so only the shape of its nest can be compared.
        """
        if len(saved.statements) != len(self._scop.statements):
            return False
        for given, stmt in zip(saved.statements, self._scop.statements, strict=True):
            with self._reading("domain", given.domain):
                domain = isl.Set(given.domain, self._isl.context)
                if domain.dim(_SET) != len(stmt.loops):
                    return False
                if saved.kernel is not None and not self._is_same(given, domain, stmt):
                    return False
        return True

    def times(self, saved: JscopFile) -> list[tuple[Expr, ...]]:
        """Return each statement's time in a file.

        Raise MalformedError if one is not a function of the statement's iterations.
        """
        pairs = zip(saved.statements, self._scop.statements, strict=True)
        return [self._time(given.schedule, stmt, len(stmt.loops)) for given, stmt in pairs]

    def refined_times(self, saved: JscopFile) -> list[tuple[Expr, ...]] | None:
        """Return each statement's time, if the file holds a coarser model of this nest.

        A file of version 1 may take `i >> 1`, `i << 1` and `i & 3` for data, and may list no reads
        of a long tuple. So one of its statements may stand for several, which keep their order.
        """
        ours, groups = list(self._scop.statements), []
        for left, given in zip(range(len(saved.statements))[::-1], saved.statements, strict=True):
            group: list[Statement] = []
            while len(ours) > left and self._refines(ours[0], given):
                if group and not _may_shift(*ours[0].conditions):
                    break
                group.append(ours.pop(0))
            touched = {_role(*touch) for stmt in group for touch in self._touches(stmt)}
            if not group or not touched.issuperset(_role(*x) for x in self._given_touches(given)):
                return None
            groups.append((given, group))
        if ours:
            return None
        depths = [self._given_domain(given).dim(_SET) for given, _ in groups]
        times = [
            self._time(given.schedule, stmt, depth)
            for (given, group), depth in zip(groups, depths, strict=True)
            for stmt in group
        ]
        if depths == [len(stmt.loops) for stmt in self._scop.statements]:
            return times
        length, source = max(map(len, times)), TimeBuilder(self._scop).times()
        return [
            (*time, *[Const(0)] * (length - len(time)), *ties)
            for time, ties in zip(times, source, strict=True)
        ]

    def _refines(self, stmt: Statement, given: JscopStatement) -> bool:
        """Return whether the statement does no more than the file's, and less only by a shift."""
        domain, accesses = self._given_domain(given), stmt.accesses
        depth, name = domain.dim(_SET), domain.get_tuple_name()
        subscripts = (index for access in accesses for index in access.subscripts)
        shifts = _may_shift(*stmt.conditions, *subscripts)
        if not name or depth > len(stmt.loops) or (depth < len(stmt.loops) and not shifts):
            return False

        def fits(ours: isl.Map, theirs: isl.Map) -> bool:
            ours = ours.project_out(_IN, depth, len(stmt.loops) - depth).set_tuple_name(_IN, name)
            if not shifts:
                return ours.is_equal(theirs)
            for n in reversed(range(theirs.dim(_PARAM))):
                if theirs.get_dim_name(_PARAM, n) not in self._parameters.values():
                    theirs = theirs.project_out(_PARAM, n, 1)
            return ours.is_subset(theirs)

        theirs = self._given_touches(given)
        tables = {("read", self._arrays[x.storage]) for x in accesses if self._is_tuple(x)}
        return fits(*map(isl.Map.from_domain, (self._domain(stmt), domain))) and all(
            _role(kind, relation) in tables
            or any(kind == other and fits(relation, known) for other, known in theirs)
            for kind, relation in self._touches(stmt)
        )

    def _is_tuple(self, access: Access) -> bool:
        """Return whether the buffer is a table of the compiler's own, and not an array."""
        match self._scop.around.declarations.get(access.buffer):
            case Bind(owner=Const(), shape=(Const(),)) | Allocate(shape=(Const(),), dtype=None):
                return True
        return False

    def _given_domain(self, given: JscopStatement) -> isl.Set:
        with self._reading("domain", given.domain):
            return isl.Set(given.domain, self._isl.context)

    def _given_touches(self, given: JscopStatement) -> list[tuple[str, isl.Map]]:
        touches = []
        for kind, text in given.accesses:
            with self._reading("relation", text):
                touches.append((kind, isl.Map(text, self._isl.context)))
        return touches

    def _is_same(self, given: JscopStatement, domain: isl.Set, stmt: Statement) -> bool:
        ours, theirs = self._touches(stmt), self._given_touches(given)
        return domain.is_equal(self._domain(stmt)) and all(
            any(kind == other and relation.is_equal(known) for other, known in right)
            for left, right in ((ours, theirs), (theirs, ours))
            for kind, relation in left
        )

    def _time(self, text: str, stmt: Statement, depth: int) -> tuple[Expr, ...]:
        """Return the time that a schedule gives, as a function of the outer `depth` counters."""
        with self._reading("schedule", text):
            given = isl.Map(text, self._isl.context)
            if given.dim(_IN) != depth:
                raise MalformedError(f"it must have {depth} counters")
            if given.dim(_OUT) > _MAX_DIMENSIONS:
                raise MalformedError(f"it has more than {_MAX_DIMENSIONS} dimensions")
            given = given.flatten().add_dims(_IN, len(stmt.loops) - depth)
            given = given.set_tuple_name(_IN, stmt.name).drop_unused_params()
            domain = self._domain(stmt)
            if not domain.is_subset(given.domain()):
                raise MalformedError("it leaves out some iterations")
            if (
                not given.is_single_valued()
                and not (given := given.intersect_domain(domain)).is_single_valued()
            ):
                raise MalformedError("it gives an iteration several times")
            atoms = {name: atom for atom, name in self._parameters.items()}
            names = [given.get_dim_name(_PARAM, n) or "" for n in range(given.dim(_PARAM))]
            if unknown := [name for name in names if name not in atoms]:
                raise MalformedError(f"{unknown[0]} is none of the parameters {list(atoms)}")
            for n, name in enumerate(names):
                given = given.set_dim_id(_PARAM, n, self._isl.id(atoms[name]))
            counts = {f"#count{n}": count for n, count in enumerate(_counts(stmt))}
            binding = self._isl.tuple_of(stmt.name, list(map(Var, counts)))
            function = isl.PwMultiAff.from_map(given).bind_domain(binding)
            build = isl.AstBuild.from_context(function.domain())
            values = (build.expr_from_pw_aff(function.get_at(n)) for n in range(given.dim(_OUT)))
            return tuple(substitute(self._isl.from_ast(value, {}), counts) for value in values)

    @contextmanager
    def _reading(self, what: str, text: str) -> Iterator[None]:
        try:
            with self._isl.budget():
                yield
        except (isl.Error, MalformedError, OverflowError) as error:
            reason = error if isinstance(error, MalformedError) else "isl cannot read it"
            raise MalformedError(f"the {what} {text!r} is wrong: {reason}") from None

    def _domain(self, stmt: Statement) -> isl.Set:
        instances = isl.Map.from_domain(self._dependences.domain(stmt))
        return self._from_zero(stmt, instances).domain()

    def _touches(self, stmt: Statement) -> list[tuple[str, isl.Map]]:
        return [
            (
                "write" if access.write else "read",
                self._from_zero(stmt, self._dependences.elements(stmt, access)).set_tuple_name(
                    _OUT, self._arrays[access.storage]
                ),
            )
            for access in sorted(stmt.accesses, key=lambda access: access.write)
        ]

    def _from_zero(self, stmt: Statement, relation: isl.Map) -> isl.Map:
        counts = self._isl.relation(stmt.name, stmt.counters, _counts(stmt))
        relation = self._named(relation.apply_domain(counts)).set_tuple_name(_IN, stmt.name)
        for kind, letter in ((_IN, "i"), (_OUT, "o")):
            for n in range(relation.dim(kind)):
                relation = relation.set_dim_name(kind, n, f"{letter}{n}")
        return relation.coalesce()

    def _named(self, relation: _Relation) -> _Relation:
        """Return the relation with all parameters named, and in one order, as Polly expects."""
        ids = map(self._isl.id, self._parameters)
        space = reduce(isl.Space.add_param_id, ids, self._isl.universe.get_space())
        relation = relation.drop_unused_params().align_params(space)
        # In two steps, since a new name may be another's old one.
        for prefix in ("#", ""):
            for n, name in enumerate(self._parameters.values()):
                relation = relation.set_dim_name(_PARAM, n, prefix + name)
        return relation

    def _array(self, access: Access) -> dict[str, object]:
        private, type_ = access.private, access.buffer.type
        declaration = (
            private.allocation if private else self._scop.around.declarations[access.buffer]
        )
        sizes = ["*" for _ in loops_of(private.controls if private else ())]
        sizes += map(show, declaration.shape)
        floats = {32: "float", 64: "double"} if type_.is_float else {}
        return {
            "name": self._arrays[access.storage],
            "sizes": ["*", *sizes[1:]] if sizes else [],
            "type": floats.get(type_.bits, f"i{8 * type_.size}"),
        }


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


def _counts(stmt: Statement) -> list[Expr]:
    return [sub(loop.var, loop.node.start) for loop in stmt.loops]


def _name(names: dict[Any, str], thing: object, wanted: str) -> None:
    """Give the thing a name that isl can read, and that nothing else has."""
    name = re.sub(r"\W|^\d", "_", wanted, flags=re.ASCII)
    while thing not in names and (name in names.values() or _RESERVED.fullmatch(name)):
        name += "_"
    names.setdefault(thing, name)
