"""Set up `commands.py`, send copies to the same stream, and read what a failed check reports."""

from __future__ import annotations

import ctypes
import time
from collections import Counter
from typing import Any

import numpy as np

from tilery.abi.native.writer import RecordWriter, fields_of
from tilery.runtime.device.cuda import commands
from tilery.runtime.device.cuda.adapters import Adapter
from tilery.runtime.device.cuda.api import address_of, checked, cuda, error_for
from tilery.runtime.device.cuda.commands import CudaQueue
from tilery.runtime.device.cuda.context import Context
from tilery.runtime.device.cuda.layout import REPORT_WORDS, WORD, Report
from tilery.runtime.device.interface import Bytes, FailedCheck
from tilery.runtime.device.routines import library

_LARGEST_ELEMENT = 16  # It is fetched to a place behind the report.
_SPIN_SECONDS = 0.02  # A longer wait sleeps between its looks,
_SLEEP_SHARE = 1 / 64  # for this share of the time so far,
_LONGEST_SLEEP = 0.005  # up to this.


class StreamQueue:
    """Implements `interface.Queue`, on the default stream, as CuPy and PyTorch do."""

    def __init__(self, adapter: Adapter, context: Context, *, is_only_device: bool) -> None:
        self._moved: Counter[str] = Counter()
        doing = f"opening {adapter.name}"
        with context as driver:
            self._stream = driver.CUstream(commands.LEGACY_STREAM)
            self._status = int(checked(driver.cuMemAlloc(WORD), doing))
            size, flags = REPORT_WORDS * WORD + _LARGEST_ELEMENT, driver.CU_MEMHOSTALLOC_DEVICEMAP
            report = checked(driver.cuMemHostAlloc(size, flags), doing)
            report_address = int(checked(driver.cuMemHostGetDevicePointer(report, 0), doing))
            self._report = np.ctypeslib.as_array(
                (ctypes.c_uint64 * REPORT_WORDS).from_address(report)
            )
            event = checked(
                driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING), doing
            )
            self._reset()
        self._writer = writer = RecordWriter(library().address)
        address = writer.record(
            CudaQueue,
            begin_launch=commands.begin_cuda_launch,
            launch_part=commands.launch_cuda_part,
            clear_block=commands.clear_cuda_block,
            flush_queue=commands.flush_cuda_queue,
            wait_briefly=commands.wait_briefly_for_cuda,
            fetch_element=commands.fetch_cuda_element,
            element_place=report + REPORT_WORDS * WORD,
            order_streams=commands.order_cuda_streams,
            ordering_event=int(event),
            enter_queue=commands.enter_cuda_queue,
            leave_queue=commands.leave_cuda_queue,
            holds_address=commands.holds_cuda_address,
            max_groups=writer.words(adapter.max_groups),
            failure_flag=report + Report.SERIAL * WORD,
            primary_context=int(context.handle),
            device_ordinal=adapter.number,
            is_only_device=is_only_device,
            status_address=self._status,
            report_address=report_address,
            **{x: address_of(x) for x in CudaQueue.__annotations__ if x.startswith("cu")},
        )
        self.native = fields_of(CudaQueue).from_address(address)

    @property
    def counts(self) -> Counter[str]:
        return self._moved + Counter(dispatches=self.native.dispatch_count)

    def check(self, code: int) -> None:
        raise error_for(code, "queueing a command")

    def copy(self, source: int, target: int, size: int) -> None:
        checked(cuda().cuMemcpyDtoDAsync(target, source, size, self._stream), "copying an array")

    def upload(self, source: Bytes, target: int) -> None:
        self._transfer(cuda().cuMemcpyHtoDAsync, target, source.ctypes.data, source.size)
        self._moved["bytes in"] += source.size

    def download(self, source: int, target: Bytes) -> None:
        self._transfer(cuda().cuMemcpyDtoHAsync, target.ctypes.data, source, target.size)
        self._moved["bytes out"] += target.size

    def _transfer(self, copy: Any, target: int, source: int, size: int) -> None:
        # The copy may wait for the kernels before it, and Ctrl-C would not be heard meanwhile.
        self.finish()
        try:
            checked(copy(target, source, size, self._stream), "copying an array")
        finally:  # If the host's memory is pinned, the copy has only begun.
            outcome = cuda().cuStreamSynchronize(self._stream)
        checked(outcome, "copying an array")

    def finish(self) -> None:
        """Poll, since the driver's own wait would not return for Ctrl-C."""
        start = time.perf_counter()
        while status := cuda().cuStreamQuery(self._stream)[0]:
            if status != commands.NOT_READY:
                raise error_for(status, "running a kernel")
            if (waited := time.perf_counter() - start) > _SPIN_SECONDS:
                time.sleep(min(waited * _SLEEP_SHARE, _LONGEST_SLEEP))

    def cancel(self) -> None:
        """End the `while` loops. A launch cannot be taken back, so the next call waits for all."""
        self._report[Report.CANCELLED] = 1

    def take_failure(self) -> FailedCheck | None:
        is_cancelled, serial, number = self._report[: Report.VALUES].tolist()
        if not (serial or is_cancelled):
            return None
        shader = serial % (1 << commands.SHADER_BITS)
        found = FailedCheck(shader, number, self._report[Report.VALUES :].tolist())
        self._reset()
        return None if is_cancelled else found

    def _reset(self) -> None:
        """Clear the status and the report. No kernel may be running."""
        checked(cuda().cuMemsetD8Async(self._status, 0, WORD, self._stream), "clearing the status")
        self._report[:] = 0
