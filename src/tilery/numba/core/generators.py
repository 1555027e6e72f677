"""Lets Python iterate over a compiled generator.

Compiled code cannot return half-way. So it loops over the generator on a thread of its own, and
waits there at each item until Python asks for the next. Only one of the two threads runs at a time.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any

from tilery.numba.random_state import generators
from tilery.runtime.threads import limits

_END = object()
_running = threading.local()


def drive(function: Any, is_run: bool, /, *args: Any, **keywords: Any) -> None:
    """This is what is compiled."""
    if is_run:
        for item in function(*args, **keywords):
            hand_over(item)


def hand_over(item: object) -> None:
    """Give an item to Python. Raise GeneratorExit if it wants no more."""
    _running.coroutine.suspend(item)


class _Coroutine:
    """A call that runs by turns with its consumer, and has that thread's random state and limit."""

    def __init__(self, call: Callable[[], None]) -> None:
        self._requests: SimpleQueue[tuple[Any, int] | None] = SimpleQueue()
        self._replies: SimpleQueue[tuple[Any, object, BaseException | None]] = SimpleQueue()
        threading.Thread(target=self._run, args=(call,), daemon=True).start()

    def resume(self) -> object:
        self._requests.put((generators.exchange(), limits().this_thread))
        state, item, error = self._replies.get()
        generators.exchange(state)
        if error:
            raise error
        return item

    def close(self) -> None:
        self._requests.put(None)

    def suspend(self, item: object) -> None:
        self._replies.put((generators.exchange(), item, None))
        self._wait()

    def _wait(self) -> None:
        if (request := self._requests.get()) is None:
            raise GeneratorExit
        state, limits().this_thread = request
        generators.exchange(state)

    def _run(self, call: Callable[[], None]) -> None:
        _running.coroutine = self
        try:
            self._wait()
            call()
        except BaseException as error:
            self._replies.put((generators.exchange(), _END, error))
        else:
            self._replies.put((generators.exchange(), _END, None))


def items_of(call: Callable[[], None]) -> Iterator[Any]:
    """Yield what a call hands over."""
    coroutine = _Coroutine(call)
    try:
        while (item := coroutine.resume()) is not _END:
            yield item
    finally:
        coroutine.close()
