"""Ways to see what the loop optimiser did, and that its code is what runs."""

from dataclasses import replace
from functools import cache

import numpy as np

from tests.support.oracle import assert_equal, copy_arguments, options_of, run_ir
from tilery import pipeline
from tilery.abi.signature import sig_of
from tilery.ir.build import FALSE, block
from tilery.ir.expressions import Expr
from tilery.ir.statements import Check, For, If
from tilery.ir.visit import map_children, rewrite_statements

EAGER = {"small_tiles": True, "thread_threshold": 1}


class PlainPathError(Exception):
    """A guard failed."""


@cache
def _lowered(function, arguments, options):
    return pipeline.lower(function, arguments, options)


def lowered(function, *args, **options):
    return _lowered(function, tuple(map(sig_of, args)), options_of(**options))


def remarks(function, *args, **options):
    return lowered(function, *args, **options)[1]


def fired(function, *args, **options):
    return {remark.topic for remark in remarks(function, *args, **options) if remark.done}


def rewritten(program, rule):
    functions = (replace(f, body=rewrite_statements(f.body, rule)) for f in program.functions)
    return replace(program, functions=tuple(functions))


def _trap(node):
    """A guard inside a loop may fail for a few iterations, such as those at a boundary."""
    if isinstance(node, If) and node.guard:
        failure = block(Check(FALSE, PlainPathError, "a guard failed"))
        return replace(node, then=_trap(node.then), otherwise=failure)
    return node if isinstance(node, For | Expr) else map_children(node, _trap)


@cache
def _trapped(function, arguments, options):
    program = _lowered(function, arguments, options)[0]
    return replace(
        program, functions=tuple(replace(f, body=_trap(f.body)) for f in program.functions)
    )


def assert_optimised_same(function, *args, threads=(1, 2, 5), trap=True, **options):
    """The optimised code gives CPython's bits, with a trap in place of each plain version."""
    key = function, tuple(map(sig_of, args)), options_of(**options)
    program = _trapped(*key) if trap else _lowered(*key)[0]
    expected = copy_arguments(args)
    with np.errstate(all="ignore"):
        result = function(*expected)
    for count in threads:
        actual = copy_arguments(args)
        outcome = run_ir(program, *actual, threads=count, cpu=options.get("cpu"))
        assert_equal((outcome, actual), (result, expected), what=f"{count} threads")
