"""Turns expressions into atoms, and names each distinct operation once.

An atom is what costs nothing to repeat, or what later passes must see in full: a constant, a
variable, an affine index, and a ramp or broadcast of those.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from tilery.abi.models.arrays import MAX_EXTENT
from tilery.analysis.aliasing import Memory
from tilery.analysis.effects import effects
from tilery.analysis.integers.affine import GAIN_LIMIT
from tilery.analysis.integers.bounds import Bounds, is_bounded
from tilery.analysis.integers.constants import fold
from tilery.analysis.integers.counters import counter_intervals
from tilery.analysis.integers.linear import Linear
from tilery.ir import expressions as e
from tilery.ir.build import floordiv, mod
from tilery.ir.expressions import Binary, Buffer, Const, Expr, Load, Op, Var
from tilery.ir.names import Names
from tilery.ir.scope import Scope
from tilery.ir.statements import For, Function, Let, Stmt
from tilery.ir.types import INDEX, OWNER
from tilery.ir.visit import statements, walk
from tilery.passes.scalar.simplify.algebra import by_algebra
from tilery.passes.scalar.simplify.range_rules import by_ranges
from tilery.passes.scalar.simplify.settled import outer_names

_MAX_AFFINE_TERMS = 6


class ValueNumbering:
    """Maps the old names of the code being read to atoms of the code being written."""

    def __init__(self, function: Function, memory: Memory, aside: Stmt) -> None:
        """Reserve the names of `aside`, which is code that will rejoin the function."""
        self.bounds = Bounds(function)
        self.old_names: Scope[str, Expr] = Scope()
        self.definitions: dict[str, Expr] = {}
        self.cells: dict[Buffer, Expr] = {}  # These are the contents that are known.
        self.output: list[Stmt] = []
        self.site = Stmt()  # It lends its location and source variables to new lets.
        self._memory = memory
        self._counts = counter_intervals(function, memory.cells)
        self._ages: Scope[str, int] = Scope()  # Only the variables in scope have one.
        self._equals: Scope[str, Expr] = Scope()  # Conditions have shown these equalities.
        self._numbered: Scope[object, Var] = Scope()
        self._users: dict[str, dict[Var, None]] = {}  # These indices are made from each name.
        self._declared = set(effects(aside).binds)
        self._names = Names(function, self._declared)
        self._counters = {x.var.name for x in statements(aside) if isinstance(x, For)}
        self._from_memory: set[str] = set()
        self._normal_forms: dict[Expr, Expr | None] = {}
        self._parts: dict[Expr, Expr] = {}  # Guards repeat their parts, which are read only once.
        self._epoch = 0
        for param in function.params:
            self._enter(param)

    @contextmanager
    def nested(self) -> Iterator[list[Stmt]]:
        """Yield a new block of output, whose facts end with it."""
        outer, self.output = self.output, []
        with self.bounds.nested(), self._ages.nested(), self._equals.nested():  # noqa: SIM117
            with self._numbered.nested(), self.old_names.nested():
                yield self.output
        self.output = outer

    def forget_arrays(self) -> None:
        """Keep later loads of arrays from sharing earlier ones."""
        self._epoch += 1

    def in_scope(self, atom: Expr) -> bool:
        return all(node.name in self._ages for node in walk(atom) if isinstance(node, Var))

    def definition(self, atom: Expr) -> Expr:
        return self.definitions.get(atom.name, atom) if isinstance(atom, Var) else atom

    def declare_result(self, old: Var) -> Var:
        self.old_names[old.name] = var = self._enter(self._unique(old))
        self._from_memory.add(var.name)
        self.bounds.declare(var)
        return var

    def declare_counter(self, old: Var, start: Expr, stop: Expr) -> Var:
        is_free = old.name in self._counters and old.name not in self._ages
        self.old_names[old.name] = var = self._enter(old if is_free else self._unique(old))
        self._counters.add(var.name)
        self.bounds.enter_loop(var, start, stop)
        return var

    def emit(self, let: Let) -> Var:
        var, value = self._enter(let.var), let.value
        self.definitions[var.name] = value
        if isinstance(value, Load):
            self._from_memory.add(var.name)
            limits = self.bounds.interval(value) if value.buffer.holds_extents else None
            self.bounds.declare(var, self._counts.get(value.buffer, limits))
        else:
            if any(map(self._is_from_memory, value.children)):
                self._from_memory.add(var.name)
            self.bounds.define(var, value)
            if var.type is INDEX and var.name not in self._from_memory:
                self._note_user(var, value)
        self.output.append(let)
        return var

    def adopt(self, old: Stmt) -> bool:
        """Write old code as it is, if all its names can keep their meaning. Return whether."""
        for name in outer_names(old):
            atom = self.old_names.get(name) or Var(name)
            if not (isinstance(atom, Var) and atom.name == name) or name in self._equals:
                return False
        binds = effects(old).binds
        counters = {x.var.name for x in statements(old) if isinstance(x, For)}
        reusable = {name for name in counters & self._counters if name not in self._ages}
        if not binds & self._declared <= reusable:
            return False
        self._declared |= binds
        self._counters |= counters
        self.output.append(old)
        return True

    def assume(self, condition: Expr, truth: bool) -> None:
        for part, holds in self.bounds.assume(condition, truth):
            if isinstance(part, Var):
                self._equals[part.name] = Const(int(holds), type=part.type)
            elif isinstance(part, Binary) and part.op is (Op.EQ if holds else Op.NE):
                self._assume_equal(part.a, part.b)

    def read(self, old: Expr, name: Var | None = None) -> Expr:
        """Return the atom for an old expression. If that takes a new let, it is given the name."""
        if isinstance(old, (Var, Const)):
            return self._read_part(old)
        self._parts = {}
        return self.make(old.map_children(self._read_part), name)

    def _read_part(self, old: Expr) -> Expr:
        if isinstance(old, Var):
            return self._current(self.old_names.get(old.name) or old)
        if isinstance(old, Const):
            return old
        if (atom := self._parts.get(old)) is None:
            atom = self.make(old.map_children(self._read_part))
            if old.type is not OWNER:
                self._parts[old] = atom
        return atom

    def describe(self, old: Any) -> Any:
        """Return an old expression in new names, without any new code."""
        if isinstance(old, Var):
            return self.old_names.get(old.name) or old
        if isinstance(old, Load) and old.buffer in self.cells and old.type != OWNER:
            return self.cells[old.buffer]
        return old.map_children(self.describe)

    def make(self, node: Expr, name: Var | None = None) -> Expr:
        """Return the atom for an operation on atoms."""
        if isinstance(node, Load):
            return self._load(node, name)
        is_index = node.type is INDEX
        if is_index and isinstance(node, (Binary, e.Unary)) and (affine := self._affine(node)):
            return affine
        better = (
            fold(node)
            or (is_index and isinstance(node, Binary) and self._as_division(node))
            or by_algebra(node, self.definition)
            or by_ranges(node, self.bounds, self.definition)
        )
        if better:
            is_new = better.loc is None and not isinstance(better, (Var, Const))
            return self._remake(replace(better, loc=node.loc) if is_new else better, name)
        if isinstance(node, (e.Ramp, e.Broadcast)):
            return node
        return self._number(node, node, name)

    def _remake(self, node: Expr, name: Var | None = None) -> Expr:
        if isinstance(node, (Var, Const)):
            return self._current(node)
        return self.make(node.map_children(self._remake), name)

    def _current(self, atom: Expr) -> Expr:
        """Return the atom, given the equalities that have been learnt since it was made."""
        if isinstance(atom, Var):
            equal = self._equals.get(atom.name)
            return atom if equal is None else self._current(equal)
        if isinstance(atom, Const):
            return atom
        changed = atom.map_children(self._current)
        return atom if changed is atom else self.make(changed)

    def _assume_equal(self, a: Expr, b: Expr) -> None:
        """Replace the youngest variable from here on. Counters stay, since analyses need them."""
        if not is_bounded(a.type) or a.type.lanes > 1:
            return
        a, b = self._current(a), self._current(b)
        names = [node.name for node in walk(a, b) if isinstance(node, Var)]
        youngest = max(names, key=lambda name: self._ages.get(name) or 0, default="")
        may_go = names.count(youngest) == 1 and youngest not in self._counters
        if may_go and (other := self._solved(a, b, youngest)):
            self._equals[youngest] = other
            self._renumber_users(youngest, other)

    def _solved(self, a: Expr, b: Expr, name: str) -> Expr | None:
        """Return the atom that a variable is if `a == b`, as `n - 1` is for `x - 1 == n - 2`."""
        for side, other in ((a, b), (b, a)):
            if isinstance(side, Var) and side.name == name:
                return other
        if a.type is not INDEX:
            return None
        unknown, difference = Var(name), Linear.of(a) - Linear.of(b)
        if (sign := difference.coefficient(unknown)) not in (1, -1):
            return None
        rest = (Linear.of(unknown) - difference * sign).expr()
        return self._affine(rest) if isinstance(rest, Binary | e.Unary) else rest

    def _renumber_users(self, name: str, replacement: Expr) -> None:
        """Number the indices made from a variable as if they were made from its replacement.

        Otherwise `a == b` and `f(b) == c` would not show that a later `f(a)` is `c`.
        """
        users = [var for var in self._users.get(name, ()) if var.name in self._ages]
        for var in users:
            self._note_user(var, replacement)
        for var in users:
            node = self.definitions[var.name].map_children(self._current)
            if known := self._numbered.get(node):
                self._assume_equal(var, known)
            else:
                self._numbered[node] = var

    def _note_user(self, var: Var, value: Expr) -> None:
        for node in walk(value):
            if isinstance(node, Var):
                self._users.setdefault(node.name, {})[var] = None

    def _affine(self, node: Binary | e.Unary) -> Expr | None:
        """Return an index in normal form. Sums of data keep the shape that shows reductions."""
        if node not in self._normal_forms:
            self._normal_forms[node] = self._normal_form(node)
        return self._normal_forms[node]

    def _normal_form(self, node: Binary | e.Unary) -> Expr | None:
        linear = Linear.of(node)
        terms = {term.name: term for term in linear.terms if isinstance(term, Var)}
        if node in linear.terms:
            return None
        if len(terms) > _MAX_AFFINE_TERMS or not self._from_memory.isdisjoint(terms):
            return None
        assert len(terms) == len(linear.terms)
        in_order: dict[Expr, int] = {terms[n]: linear.terms[terms[n]] for n in sorted(terms)}
        return Linear(in_order, linear.constant).expr()

    def _as_division(self, node: Binary) -> Expr | None:
        """Return `i >> 1` as `i // 2`, and `i & 3` as `i % 4`, which are the affine spellings."""
        if not isinstance(node.b, Const) or self._is_from_memory(node.a):
            return None
        number = int(node.b.value)
        if node.op is Op.SHR and 0 < number < GAIN_LIMIT.bit_length():
            division = floordiv(node.a, 1 << number)
        elif node.op is Op.AND and 0 < number < GAIN_LIMIT and (number + 1).bit_count() == 1:
            division = mod(node.a, number + 1)
        else:
            return None
        # A hash or a set of bits would fail the guard that affine parameters are small.
        return division if max(map(abs, self.bounds.interval(node.a))) <= 4 * MAX_EXTENT else None

    def _load(self, load: Load, name: Var | None) -> Expr:
        if isinstance(load.mask, Const):
            if not load.mask.value:
                return Const(0.0 if load.type.is_float else 0, type=load.type)
            load = replace(load, mask=None)
        if load.buffer not in self._memory.cells:
            return self._number((load, self._epoch), load, name)
        if load.mask is not None:
            return self._let(load, name)
        if load.buffer not in self.cells:
            self.cells[load.buffer] = self._let(load, name)
        return self._current(self.cells[load.buffer])

    def _number(self, key: object, node: Expr, name: Var | None) -> Expr:
        if node.type == OWNER:  # A borrowed reference must not be made to last longer.
            return self._let(node, name)
        if known := self._numbered.get(key):
            return self._current(known)
        self._numbered[key] = var = self._let(node, name)
        return var

    def _let(self, node: Expr, name: Var | None) -> Var:
        var = self._unique(name) if name else self._names.fresh("t", node.type)
        return self.emit(Let(var, node, loc=self.site.loc, variables=self.site.variables))

    def _unique(self, old: Var) -> Var:
        return self._names.fresh(old.name, old.type) if old.name in self._declared else old

    def _enter(self, var: Var) -> Var:
        self._declared.add(var.name)
        self._ages[var.name] = len(self._declared)
        return var

    def _is_from_memory(self, atom: Any) -> bool:
        return isinstance(atom, Var) and atom.name in self._from_memory
