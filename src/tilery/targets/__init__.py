"""The machines that code is compiled for. See docs/contributor/targets.md.

A target names parts of the compiler and of the run time, and imports each when it is first asked
for. So a call that is served from the cache loads no compiler.
"""

from __future__ import annotations

from tilery.targets.cuda import CUDA
from tilery.targets.target import CPU, Target
from tilery.targets.vulkan import VULKAN

TARGETS: dict[str, Target] = {target.name: target for target in (CPU, CUDA, VULKAN)}


def named_target(name: object, *synonyms_of_cpu: str) -> Target:
    """Return the target that `target=name` selects. Raises ValueError if there is none."""
    known = TARGETS | dict.fromkeys(synonyms_of_cpu, CPU)
    if not isinstance(name, str) or name not in known:
        *others, last = map(repr, sorted(known))
        raise ValueError(f"target must be {', '.join(others)} or {last}, not {name!r}")
    return known[name]
