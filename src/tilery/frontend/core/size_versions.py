"""Translates a program twice where the type of a value depends on the sizes of its arguments.

                                          if a.nbytes >= LIMIT:
    t = f(a) if a.nbytes >= LIMIT   ->        return f(a).sum()
        else g(a)                         else:
    return t.sum()                            return g(a).sum()

No join then stands between a producer and its consumers, so they still fuse. Where the second
version is seldom needed, the test is assumed instead: the program declines a call that fails it,
and the kernel only then compiles a program that assumes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from tilery.errors import CallDeclined, RareOrderError
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.translation import Restart
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Binary, Const, Expr, Op, Select, Unary, Var
from tilery.ir.statements import Block, Call, Check, HostCall, If, Program
from tilery.ir.visit import statements, walk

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


@contextmanager
def assuming(b: Builder) -> Iterator[None]:
    """Surround a program's body, and check at its start whatever it assumes."""
    start, loc = b.placeholder(), b.loc
    b.assumed = {} if b.translation.assumes_sizes else None
    try:
        yield
    finally:
        if b.assumed:
            test = expr_builders.all_of(b.assumed)
            start.items.append(Check(test, CallDeclined, "", loc=loc))


def assume(b: Builder, tests: Iterable[Expr]) -> bool:
    """Decline the calls for which some test fails, if that can be done. Return whether it can."""
    early = [in_terms_of_arguments(b, test) for test in tests]
    early = [test for test in early if test != TRUE]
    if b.assumed is None or FALSE in early or not all(is_known_at_entry(b, x) for x in early):
        return not early
    b.assumed |= dict.fromkeys(early)
    return True


def gives_up_too_late(program: Program) -> bool:
    """Return whether it may meet a rare order after an effect that saved arrays do not undo."""
    code = list(statements(*(function.body for function in program.functions)))
    if not any(isinstance(x, Check) and x.exception is RareOrderError for x in code):
        return False
    calls = (x for x in code if isinstance(x, Call) and x.foreign)
    has_effects = any(x.callee.draws or x.callee.external for x in calls)
    return has_effects or any(isinstance(x, HostCall) for x in code)


def decided(b: Builder, test: Expr) -> Expr:
    """Return a test of sizes as a constant, if this version of the program can settle it.

    Raise Restart if that calls for versions, and there are none yet.
    """
    early = in_terms_of_arguments(b, test)
    if isinstance(early, Const):
        return early
    if b.size_tests is None or not is_known_at_entry(b, early):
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


def is_known_at_entry(b: Builder, spelt: Expr) -> bool:
    pure = Const | Unary | Binary | Select
    return all(b.is_lasting(x) if isinstance(x, Var) else isinstance(x, pure) for x in walk(spelt))
