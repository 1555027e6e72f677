"""The numbers that steer the loop strategies. They change a kernel's speed, and not its meaning.

Costs are in the units of `analysis.cost`, and work is in those of `analysis.work`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Policy:
    """What the strategies of every target need."""

    # A part may be restructured into so many nests for each of its loops, and so many more.
    nests_per_loop: int = 4
    spare_nests: int = 24
    max_rescheduled_statements: int = 6
    short_trips: int = 16  # A loop that is known to be no longer stays where it is.
    expensive_cost: int = 25  # Such work repays a vector loop of its own and a trip through memory.
    max_converted_cost: int = 12  # This bounds a conditional store that becomes a select.
    max_promoted: int = 24  # So many elements may stay in registers through one nest.
    max_results: int = 4  # A contraction may update so many elements at each step.
    min_trips: int = 8  # Fewer rows, columns or steps are no contraction.

    # The copies that let a failure be replayed.
    min_copying_work: int = 400  # With less work, the loops run as written.
    work_per_copy: float = 1.0  # So much work repays the copy of a byte,
    work_per_cached_copy: float = 0.25  # or so much if the copy is a slab's,
    work_per_tiled_copy: float = 16.0  # or so much if it only buys time tiles.
    copy_bytes_per_ratio: int = 128 << 20  # A copy may take this, times its work for each byte.
    slab_bytes: int = 256 << 10  # A slab writes so much for each thread.
    slab_growth_ratio: int = 8  # From so much work for each byte on, it grows with the work,
    max_slab_growth: int = 32  # up to this factor.
    slab_trips_per_thread: int = 8
    slab_columns: int = 512  # A slab that cuts the rows of an array takes so many of each.
    slab_grain: int = 32

    # Ctrl-C waits for about so much work of each thread, while a time loop's steps are mixed.
    held_work: float = 5e8
    max_held_budgets: int = 16  # It waits so many times longer for a step, or for a time tile.


@dataclass(frozen=True)
class CpuPolicy(Policy):
    # Threads.
    tasks_per_thread: int = 8
    packing_tasks_per_thread: int = 2  # Tasks that each pack their own operands are few,
    uneven_tasks_per_thread: int = 4  # unless their work is uneven.
    max_duplicated_nodes: int = 120  # So small a task is also inlined, for runs on one thread.
    max_partial_results: int = 256
    search_step_bytes: int = 32  # A search reads so many in the time estimated for one term.
    compaction_work_share: float = 1 / 8  # A mask leaves about so much of the estimated work.
    work_per_copied_element: int = 16  # This repays clearing and merging a thread's own copy.
    max_copied_elements: int = 1 << 23

    # Below this much work, the loops run as written.
    min_contraction_work: int = 8000
    min_distribution_work: int = 2000
    min_splitting_work: int = 3000
    min_reduction_work: int = 60  # This is for a reduction within another loop.
    min_deep_wavefront_work: int = 40_000

    # Contractions.
    vectors_per_row: int = 2
    max_tile_rows: int = 8
    max_step_statements: int = 12  # Each is repeated for every row of a register tile.
    block_depth: int = 256
    block_rows: int = 960
    max_column_grains: int = 1 << 20  # A block is no wider than so many of a task's least width.
    task_panels: int = 4  # With fewer each way, packing would outweigh a task's work.
    l2_share: float = 0.6  # The packed columns take this. Rows and results pass through the rest.
    min_packed_bytes: int = 768 << 10  # A small L2 cache is backed by an L3 that keeps up.
    line_bytes: int = 64
    prefetched_lines: int = 2  # A register tile prefetches so many of each of the next rows.
    prefetched_rows: int = 3  # Packing prefetches so far ahead.
    max_expanded_elements: int = 1 << 20
    thin_row: int = 20  # A contraction is thin with so few results, or updates in a row,
    thin_volume: int = 300  # or with so few in all rows.

    # Factorisations.
    block_steps: int = 64
    max_blocked_statements: int = 8
    max_blocked_pieces: int = 40
    max_blocked_phases: int = 12

    # Time tiles.
    max_reach: int = 16  # One dependence may span so many rows.
    min_steps: int = 6  # A block has so many steps even where rows outgrow the L2 cache.
    max_steps: int = 64
    max_front_bytes: int = 1 << 30
    bands_per_thread: int = 2

    # Storage folding.
    max_halo: int = 32
    rows_per_halo_row: int = 8  # This bounds the work that is repeated.
    contraction_band_rows: int = 576  # This repays packing the other operand for each band.
    band_rows: int | None = None  # If this is None, a band fills a part of the L2 cache.

    # Wavefronts. The sides of a tile are given as the least and the greatest.
    max_skew: int = 3
    wavefront_gain: float = 0.05  # Each diagonal waits for the last, so its work counts for less.
    wavefront_sides: tuple[int, int] = (30, 48)  # These are multiples of `jammed_rows`.
    deep_wavefront_widths: tuple[int, int] = (16, 32)  # Each point has a loop of its own.
    wavefront_tiles: tuple[int, int, int] | None = None  # These fix a height and the two widths.
    jammed_rows: int = 6
    jam_lag: int = 3  # A result can be on its way to the row below for so many steps.
    max_jammed_cost: int = 80  # A costlier body has enough of its own to do meanwhile.

    # Independent loops.
    transposed_side: int = 128
    strip_bytes: tuple[int, int] = (256, 16384)  # A sunk loop's strips have this grain and length.
    rewritten_strip_bytes: int = 2048  # This is the grain if a loop around writes them again.
    distributed_strips: tuple[int, int] = (4096, 256)  # These are for one loop, and for a nest.
    min_diagonal_terms: int = 96  # With fewer, a vector of sums is mostly at its ragged ends.

    # Vectors. The model of `schedule/cpu/cost.py` counts cycles.
    max_streams: int = 8  # The prefetcher follows so many rows, and a cache set holds them.
    large_body_nodes: int = 60  # A larger body has enough to do without interleaved copies.
    usual_trips: int = 96  # A loop whose length is a parameter is taken to be this long.
    chain_cycles: float = 3.0  # An iteration takes this long if it waits for the last one's float.
    branch_cycles: float = 4.0  # A branch on data loses this on average to mispredictions.
    scattered_update_cycles: float = 16.0  # Each lane pays this to update a table of its own.
    cache_line_cycles: float = 2.5
    vector_setup_cycles: float = 6.0
    divergence: float = 1.5  # Lanes wait for the slowest.
    gathered_counters: float = 1.5  # If lanes have their own counters, every access is a gather.

    def with_small_tiles(self) -> CpuPolicy:
        """Return this policy with tiles of a few elements, so that small inputs take every path."""
        return replace(
            self,
            block_depth=5,
            block_rows=12,
            max_column_grains=2,
            task_panels=1,
            block_steps=4,
            max_steps=3,
            max_front_bytes=40,
            band_rows=3,
            wavefront_tiles=(7, 19, 9),
            transposed_side=3,
            strip_bytes=(16, 48),
            distributed_strips=(5, 5),
            min_diagonal_terms=3,
            work_per_copy=0,
            work_per_tiled_copy=0,
            work_per_cached_copy=0,
            slab_bytes=16,
            max_slab_growth=1,
            slab_trips_per_thread=1,
            slab_columns=5,
            slab_grain=3,
            held_work=20_000,
        )
