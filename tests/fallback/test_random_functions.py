"""Splits generated functions that mix loops with every way of observing or leaving them."""

import contextlib
import ctypes
import linecache
import random
from types import FunctionType, SimpleNamespace

import numpy as np
import pytest

from tests.support.undecorated import same_in_parts
from tilery.abi.signature import UnsupportedTypeError, sig_of
from tilery.fallback import variant
from tilery.fallback.bailout import Bailout
from tilery.runtime import journal
from tilery.runtime.journal import attach, latest
from tilery.runtime.native.records import Link

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")  # `return` in `finally`

VARIABLES = ["a", "b", "c", "d"]
PLACES = ["obj.p", "obj.q", "other.p", "table['k']", "table[key]", "G"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.counters = 0

    def pick(self, *options):
        option = self.random.choice(options)
        return option() if callable(option) else option

    def variable(self):
        return self.pick(*VARIABLES)

    def target(self):
        return self.pick(*VARIABLES * 3, *PLACES, lambda: f"x[int({self.atom()}) % 5]")

    def atom(self):
        return self.pick(*VARIABLES * 4, *PLACES, "1", "2", "3", "0.5", "x[1]", "helper()")

    def value(self):
        return self.pick(
            self.atom,
            lambda: f"({self.atom()} + {self.atom()}) % 7",
            lambda: f"({self.atom()} * {self.atom()} + 1) % 5",
            lambda: f"x[int({self.atom()})]",
            lambda: f"(big * {self.atom()} + 1).max() % 3",
        )

    def test(self):
        return f"{self.atom()} {self.pick('<', '>', '==')} {self.atom()}"

    def observation(self):
        return self.pick(
            lambda: f"events.append({self.atom()})",
            lambda: f"events.append({self.variable()})",
            lambda: f"later.append(lambda: {self.variable()})",
            lambda: f"events.append([{self.variable()} for _ in 'x'])",
            "events.extend(f() for f in later)",
            "events.append(list(found))",
        )

    def jump(self, in_loop):
        jumps = ["break", "continue"] * 3 * in_loop
        return self.pick(*jumps, f"return {self.atom()}", "raise IndexError")

    def block(self, depth, in_loop, is_plain, *, may_jump=False):
        count = self.random.randint(1, 3)
        lines = [line for _ in range(count) for line in self.statement(depth, in_loop, is_plain)]
        if may_jump and self.random.random() < 0.5:
            lines += [self.observation()] * self.pick(0, 1) + [self.jump(in_loop)]
        return [f"    {line}" for line in lines]

    def statement(self, depth, in_loop, is_plain):
        kinds = ["assign", "assign", "update", "collect"]
        kinds += ["if", "if", "for", "while"] * (depth > 0)
        kinds += ["observe", "observe", *["for", "try", "try", "with"] * (depth > 0)] * (
            not is_plain
        )

        def block(header, in_loop=in_loop, is_plain=is_plain, **options):
            return [header, *self.block(depth - 1, in_loop, is_plain, **options)]

        def perhaps(header):
            return block(header, may_jump=True) if self.random.random() < 0.3 else []

        plain_loop = is_plain or self.random.random() < 0.8
        match self.pick(*kinds):
            case "assign":
                return [f"{self.target()} = {self.value()}"]
            case "update":
                return [f"{self.target()} += {self.pick('1', '0.5', 'x[0] % 2')}"]
            case "collect":
                return [f"found.append({self.atom()})"]
            case "observe":
                return [self.observation()]
            case "if":
                return block(f"if {self.test()}:", may_jump=True) + perhaps("else:")
            case "for":
                header = f"for {self.variable()} in range({self.pick('0', '2', 'n', 'n')}):"
                return block(header, True, plain_loop) + perhaps("else:")
            case "while":
                self.counters += 1
                k = f"k{self.counters}"
                header, *body = block(f"while {k} < n:", True, plain_loop)
                return [f"{k} = 0", header, f"    {k} += 1", *body, *perhaps("else:")]
            case "with":
                return block("with suppress(IndexError, NameError):")
        ending = block("except Exception:") + perhaps("else:") if self.pick(0, 1, 1) else []
        final = block("finally:", False) if not ending or self.pick(0, 0, 1) else []
        return block("try:") + ending + final

    def function(self):
        bound = self.random.sample(VARIABLES, self.pick(3, 4, 4, 4))
        lines = [
            "def work(x, big, n, obj, other, table, events):",
            "    global G",
            "    G, found, later = 1, [], []",
            f"    key = {self.pick('k', 'j')!r}",
            *(f"    {name} = {self.pick('0', '1', '2.0')}" for name in bound),
            "    def helper():",
            f"        return {self.pick('1', 'n', 'n', 'a')}",
            *self.block(3, False, False),
            *self.block(3, False, False),
            f"    return G, found, [f() for f in later], {self.variable()}",
            f"    {' = '.join(VARIABLES)} = 0",
        ]
        return "\n".join(lines) + "\n"


def check(seed):
    """Returns how many regions ran as kernels."""
    text, file = Writer(seed).function(), f"<generated {seed}>"
    linecache.cache[file] = (len(text), None, text.splitlines(True), file)
    namespace = {"suppress": contextlib.suppress, "__name__": "generated"}
    exec(compile(text, file, "exec"), namespace)
    obj = SimpleNamespace(p=1, q=2.0)
    other = obj if seed % 5 == 0 else SimpleNamespace(p=3)
    args = np.array([1.0, 2, 0, 6, 3]), np.arange(300.0), 3, obj, other, {"k": 2, "j": 1}, []
    try:
        split = same_in_parts(namespace["work"], *args, cache=False)
        assert "compiler failed" not in split.reasons
    except AssertionError as error:
        error.add_note(f"seed {seed}:\n{text}")
        raise
    return len(split.compiled)


@pytest.fixture
def interpreted_kernels(monkeypatch):
    """The interpreter runs the extracted functions, so that hundreds can be tried in seconds."""

    def call(kernel, *values):
        has_flags = any(name.startswith("(") for name in kernel.py_func.__code__.co_varnames)
        if has_flags or kernel.options.cold_branches or kernel._takes_objects:
            raise Bailout("only compiled code has flags, limits and shadows")
        for value in values:
            try:
                sig_of(value)
            except UnsupportedTypeError:
                raise Bailout("it has an input that cannot be compiled") from None
            assert not isinstance(value, FunctionType) or value in (note, attach, latest)
        kernel._arguments.append(tuple)
        return kernel.py_func(*values)

    def note(table, index, name, value):
        row = {field: table[index, journal.column(field)] for field in Link.__annotations__}
        if row["setter"]:
            setter = ctypes.PYFUNCTYPE(
                ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.py_object
            )
            setter(int(row["setter"]))(row["holder"], row["held_key"], value)
        table[index, journal.column("noted_class")] = journal.CLASSES.index(type(value)) + 1
        table[index, journal.column("first_slot") :].view(np.dtype(type(value)))[0] = value

    monkeypatch.setattr(variant._RegionKernel, "_call_slowly", call)
    monkeypatch.setattr(variant, "note", note)


def test_the_splitting_alone(interpreted_kernels):
    assert sum(map(check, range(20, 40))) > 15


def test_with_the_compiler():
    assert sum(map(check, range(1000, 1005))) > 2
