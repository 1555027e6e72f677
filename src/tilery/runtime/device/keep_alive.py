"""Keeps the arguments of calls that have returned alive, until the device has done with them.

An array on the queue's own stream needs none of this: its memory is reused in that stream's order.
"""

from __future__ import annotations

import atexit
import os
import threading
import time
from collections import deque

from tilery.errors import DeviceError
from tilery.runtime.device.interface import Streams

_MAX_CALLS = 8  # A caller that gets further ahead of the device waits, so that memory is bounded.
_LOOK_SECONDS, _WAIT_SECONDS = 0.005, 0.00005

_lock = threading.Lock()
_held: deque[tuple[Streams, object, object]] = deque()
_releaser: threading.Thread | None = None


def hold(streams: Streams, keepers: object) -> None:
    """Keep some objects until the device has run all that is queued now."""
    global _releaser
    while _release_done() >= _MAX_CALLS:
        time.sleep(_WAIT_SECONDS)
    with _lock:
        _held.append((streams, streams.mark(), keepers))
        if not _releaser:
            _releaser = threading.Thread(target=_release_all, name="tilery-release", daemon=True)
            _releaser.start()


def _release_done() -> int:
    """Drop what the device has done with, and return how many calls are left."""
    done = []  # Their finalisers run once the lock is free.
    with _lock:
        while _held and _has_passed(*_held[0][:2]):
            done.append(_held.popleft())
        return len(_held)


def _has_passed(streams: Streams, mark: object) -> bool:
    try:
        return streams.has_passed(mark)
    except DeviceError:  # The next call reports it.
        return True


def _release_all() -> None:
    global _releaser
    while True:
        time.sleep(_LOOK_SECONDS)
        _release_done()
        with _lock:
            if not _held:
                _releaser = None
                return


@atexit.register
def _finish() -> None:
    if thread := _releaser:
        thread.join()


def _start_afresh() -> None:
    global _lock, _releaser
    _lock, _releaser = threading.Lock(), None
    _held.clear()


os.register_at_fork(after_in_child=_start_afresh)
