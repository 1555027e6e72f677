"""Order the legacy default stream with the streams of other libraries."""

from __future__ import annotations

from typing import Any

from tilery.runtime.device.cuda.api import checked, error_for
from tilery.runtime.device.cuda.commands import LEGACY_STREAM
from tilery.runtime.device.cuda.context import Context

_DOING = "ordering two streams"


class EventStreams:
    """Implements `interface.Streams`. DLPack's numbers for streams are the driver's handles."""

    own = LEGACY_STREAM

    def __init__(self, context: Context) -> None:
        self._context = context
        self._spare_events: list[Any] = []

    def order(self, earlier: int, later: int) -> None:
        if earlier != later:
            with self._context as driver:
                event = self._recorded(driver, earlier)
                checked(driver.cuStreamWaitEvent(driver.CUstream(later), event, 0), _DOING)
            self._spare_events.append(event)  # A wait is not affected by a later record.

    def mark(self) -> object:
        with self._context as driver:
            return self._recorded(driver, self.own)

    def has_passed(self, mark: Any) -> bool:
        with self._context as driver:
            (status,) = driver.cuEventQuery(mark)
        if status == driver.CUresult.CUDA_ERROR_NOT_READY:
            return False
        if status:
            raise error_for(status, "running a kernel")
        self._spare_events.append(mark)
        return True

    def finish_all(self) -> None:
        with self._context as driver:
            checked(driver.cuCtxSynchronize(), "waiting for the device")

    def _recorded(self, driver: Any, stream: int) -> Any:
        flags = driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
        spares = self._spare_events
        event = spares.pop() if spares else checked(driver.cuEventCreate(flags), _DOING)
        checked(driver.cuEventRecord(event, driver.CUstream(stream)), _DOING)
        return event
