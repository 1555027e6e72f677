"""Ways to see what the loop optimiser did, and that its code is what runs."""

from dataclasses import replace
from functools import cache

from oracle import copy_arguments, options_of, run_ir
from tilery import pipeline
from tilery.ir.build import FALSE, block
from tilery.ir.statements import Check, If
from tilery.ir.visit import rewrite_statements
from tilery.values import sig_of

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


def assert_optimised_path_runs(function, *args):
    """Runs the kernel with a trap in place of the plain version behind each guard."""

    def trap(stmt):
        if isinstance(stmt, If) and stmt.guard:
            return replace(stmt, otherwise=block(Check(FALSE, PlainPathError, "a guard failed")))
        return stmt

    program = lowered(function, *args, **EAGER)[0]
    trapped = (replace(f, body=rewrite_statements(f.body, trap)) for f in program.functions)
    run_ir(replace(program, functions=tuple(trapped)), *copy_arguments(args))
