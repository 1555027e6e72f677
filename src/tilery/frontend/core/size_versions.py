"""Translates a program twice where the type of a value depends on the sizes of its arguments.

                                          if a.nbytes >= LIMIT:
    t = f(a) if a.nbytes >= LIMIT   ->        return f(a).sum()
        else g(a)                         else:
    return t.sum()                            return g(a).sum()

No join then stands between a producer and its consumers, so they still fuse.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.translation import Restart
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Binary, Const, Expr, Op, Select, Unary, Var
from tilery.ir.statements import Block, If
from tilery.ir.visit import walk

_MAX_NODES = 400  # Spelling out the lets of a test may double its size for each.


def in_versions(b: Builder, run: Callable[[], object]) -> None:
    """Emit a program's body: once if no test asks for more, and otherwise twice."""
    if not b.translation.has_size_versions:
        b.size_tests = {}
        run()
        return
    entry = b.bindings

    def version(is_first: bool) -> Draft:
        b.bindings = dict(entry)
        with b.inside() as draft, b.within(is_first), suppress(Unreachable):
            run()
        return draft

    tests: dict[Expr, Expr] = {}
    b.size_tests = tests
    first = version(is_first=True)
    # Where several tests do not all hold, any one of them still may.
    b.size_tests, b.takes_size_tests = dict.fromkeys(tests if len(tests) == 1 else (), FALSE), False
    second = version(is_first=False)
    b.emit_compound(If(expr_builders.all_of(tests), Block()), then=first, otherwise=second)


def decided(b: Builder, test: Expr) -> Expr:
    """Return a test of sizes as a constant, if this version of the program can settle it.

    Raise Restart if that calls for versions, and there are none yet.
    """
    early = in_terms_of_arguments(b, test)
    if isinstance(early, Const):
        return early
    if b.size_tests is None or not all(_is_known_at_entry(b, node) for node in walk(early)):
        return test
    if not b.translation.has_size_versions:
        b.translation.has_size_versions = True
        raise Restart
    if b.takes_size_tests:
        b.size_tests[early] = TRUE
    return b.size_tests.get(early, test)


def in_terms_of_arguments(b: Builder, value: Expr) -> Expr:
    """Return a value with its lets spelt out, and with what is known of axes of length 1."""
    budget = iter(range(_MAX_NODES))

    def spelt(node: Expr) -> Expr:
        if next(budget, None) is None:
            return node
        match node:
            case Var() if (found := b.definition(node)) is not node:
                return spelt(found)
            case Select(condition, then, otherwise):
                condition = spelt(condition)
                if isinstance(condition, Const):
                    return spelt(then if condition.value else otherwise)
                return Select(condition, spelt(then), spelt(otherwise))
        result: Expr = node.map_children(spelt)
        match result:
            case Binary(Op.EQ, extent, Const(1)) if b.translation.knows_short_axes:
                return FALSE if b.is_short.get(extent) is False else result
        return result

    return spelt(value)


def _is_known_at_entry(b: Builder, node: object) -> bool:
    if isinstance(node, Var):
        return b.is_lasting(node)
    return isinstance(node, Const | Unary | Binary | Select)
