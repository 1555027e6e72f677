"""Schedules are data: strategies only propose them, and any chain of directives can be applied."""

from dataclasses import FrozenInstanceError, replace

import pytest

import tilery
from benchmarks.case import rand
from benchmarks.suites import loops
from tests.schedule.probes import remarks
from tests.support.oracle import assert_same, lowered
from tilery.ir.expressions import Const
from tilery.ir.statements import For, LoopKind
from tilery.ir.visit import statements
from tilery.remarks import Topic
from tilery.schedule import directives as d
from tilery.schedule.chooser import Choice
from tilery.schedule.cpu import scheduler


def chosen(found):
    """Return the directives of every schedule that was chosen."""
    return [x for r in found if isinstance(r.detail, Choice) for x in r.detail.schedule]


def scale(A, B):
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            B[i, j] = 2 * A[i, j]


def test_a_directive_is_a_value():
    assert d.Vectorize(4, 2) == d.Vectorize(4, 2) != d.Vectorize(4)
    assert len({d.IfConvert(), d.IfConvert(), d.FillZeros()}) == 2
    assert d.text_of((d.Isolate(split=True), d.Unroll(4))) == "isolate(split=True).unroll(count=4)"
    with pytest.raises(FrozenInstanceError):
        d.Unroll(4).count = 5


def test_a_schedule_written_by_hand_is_applied(monkeypatch):
    def by_hand(nest, policy):
        i, j = (loop.var for loop in nest.perfect_loops)
        tiles = d.Parallel((d.Cut(i, 1, Const(5)), d.Cut(j, 1, Const(3))), tasks_per_thread=1)
        return tiles, d.Reorder((j, i)), d.Unroll(2), d.Vectorize(4)

    def f(A, B):
        scale(A, B)

    monkeypatch.setattr(scheduler, "STRATEGIES", (by_hand,))
    args = rand(11, 13), rand(11, 13, seed=1)
    assert_same(f, *args, thread_threshold=1, threads=3)
    program, found = lowered(f, *args)
    assert [r.message for r in found if r.topic is Topic.INTERCHANGE] == [
        "loops run in the order j, i"
    ]
    kinds = [x.kind for x in statements(program.functions[0].body) if isinstance(x, For)]
    assert LoopKind.PARALLEL in kinds


@pytest.mark.parametrize("kernel", [loops.matmul, loops.jacobi, loops.time_warp])
def test_a_proposal_that_is_not_chosen_leaves_no_remark(kernel, monkeypatch):
    proposals, strategies = [], scheduler.STRATEGIES

    def ask_all_and_decline(nest, policy):
        proposals.extend(filter(None, (strategy(nest, policy) for strategy in strategies)))
        return (d.AsWritten(),)

    monkeypatch.setattr(scheduler, "STRATEGIES", (ask_all_and_decline,))
    _, found = lowered(kernel, *kernel.case.inputs(9))
    assert len(proposals) > 1
    assert {remark.topic for remark in found} <= {Topic.SCOP, Topic.GUARD, Topic.DIRECTIVES}


def test_a_tuner_can_change_a_proposal(monkeypatch):
    def with_other_tiles(nest, policy):
        schedule = scheduler.tile_contractions(nest, policy) or ()
        sizes = {"tile_rows": 3, "depth": 7}
        return tuple(replace(x, **sizes) if isinstance(x, d.RegisterTile) else x for x in schedule)

    def f(alpha, A, C):
        loops.rank_k_update(alpha, A, C)

    monkeypatch.setattr(scheduler, "STRATEGIES", (with_other_tiles, *scheduler.STRATEGIES))
    args = loops.rank_k_update.case.inputs(23)
    assert_same(f, *args, thread_threshold=1)
    (tile,) = (x for x in chosen(lowered(f, *args)[1]) if isinstance(x, d.RegisterTile))
    assert (tile.tile_rows, tile.depth) == (3, 7)


def test_verbs_and_the_optimiser_give_the_same_directives():
    args = rand(3, 3), rand(3, 3)
    own = {type(x) for x in chosen(remarks(scale, *args))}
    assert own >= {d.Parallel, d.Vectorize}
    kernel = tilery.njit(scale, schedule="reorder(j, i).parallel(j).vectorize(i)")
    text = kernel.explain(*args).detail("directives")
    assert all(
        part in text for part in ("reschedule(times=((0, j, 0, i, 0)))", "parallel(", "vectorize(")
    )
