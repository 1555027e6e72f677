"""Models of the processors that code is tuned for."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Cpu:
    name: str  # LLVM's
    features: str  # LLVM's, beyond those that the name implies
    vector_bytes: int
    vector_registers: int
    fast_masks: bool  # masked loads and stores of every element size cost no more than plain ones
    l1_bytes: int
    l2_bytes: int
