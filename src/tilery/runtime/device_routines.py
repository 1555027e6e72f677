"""The part of the run-time library that only GPU kernels need. It calls the core directly."""

from __future__ import annotations

# These are modules of `runtime.device`.
MODULES = (
    *("native.records", "native.spares", "native.sessions", "native.launches", "native.views"),
    *("native.streams", "native.arguments", "native.calls", "native.tensors"),
    *("cuda.commands", "vulkan.commands"),
)
EXPORTS = ("allocate_mirrored",)  # Kernels call these routines.
