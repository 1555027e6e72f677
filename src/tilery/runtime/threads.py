"""How many threads kernels use."""

from __future__ import annotations

import os

from tilery.runtime.native.pool import MAX_THREADS


def default_thread_count() -> int:
    """TILERY_NUM_THREADS, or else the number of cores that this process may run on."""
    text = os.environ.get("TILERY_NUM_THREADS", "").strip()
    if not text:
        has_affinity = hasattr(os, "sched_getaffinity")
        return min(
            len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1, MAX_THREADS
        )
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= MAX_THREADS):
        raise ValueError(
            f"TILERY_NUM_THREADS={text!r} is not a whole number from 1 to {MAX_THREADS}; "
            "unset it to use every core"
        )
    return int(text)
