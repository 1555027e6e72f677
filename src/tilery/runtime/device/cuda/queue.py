"""Send launches and copies to one stream, and read what a failed check has reported."""

from __future__ import annotations

import ctypes
import struct
import time
from collections import Counter
from itertools import product
from typing import Any

import numpy as np

from tilery.runtime.artifact import Failure
from tilery.runtime.device.cuda.adapters import Adapter
from tilery.runtime.device.cuda.api import checked, cuda, error_for
from tilery.runtime.device.cuda.context import Context
from tilery.runtime.device.cuda.layout import HEADER, REPORT_WORDS, WORD, PtxShader, Report
from tilery.runtime.device.interface import Allocation, Bytes, Shader

_HEADER_FORMAT = struct.Struct(f"{len(HEADER)}Q")
_SHADER_BITS = 24  # The low bits of a serial number tell the shader.
_SPIN_SECONDS = 0.02  # A longer wait sleeps between its looks,
_SLEEP_SHARE = 1 / 64  # for this share of the time so far,
_LONGEST_SLEEP = 0.005  # up to this.


class StreamQueue:
    """Implements `interface.Queue`, on the default stream, as CuPy and PyTorch do."""

    def __init__(self, adapter: Adapter, context: Context) -> None:
        self.counts: Counter[str] = Counter()
        self.failure: tuple[Failure, list[int]] | None = None
        self.may_fail = False
        self._context, self._max_groups = context, adapter.max_groups
        self._shaders: dict[Shader, int] = {}  # This numbers those that have checks.
        self._launches = 0
        doing = f"opening {adapter.name}"
        with context as driver:
            self._stream = driver.CUstream(driver.CU_STREAM_LEGACY)
            self._status = int(checked(driver.cuMemAlloc(WORD), doing))
            size, flags = REPORT_WORDS * WORD, driver.CU_MEMHOSTALLOC_DEVICEMAP
            report = checked(driver.cuMemHostAlloc(size, flags), doing)
            self._report_address = int(checked(driver.cuMemHostGetDevicePointer(report, 0), doing))
            self._report = np.ctypeslib.as_array(
                (ctypes.c_uint64 * REPORT_WORDS).from_address(report)
            )
            self._reset(driver)

    def dispatch(
        self, shader: Shader, loaded: Any, groups: tuple[int, ...], parameters: bytes
    ) -> None:
        assert isinstance(shader, PtxShader)
        if self._report[Report.CANCELLED]:
            self.finish()
        if self.failure:
            return
        self._launches += 1
        number = self._shaders.setdefault(shader, len(self._shaders)) if shader.failures else 0
        fixed = self._status, self._report_address, self._launches << _SHADER_BITS | number
        self.may_fail |= bool(shader.failures)
        with self._context as driver:
            for first in product(*map(range, (0, 0, 0), groups, self._max_groups)):
                words = np.frombuffer(_HEADER_FORMAT.pack(*fixed, *first) + parameters, np.uint64)
                start = words.ctypes.data
                pointers = np.arange(start, start + words.nbytes, WORD, dtype=np.uint64)
                left = (count - done for count, done in zip(groups, first, strict=True))
                shape = *map(min, left, self._max_groups), shader.size, 1, 1
                (status,) = driver.cuLaunchKernel(
                    loaded, *shape, 0, self._stream, pointers.ctypes.data, 0
                )
                if status:
                    raise error_for(status, f"starting {shader.name}")
                self.counts["dispatches"] += 1

    def clear(self, allocation: Allocation) -> None:
        with self._context as driver:
            outcome = driver.cuMemsetD8Async(allocation.address, 0, allocation.size, self._stream)
            checked(outcome, "clearing an array")

    def copy(self, source: Allocation, target: Allocation, size: int) -> None:
        with self._context as driver:
            outcome = driver.cuMemcpyDtoDAsync(target.address, source.address, size, self._stream)
            checked(outcome, "copying an array")

    def upload(self, source: Bytes, allocation: Allocation, offset: int) -> None:
        ends = allocation.address + offset, source.ctypes.data
        self._transfer(cuda().cuMemcpyHtoDAsync, *ends, source.size)
        self.counts["bytes in"] += source.size

    def download(self, allocation: Allocation, offset: int, target: Bytes) -> None:
        ends = target.ctypes.data, allocation.address + offset
        self._transfer(cuda().cuMemcpyDtoHAsync, *ends, target.size)
        self.counts["bytes out"] += target.size

    def _transfer(self, copy: Any, target: int, source: int, size: int) -> None:
        # The copy may wait for the kernels before it, and Ctrl-C would not be heard meanwhile.
        self.finish()
        with self._context as driver:
            try:
                checked(copy(target, source, size, self._stream), "copying an array")
            finally:  # If the host's memory is pinned, the copy has only begun.
                outcome = driver.cuStreamSynchronize(self._stream)
            checked(outcome, "copying an array")

    def finish(self) -> None:
        with self._context as driver:
            self._wait(driver)
            self.may_fail = False
            is_cancelled, serial, number = self._report[: Report.VALUES].tolist()
            if serial and not is_cancelled:
                shader = list(self._shaders)[serial & (1 << _SHADER_BITS) - 1]
                self.failure = shader.failures[number], self._report[Report.VALUES :].tolist()
            if serial or is_cancelled:
                self._reset(driver)

    def cancel(self) -> None:
        """End the `while` loops. A launch cannot be taken back, so the next one waits for all."""
        self._report[Report.CANCELLED] = 1

    def _wait(self, driver: Any) -> None:
        """Poll, since the driver's own wait would not return for Ctrl-C."""
        start = time.perf_counter()
        while status := driver.cuStreamQuery(self._stream)[0]:
            if status != driver.CUresult.CUDA_ERROR_NOT_READY:
                raise error_for(status, "running a kernel")
            if (waited := time.perf_counter() - start) > _SPIN_SECONDS:
                time.sleep(min(waited * _SLEEP_SHARE, _LONGEST_SLEEP))

    def _reset(self, driver: Any) -> None:
        """Clear the status and the report. No kernel may be running."""
        checked(driver.cuMemsetD8Async(self._status, 0, WORD, self._stream), "clearing the status")
        self._report[:] = 0
