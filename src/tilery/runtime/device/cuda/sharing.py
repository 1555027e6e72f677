"""Implements `interface.Sharing`, with a small kernel that copies elements and no gaps."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from math import gcd, prod
from typing import Any

import numpy as np

from tilery.runtime.device.cuda.api import checked, cuda
from tilery.runtime.device.cuda.commands import LEGACY_STREAM
from tilery.runtime.device.cuda.layout import ENTRY, OLDEST_CAPABILITY, WORD
from tilery.runtime.device.interface import Bytes, Elements, Queue

_WORKGROUP = 256
_STAGED_BYTES = 4 << 20
_DOING = "copying an array"


class CudaSharing:
    def __init__(self, queue: Queue, compile_: Callable[[bytes, str], Any]) -> None:
        self._queue, self._compile = queue, compile_
        self._kernels: dict[tuple[int, int, bool], Any] = {}

    def finish_all(self) -> None:
        checked(cuda().cuCtxSynchronize(), "waiting for the device")

    def copy_elements(
        self, shape: Sequence[int], item_size: int, source: Elements, target: Elements
    ) -> None:
        unit = gcd(
            WORD, item_size, source.address, target.address, *source.strides, *target.strides
        )
        axes = [*zip(shape, source.strides, target.strides, strict=True)]
        axes = [axis for axis in (*axes, (item_size // unit, unit, unit)) if axis[0] != 1]
        axes.sort(key=lambda axis: abs(axis[2]))  # Neighbouring invocations store side by side.
        self._launch(unit, source.address, target.address, axes)

    def upload_changes(self, old: Bytes, new: Bytes, target: int) -> None:
        for start in range(0, new.size, _STAGED_BYTES):
            part = slice(start, start + _STAGED_BYTES)
            is_changed = old[part] != new[part]
            if is_changed[first := int(is_changed.argmax())]:
                end = is_changed.size - int(is_changed[::-1].argmax())
                values, mask = self._staging, self._staging + _STAGED_BYTES
                self._queue.upload(new[part][first:end], values)
                self._queue.upload(is_changed[first:end].view(np.uint8), mask)
                self._launch(1, values, target + start + first, [(end - first, 1, 1)], mask)

    @cached_property
    def _staging(self) -> int:
        return int(checked(cuda().cuMemAlloc(2 * _STAGED_BYTES), _DOING))

    def _launch(
        self, unit: int, source: int, target: int, axes: Sequence[Sequence[int]], mask: int = 0
    ) -> None:
        if not (count := prod(extent for extent, *_ in axes)):
            return
        if (key := (unit, len(axes), bool(mask))) not in self._kernels:
            self._kernels[key] = self._compile(copy_kernel(*key), "the kernel that copies")
        words = np.array([source, target, mask, count, *(x for axis in axes for x in axis)])
        pointers = words.ctypes.data + WORD * np.arange(len(words))
        shape = -(-count // _WORKGROUP), 1, 1, _WORKGROUP, 1, 1
        launch = cuda().cuLaunchKernel
        checked(
            launch(self._kernels[key], *shape, 0, LEGACY_STREAM, pointers.ctypes.data, 0), _DOING
        )


def copy_kernel(unit: int, rank: int, is_masked: bool) -> bytes:
    """Return PTX in which each invocation copies `unit` bytes, unless its byte of the mask is 0.

    It is written by hand, since a call that is served from the cache loads no compiler.
    """
    names = ["source", "target", "mask", "count"]
    names += (f"{name}{axis}" for axis in range(rank) for name in ("extent", "from", "to"))
    body = [
        ".reg .pred %skips",
        ".reg .b32 %group, %local",
        f".reg .b64 %index, %outer, %inner, %value, {', '.join(f'%{name}' for name in names)}",
        *(f"ld.param.u64 %{name}, [given_{name}]" for name in names),
        "mov.u32 %group, %ctaid.x",
        "mov.u32 %local, %tid.x",
        "cvt.u64.u32 %index, %local",
        f"mad.wide.u32 %index, %group, {_WORKGROUP}, %index",
        "setp.ge.u64 %skips, %index, %count",
        "@%skips ret",
    ]
    if is_masked:
        body += (
            "add.s64 %mask, %mask, %index",
            "ld.global.u8 %value, [%mask]",
            "setp.eq.u64 %skips, %value, 0",
            "@%skips ret",
        )
    for axis in range(rank):
        body += (
            f"div.u64 %outer, %index, %extent{axis}",
            f"rem.u64 %inner, %index, %extent{axis}",
            f"mad.lo.s64 %source, %inner, %from{axis}, %source",
            f"mad.lo.s64 %target, %inner, %to{axis}, %target",
            "mov.u64 %index, %outer",
        )
    body += f"ld.global.u{8 * unit} %value, [%source]", f"st.global.u{8 * unit} [%target], %value"
    lines = [
        ".version 7.0",
        ".target sm_{}{}".format(*OLDEST_CAPABILITY),
        ".address_size 64",
        f".visible .entry {ENTRY}(",
        ",\n".join(f".param .u64 given_{name}" for name in names),
        ")\n{",
        *(f"{line};" for line in (*body, "ret")),
        "}\n",
    ]
    return "\n".join(lines).encode()
