"""Converts between a nest's model and JSCoP, in which, as in Polly, every loop counts from 0."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from typing import Any, TypeVar

import islpy as isl

from tilery.ir.build import sub
from tilery.ir.expressions import Expr, Var
from tilery.ir.printer import show
from tilery.ir.visit import substitute
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.scop import Access, Statement, loops_of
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
    """A nest in the notation of JSCoP."""

    def __init__(self, dependences: Dependences) -> None:
        self._dependences, self.scop = dependences, dependences.scop
        self.translator = self.scop.around.translator
        self.parameters: dict[Expr, str] = {}
        self.arrays: dict[object, str] = {}
        context = dependences.context
        known = (context.get_dim_name(_PARAM, n) or "" for n in range(context.dim(_PARAM)))
        for atom in (*self.scop.parameters, *map(self.translator.atom, known)):
            _name(self.parameters, atom, atom.name if isinstance(atom, Var) else "p")
        self._accesses = {a.storage: a for stmt in self.scop.statements for a in stmt.accesses}
        for storage, access in self._accesses.items():
            _name(self.arrays, storage, f"MemRef_{access.buffer.name}")

    def document(self, kernel: str, times: Sequence[Sequence[Expr]]) -> dict[str, Any]:
        """Return the nest as a JSON object, with these times as its schedule."""
        length, statements = max(map(len, times)), []
        for stmt, time in zip(self.scop.statements, times, strict=True):
            schedule = self.translator.relation(stmt.name, stmt.counters, time)
            for n in range(len(time), length):
                schedule = schedule.add_dims(_OUT, 1).fix_val(
                    _OUT, n, isl.Val.zero(self.translator.context)
                )
            accesses = [{"kind": kind, "relation": str(to)} for kind, to in self.touches(stmt)]
            domain, schedule = str(self.domain(stmt)), self._from_zero(stmt, schedule)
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
            "name": self.scop.root.node.id,
            "context": str(self._named(self._dependences.context)),
            "arrays": list(map(self._array, self._accesses.values())),
            "statements": statements,
        }

    def describes(self, saved: JscopFile) -> bool:
        """Return whether a file was written for this nest.

        Another tool has its own names, so only the shape of its nest can be compared.
        """
        if len(saved.statements) != len(self.scop.statements):
            return False
        for given, stmt in zip(saved.statements, self.scop.statements, strict=True):
            with self.reading("domain", given.domain):
                domain = isl.Set(given.domain, self.translator.context)
                if domain.dim(_SET) != len(stmt.loops):
                    return False
                if saved.kernel is not None and not self._is_same(given, domain, stmt):
                    return False
        return True

    def times(self, saved: JscopFile) -> list[tuple[Expr, ...]]:
        """Return each statement's time in a file.

        Raise MalformedError if one is not a function of the statement's iterations.
        """
        pairs = zip(saved.statements, self.scop.statements, strict=True)
        return [self.time(given.schedule, stmt, len(stmt.loops)) for given, stmt in pairs]

    def given_domain(self, given: JscopStatement) -> isl.Set:
        with self.reading("domain", given.domain):
            return isl.Set(given.domain, self.translator.context)

    def given_touches(self, given: JscopStatement) -> list[tuple[str, isl.Map]]:
        touches = []
        for kind, text in given.accesses:
            with self.reading("relation", text):
                touches.append((kind, isl.Map(text, self.translator.context)))
        return touches

    def _is_same(self, given: JscopStatement, domain: isl.Set, stmt: Statement) -> bool:
        ours, theirs = self.touches(stmt), self.given_touches(given)
        return domain.is_equal(self.domain(stmt)) and all(
            any(kind == other and relation.is_equal(known) for other, known in right)
            for left, right in ((ours, theirs), (theirs, ours))
            for kind, relation in left
        )

    def time(self, text: str, stmt: Statement, depth: int, outer: int = 0) -> tuple[Expr, ...]:
        """Return the time that a schedule gives, as a function of `depth` counters.

        These are the statement's first after its `outer` ones.
        """
        with self.reading("schedule", text):
            given = isl.Map(text, self.translator.context)
            if given.dim(_IN) != depth:
                raise MalformedError(f"it must have {depth} counters")
            if given.dim(_OUT) > _MAX_DIMENSIONS:
                raise MalformedError(f"it has more than {_MAX_DIMENSIONS} dimensions")
            given = given.flatten().insert_dims(_IN, 0, outer)
            given = given.add_dims(_IN, len(stmt.loops) - depth - outer)
            given = given.set_tuple_name(_IN, stmt.name).drop_unused_params()
            domain = self.domain(stmt)
            if not domain.is_subset(given.domain()):
                raise MalformedError("it leaves out some iterations")
            if (
                not given.is_single_valued()
                and not (given := given.intersect_domain(domain)).is_single_valued()
            ):
                raise MalformedError("it gives an iteration several times")
            atoms = {name: atom for atom, name in self.parameters.items()}
            names = [given.get_dim_name(_PARAM, n) or "" for n in range(given.dim(_PARAM))]
            if unknown := [name for name in names if name not in atoms]:
                raise MalformedError(f"{unknown[0]} is none of the parameters {list(atoms)}")
            for n, name in enumerate(names):
                given = given.set_dim_id(_PARAM, n, self.translator.id(atoms[name]))
            counts = {f"#count{n}": count for n, count in enumerate(_counts(stmt))}
            binding = self.translator.tuple_of(stmt.name, list(map(Var, counts)))
            function = isl.PwMultiAff.from_map(given).bind_domain(binding)
            build = isl.AstBuild.from_context(function.domain())
            values = (build.expr_from_pw_aff(function.get_at(n)) for n in range(given.dim(_OUT)))
            return tuple(
                substitute(self.translator.from_ast(value, {}), counts) for value in values
            )

    @contextmanager
    def reading(self, what: str, text: str) -> Iterator[None]:
        try:
            with self.translator.budget():
                yield
        except (isl.Error, MalformedError, OverflowError) as error:
            reason = error if isinstance(error, MalformedError) else "isl cannot read it"
            raise MalformedError(f"the {what} {text!r} is wrong: {reason}") from None

    def domain(self, stmt: Statement) -> isl.Set:
        instances = isl.Map.from_domain(self._dependences.domain(stmt))
        return self._from_zero(stmt, instances).domain()

    def touches(self, stmt: Statement) -> list[tuple[str, isl.Map]]:
        return [
            (
                "write" if access.write else "read",
                self._from_zero(stmt, self._dependences.elements(stmt, access)).set_tuple_name(
                    _OUT, self.arrays[access.storage]
                ),
            )
            for access in sorted(stmt.accesses, key=lambda access: access.write)
        ]

    def _from_zero(self, stmt: Statement, relation: isl.Map) -> isl.Map:
        counts = self.translator.relation(stmt.name, stmt.counters, _counts(stmt))
        relation = self._named(relation.apply_domain(counts)).set_tuple_name(_IN, stmt.name)
        for kind, letter in ((_IN, "i"), (_OUT, "o")):
            for n in range(relation.dim(kind)):
                relation = relation.set_dim_name(kind, n, f"{letter}{n}")
        return relation.coalesce()

    def _named(self, relation: _Relation) -> _Relation:
        """Return the relation with all parameters named, and in one order, as Polly expects."""
        ids = map(self.translator.id, self.parameters)
        space = reduce(isl.Space.add_param_id, ids, self.translator.universe.get_space())
        relation = relation.drop_unused_params().align_params(space)
        # In two steps, since a new name may be another's old one.
        for prefix in ("#", ""):
            for n, name in enumerate(self.parameters.values()):
                relation = relation.set_dim_name(_PARAM, n, prefix + name)
        return relation

    def _array(self, access: Access) -> dict[str, object]:
        private, type_ = access.private, access.buffer.type
        declaration = (
            private.allocation if private else self.scop.around.declarations[access.buffer]
        )
        sizes = ["*" for _ in loops_of(private.controls if private else ())]
        sizes += map(show, declaration.shape)
        floats = {32: "float", 64: "double"} if type_.is_float else {}
        return {
            "name": self.arrays[access.storage],
            "sizes": ["*", *sizes[1:]] if sizes else [],
            "type": floats.get(type_.bits, f"i{8 * type_.size}"),
        }


def _counts(stmt: Statement) -> list[Expr]:
    return [sub(loop.var, loop.node.start) for loop in stmt.loops]


def _name(names: dict[Any, str], thing: object, wanted: str) -> None:
    """Give the thing a name that isl can read, and that nothing else has."""
    name = re.sub(r"\W|^\d", "_", wanted, flags=re.ASCII)
    while thing not in names and (name in names.values() or _RESERVED.fullmatch(name)):
        name += "_"
    names.setdefault(thing, name)
