"""The CPU's strategies, in the order in which the chooser asks them."""

from __future__ import annotations

from tilery.ir.statements import Function
from tilery.options import Options
from tilery.remarks import Remark
from tilery.schedule.cpu.blocking import block_factorisation
from tilery.schedule.cpu.compaction import compact_on_threads
from tilery.schedule.cpu.contraction import tile_contractions
from tilery.schedule.cpu.diagonals import sum_along_diagonals
from tilery.schedule.cpu.distribution import distribute_for_parallelism
from tilery.schedule.cpu.interchange import (
    order_for_memory,
    order_stage,
    permute_band,
    sink_parallel_loop,
)
from tilery.schedule.cpu.parallel import (
    share_among_threads,
    share_calls_among_threads,
    tile_transposition,
    vectorise_parallel_loop,
)
from tilery.schedule.cpu.scatter import privatise_tables
from tilery.schedule.cpu.serial import keep_order
from tilery.schedule.cpu.splitting import split_crossing_loop
from tilery.schedule.cpu.storage_folding import fold_temporaries
from tilery.schedule.cpu.sums import add_pairwise
from tilery.schedule.cpu.time_tiles import tile_time
from tilery.schedule.cpu.wavefront import run_as_wavefront
from tilery.schedule.nest import Scheduler
from tilery.schedule.planner import outermost_context, schedule_loops
from tilery.schedule.trusted_loops import has_trusted_loops, share_trusted_loops
from tilery.targets.policy import CpuPolicy

_BASIC = add_pairwise, share_among_threads, vectorise_parallel_loop, keep_order
_AROUND_SUMS = *_BASIC, tile_contractions, distribute_for_parallelism
STRATEGIES = (
    add_pairwise,
    tile_contractions,
    block_factorisation,
    # These are for an outer loop that is independent.
    order_for_memory,
    tile_transposition,
    sink_parallel_loop,
    share_among_threads,
    vectorise_parallel_loop,
    # These are for one that carries a dependence.
    compact_on_threads,
    split_crossing_loop,
    tile_time,
    distribute_for_parallelism,
    sum_along_diagonals,
    permute_band,
    run_as_wavefront,
    privatise_tables,
    keep_order,
)


def cpu_scheduler(options: Options, policy: CpuPolicy) -> Scheduler:
    policy = policy.with_small_tiles() if options.tuning.small_tiles else policy
    fold = None if options.debug else fold_temporaries
    return Scheduler(
        policy, STRATEGIES, _BASIC, order_stage, fold, share_calls_among_threads, _AROUND_SUMS
    )


def optimise_loops(
    function: Function, options: Options, remarks: list[Remark], policy: CpuPolicy
) -> Function:
    """Return the function with its nests tiled, threaded and marked for vectors."""
    scheduler = cpu_scheduler(options, policy)
    if options.parallel and has_trusted_loops(function):
        context = outermost_context(function, options, remarks, scheduler)
        function = share_trusted_loops(function, context)
    return schedule_loops(function, options, remarks, scheduler)
