"""Specialise array code for axes of equal length, which makes its subscripts affine.

    check n == m or n == 1 or m == 1              if n == m:
    for i in range(m if n == 1 else n):               for i in range(n):
        c[i] = a[0 if n == 1 else i] + ...   ->           c[i] = a[i] + b[i]
                                                  else:
                                                      the general version

Whether an axis of length 1 is stretched is known only at run time, so the frontend selects each
subscript. Behind a test that the lengths agree, the simplifier removes those selections.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import permutations, takewhile

from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.analysis.handled_checks import handled_check
from tilery.analysis.integers.bounds import Bounds
from tilery.ir.build import all_of, eq
from tilery.ir.expressions import AliasSet, Binary, Const, Expr, Op, Select, Var
from tilery.ir.statements import Bind, Block, Check, For, Function, If, Let, Stmt, While
from tilery.ir.types import BOOL, INDEX
from tilery.ir.variables import with_body
from tilery.ir.visit import children, declared_vars, rewrite, statements
from tilery.passes.versions import as_inner_block, general_version, map_fast_blocks, with_statements
from tilery.remarks import Remark, Topic

_ONE = Const(1)
_MAX_NESTED_GUARDS = 3  # Each guard copies the rest of its block.
_MAX_IRREGULAR = 100  # No guard copies a nest of more statements that walks containers.


def assume_no_broadcast(function: Function, remarks: list[Remark]) -> Function:
    """Place each test as early as its lengths are known, which is mostly at the start.

    It takes simplified code, and its result needs simplifying.
    """
    found = effects(function.body)
    if not (found.checks or found.has_exit):
        return function
    specialiser = _Specialiser(function, remarks)
    scope = {param.name for param in function.params}
    return with_body(function, specialiser.block(function.body, scope, _MAX_NESTED_GUARDS))


def _loads_lengths(code: Sequence[Stmt]) -> bool:
    """Return whether it starts by loading from fields or lists, so that a guard had better wait."""
    declarations = takewhile(lambda stmt: isinstance(stmt, Let | Bind), code)
    read = (buffer for stmt in declarations for buffer in effects(stmt).reads)
    return any(buffer.alias_set is not AliasSet.ARRAYS for buffer in read)


def _is_irregular(stmt: Stmt) -> bool:
    """Return whether it is a large nest that searches containers, as one over cell lists does.

    A copy of it is slow to compile, and the array statements beside it take little of the time.
    """
    if not isinstance(stmt, For | While):
        return False
    inner = list(statements(stmt.body))
    searches = (effects(x).reads for x in inner if isinstance(x, While))
    has_search = any(x.alias_set is not AliasSet.ARRAYS for read in searches for x in read)
    return has_search and len(inner) > _MAX_IRREGULAR


class _Specialiser:
    def __init__(self, function: Function, remarks: list[Remark]) -> None:
        self._remarks = remarks
        self._assumed: set[int] = set()
        self._definitions = Definitions(function)
        self._bounds = Bounds(function)
        values = self._definitions.values
        for name, value in values.items():
            if value.type == INDEX:
                self._bounds.define(Var(name), value)
            if value.type in (INDEX, BOOL):
                values[name] = rewrite(value, self._assumed_length)

    def block(self, block: Block, outer: set[str], guards: int) -> Block:
        pending = list(self._pending(block.body)) if guards else []
        irregular = (n for n, x in enumerate(block.body) if pending and _is_irregular(x))
        earliest = max(irregular, default=-1) + 1
        scope = set(outer)
        body: list[Stmt] = []
        for position, stmt in enumerate(block.body):
            is_new_scope = position == earliest or declared_vars(block.body[position - 1])
            is_due = (
                position >= earliest
                and is_new_scope
                and pending
                and not _loads_lengths(block.body[position:])
            )
            if is_due and (tests := self._tests(pending, scope)):
                rest = as_inner_block(block.body[position:])
                fast = self.block(rest, scope, guards - 1)
                guard = If(
                    all_of(tests), fast, general_version(rest), guard=True, loc=pending[0][0].loc
                )
                return replace(block, body=(*body, guard))
            pending = [entry for entry in pending if entry[0] is not stmt]
            inner = scope | {stmt.var.name} if isinstance(stmt, For) else scope
            body.append(map_fast_blocks(stmt, partial(self.block, outer=inner, guards=guards)))
            scope.update(var.name for var in declared_vars(stmt))
        return with_statements(block, body)

    def _tests(self, pending: Sequence[tuple[Stmt, Expr]], scope: set[str]) -> list[Expr]:
        tests: dict[Expr, None] = {}
        for check, equality in pending:
            if id(check) not in self._assumed and (
                test := self._definitions.in_terms_of(equality, scope)
            ):
                tests[test] = None
                self._assumed.add(id(check))
                message = "whether an axis is stretched from length 1 is tested once, in advance"
                self._remarks.append(Remark(Topic.BROADCAST, True, check.loc, message))
        return list(tests)

    def _pending(self, body: Sequence[Stmt]) -> Iterator[tuple[Stmt, Expr]]:
        """Yield the checks of broadcasts, each with what to assume.

        A check within a branch is left to it, since the branch may be the one for other shapes.
        """
        for stmt in body:
            condition = stmt.condition if isinstance(stmt, Check) else handled_check(stmt)
            if condition and (equality := self._equality(condition)):
                yield stmt, equality
            elif isinstance(stmt, If) and stmt.guard:
                yield from self._pending(stmt.then.body)
            elif not isinstance(stmt, If):
                for child in children(stmt):
                    yield from self._pending(child.body) if isinstance(child, Block) else ()

    def _equality(self, condition: Expr) -> Expr | None:
        """Return what to assume in place of `n == m or n == 1 or ...`."""
        pairs: list[tuple[Expr, Expr]] = []
        parts = [condition]
        while parts:
            match self._definitions.resolve(parts.pop()):
                case Binary(Op.OR, a, b) if len(parts) + len(pairs) < 3:
                    parts += a, b
                case Binary(Op.EQ, a, b) if a.type == INDEX:
                    pairs.append(
                        (rewrite(a, self._assumed_length), rewrite(b, self._assumed_length))
                    )
                case _:
                    return None
        for (a, b), (stretched, one) in permutations(pairs, 2):
            if one == _ONE and _ONE not in (a, b) and stretched in (a, b):
                short = [length for length in (a, b) if self._is_short(length)]
                return all_of(eq(length, _ONE) for length in short) if short else eq(a, b)
        return None

    def _is_short(self, length: Expr) -> bool:
        """Return whether an axis is meant to be stretched, as that of `x[:1]` is."""
        return self._bounds.at_most(length, _ONE)

    def _assumed_length(self, node: Expr) -> Expr:
        """Return the length that two axes broadcast to, under the assumption."""
        resolve = self._definitions.resolve
        match node:
            case Var() if isinstance(alias := resolve(node), Var | Const):
                return alias
            case Select(condition, other, length) if resolve(condition) == eq(length, _ONE):
                return other if self._is_short(length) else length
        return node
