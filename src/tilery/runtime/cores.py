"""Finds how many cores the system lets this process use."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath


def usable_cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return min([cores, *cgroup_quotas(Path("/"))])


def cgroup_quotas(root: Path) -> Iterator[int]:
    """Yield the CPU quota of this process's control groups and their ancestors, in cores."""
    with suppress(OSError, ValueError):
        mounts = list(_mounts(root))
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers and "cpu" not in controllers.split(","):
                continue
            group = PurePosixPath(name)
            for kind, top, folder in mounts:
                if kind == ("cgroup" if controllers else "cgroup2"):
                    # A container may be told of a group that lies outside its mount.
                    below = group.relative_to(top) if group.is_relative_to(top) else PurePosixPath()
                    for level in (below, *below.parents):
                        yield from _quota(folder / level)


def _mounts(root: Path) -> Iterator[tuple[str, str, Path]]:
    """Yield the kind, the topmost group and the folder of each mount that may limit the CPU."""
    for line in os.fsdecode((root / "proc/self/mountinfo").read_bytes()).splitlines():
        head, _, tail = line.partition(" - ")
        kind, _, options = tail.split(" ")[:3]
        if kind == "cgroup2" or (kind == "cgroup" and "cpu" in options.split(",")):
            top, folder = map(_unescaped, head.split(" ")[3:5])
            yield kind, top, root / folder.lstrip("/")


def _unescaped(path: str) -> str:
    """Return a path in which the kernel has written spaces and their like in octal."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _quota(folder: Path) -> Iterator[int]:
    """Yield a group's quota, rounded up, if it has one.

    Version 2 has one file, and version 1 has two. A group with no limit reads "max" or -1.
    """
    for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
            if quota > 0 and period > 0:
                yield math.ceil(quota / period)
