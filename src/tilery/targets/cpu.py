"""Models of the processors that code is tuned for."""

from __future__ import annotations

import os
import platform
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

MAX_SHUFFLED_STEP = 4  # Elements no further apart than this are shuffled out of whole vectors.
_KIB = 1024


@dataclass(frozen=True)
class Cpu:
    name: str  # LLVM's
    features: str  # LLVM's, beyond those that the name implies
    vector_bytes: int
    vector_registers: int
    fast_masks: bool  # Masked loads and stores of every element size cost no more than plain ones.
    l1_bytes: int
    l2_bytes: int
    fma: bool = True
    architecture: str = "x86_64"  # This is spelt as in LLVM's triples.

    @property
    def converts_halves(self) -> bool:
        """Whether it has instructions for float16's casts, as every model with FMA has."""
        return "+f16c" in self.features or (self.fma and "-f16c" not in self.features)


_AVX2 = {"avx2", "bmi", "bmi2", "fma", "lzcnt", "movbe"}
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512cd", "avx512dq", "avx512vl"}

# Each model has the features that it needs. Within an architecture, the best comes first.
_MODELS: dict[str, tuple[Cpu, set[str]]] = {
    "avx512": (Cpu("x86-64-v4", "", 64, 32, True, 32 * _KIB, 1024 * _KIB), _AVX512),
    "haswell": (Cpu("haswell", "", 32, 16, False, 32 * _KIB, 256 * _KIB), _AVX2),
    "sse2": (Cpu("x86-64", "", 16, 16, False, 32 * _KIB, 256 * _KIB, fma=False), set()),
    "neon": (
        Cpu("generic", "+neon", 16, 32, False, 64 * _KIB, 1024 * _KIB, True, "aarch64"),
        set(),
    ),
}


def named_cpu(name: str) -> Cpu:
    """Return a model, which the host may be unable to run. Raises ValueError if it is unknown."""
    if name == "host":
        return host_cpu()
    if name not in _MODELS:
        raise ValueError(f"unknown CPU model {name!r}; choose one of host, {', '.join(_MODELS)}")
    return _MODELS[name][0]


def baseline_cpu() -> Cpu:
    """Return the model whose code runs on every machine of the host's architecture."""
    architecture = host_cpu().architecture
    return [cpu for cpu, _ in _MODELS.values() if cpu.architecture == architecture][-1]


def selected_cpu() -> Cpu:
    """Return the model that TILERY_CPU names, or the host's. Raises ValueError for a bad name."""
    name = os.environ.get("TILERY_CPU", "").strip() or "host"
    if name not in (choices := ["host", *runnable_models()]):
        problem = "names a model that this machine cannot run" if name in _MODELS else "is unknown"
        raise ValueError(f"TILERY_CPU={name!r} {problem}; choose one of {', '.join(choices)}")
    return named_cpu(name)


def runnable_models() -> list[str]:
    """Return the names of the models whose code this machine can run, best first."""
    machine = platform.machine()
    architecture = "aarch64" if machine == "arm64" else machine
    present = {name for name, on in _host()[1].items() if on}
    return [
        name
        for name, (cpu, needs) in _MODELS.items()
        if cpu.architecture == architecture and needs <= present
    ]


@cache
def host_cpu() -> Cpu:
    if not (models := runnable_models()):
        raise RuntimeError(f"Tilery runs on x86-64 and AArch64, not on {platform.machine()}")
    model, (name, features) = named_cpu(models[0]), _host()
    return replace(
        model,
        name=name,
        features=",".join("-+"[on] + feature for feature, on in sorted(features.items())),
        l1_bytes=_cache_bytes(1) or model.l1_bytes,
        l2_bytes=_cache_bytes(2) or model.l2_bytes,
    )


@cache
def _host() -> tuple[str, dict[str, bool]]:
    from llvmlite import binding

    try:
        features = dict(binding.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list them on every system; the name then implies them
        features = {}
    return binding.get_host_cpu_name(), features


def _cache_bytes(level: int) -> int:
    """Return the size of a data cache where Linux tells it, and otherwise 0."""
    for entry in Path("/sys/devices/system/cpu/cpu0/cache").glob("index*"):
        try:
            found, kind, size = ((entry / f).read_text().strip() for f in ("level", "type", "size"))
            if int(found) == level and kind != "Instruction":
                return int(size.removesuffix("K")) * _KIB
        except (OSError, ValueError):
            continue
    return 0
