"""Which names are live where, and which scope each name belongs to."""

import ast
import sys
from textwrap import dedent

import pytest

from tilery.syntax.liveness import Liveness
from tilery.syntax.names import read_names
from tilery.syntax.symbols import symbols


def parse(text):
    return ast.parse(dedent(text)).body


@pytest.mark.parametrize(
    ("text", "live"),
    [
        ("a = b; c = a", "b"),
        ("a += 1", "a"),
        ("a, [b, c[i]] = d; a + b", "c d i"),
        ("a: T = b; a", "b"),
        ("if t: a = 1\na", "a t"),
        ("if t: a = 1\nelse: return\na", "t"),
        ("for i in r: a = i\ni, a", "a i r"),
        ("while t:\n a = 1\n break\nelse: a = 2\na", "t"),
        ("[x for x in y if z]", "y z"),
        ("[x for x in x]", "x"),
        ("def f(p=q): return f(p, r)", "q r"),
        ("lambda p: p + r", "r"),
        ("try: a = f()\nexcept E: pass\na", "E a f"),
        ("try: a = f()\nfinally: b\na", "b f"),
        ("with m: a = 1\na", "a m"),
        ("match s:\n case K.x if g: a = 1\na", "K a g s"),
    ],
)
def test_what_is_live_at_entry(text, live):
    assert Liveness(parse(text)).at_entry == set(live.split())


def test_a_read_reaches_back_around_every_loop():
    (outer,) = body = parse("""
        for i in r:
            carried
            for j in r:
                for k in r:
                    dead = 1
                    dead, carried = dead, k
        else:
            last
    """)
    found, inner = Liveness(body), outer.body[1].body[0]
    assert found.at_head[inner] == found.after[inner] == {"carried", "last", "r"}
    assert found.at_else[outer] == {"last"} and not found.after[outer]


def test_a_generator_reads_its_variables_at_each_step():
    lazy, eager = parse("for x in (s * y for y in r): pass\nfor x in [t * y for y in q]: pass")
    found = Liveness([lazy, eager])
    assert "s" in found.at_head[lazy] and "t" not in found.at_head[eager]


def test_a_finally_clause_keeps_what_any_jump_through_it_needs():
    loop, _ = body = parse("""
        while t:
            try:
                a = 1
                break
            finally:
                pass
        else:
            return
        a
    """)
    found, statement = Liveness(body), loop.body[0]
    assert "a" in found.after[statement.finalbody[0]] and "a" not in found.before[statement]


def calls_made(function, *args):
    count = 0

    def profile(frame, event, arg):
        nonlocal count
        count += 1

    sys.setprofile(profile)
    try:
        function(*args)
    finally:
        sys.setprofile(None)
    return count


def long_loop(n):
    return parse("for i in r:\n" + "".join(f" if t{k}: v{k} = v{k + 1}\n" for k in range(n)))


def nested_comprehensions(n):
    return parse("[x for x in " * n + "r" + "]" * n)


@pytest.mark.parametrize("make", [long_loop, nested_comprehensions])
def test_the_work_is_linear(make):
    assert calls_made(Liveness, make(30)) < 11 * calls_made(Liveness, make(3))


def test_nested_finally_clauses_do_not_double_the_work():
    def nested(n):
        return parse(
            "".join(f"{' ' * k}try: f\n{' ' * k}finally:\n" for k in range(n)) + " " * n + "g"
        )

    assert calls_made(Liveness, nested(16)) < 5 * calls_made(Liveness, nested(8))


def test_each_name_has_its_scope():
    (function,) = parse("""
        def f(p, *rest):
            global g
            g = a = b = c = 0
            def inner(c=c):
                nonlocal b
                b = a + c + outer
            return [x for x in rest]
    """)
    found = symbols(function)
    assert found.locals == {"p", "rest", "a", "b", "c", "inner"}
    assert (found.globals, found.captured) == ({"g"}, {"a", "b"})
    assert read_names(function) == {"outer"}
