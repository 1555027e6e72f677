"""Asks where the frontend keeps structs."""

from tests.support.oracle import options_of
from tilery import pipeline
from tilery.abi.signature import sig_of
from tilery.ir.statements import Allocate
from tilery.ir.visit import statements


def translated(function, *args):
    """The statements that the frontend emits."""
    stages = {}
    pipeline.lower(function, tuple(map(sig_of, args)), options_of(), stages.setdefault)
    return statements(*(f.body for f in stages["frontend"].functions))


def blocks(function, *args):
    """How many statements of the frontend's code put a struct on the heap."""
    code = translated(function, *args)
    return sum(isinstance(x, Allocate) and x.references is not None for x in code)
