"""Faults to plant in the compiler's passes. Forked children inherit them."""

from dataclasses import replace
from functools import partial

from tilery import pipeline
from tilery.ir.expressions import Binary, Const, Load, Op
from tilery.ir.statements import For, LoopKind, Store
from tilery.ir.visit import rewrite


def _first_element_is_always_read(node):
    match node:
        case Load(_, (*outer, _)) if node.type.is_float:
            return replace(node, indices=(*outer, Const(0)))
    return node


def _difference_becomes_a_sum(node):
    match node:
        case Binary(Op.SUB) if node.type.is_float:
            return replace(node, op=Op.ADD)
    return node


def _lanes_add_for_multiply(node):
    match node:
        case Binary(Op.MUL) if node.type.lanes > 1 and node.type.is_float:
            return replace(node, op=Op.ADD)
    return node


def _threads_skip_an_iteration(node):
    match node:
        case For(kind=LoopKind.PARALLEL):
            return replace(node, start=Binary(Op.ADD, node.start, Const(node.step)))
    return node


def _stored_value_is_doubled(node):
    match node:
        case Store(_, (_, *_), value) if value.type.is_float:
            return replace(node, value=Binary(Op.ADD, value, value))
    return node


FAULTS = {
    "simplify": _difference_becomes_a_sum,
    "assume_no_broadcast": _first_element_is_always_read,
    "inline_producers": _stored_value_is_doubled,
    "optimise_loops": _threads_skip_an_iteration,
    "vectorise": _lanes_add_for_multiply,
}


def _spoilt(function, name):
    return replace(function, body=rewrite(function.body, FAULTS[name]))


def plant(monkeypatch, name):
    """The fault shows only where the pass has work to do."""
    sound_passes = pipeline.passes

    def faulty(step, program):
        pairs = zip(program.functions, step.run(program).functions, strict=True)
        changed = (new if new is old else _spoilt(new, name) for old, new in pairs)
        return replace(program, functions=tuple(changed))

    def passes(*args):
        for step in sound_passes(*args):
            yield step._replace(run=partial(faulty, step)) if step.name == name else step

    monkeypatch.setattr(pipeline, "passes", passes)
