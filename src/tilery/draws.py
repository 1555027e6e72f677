"""Lends NumPy's bit generators to compiled code, which draws from them with NumPy's C functions.

A generator reaches compiled code as the address of its state. Its lock is held for the whole call.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from tilery.signature import Capture, Reference
from tilery.values import resolve

STATE = ("bit_generator", "ctypes", "bit_generator", "value")  # from a generator to that address


class StandIn(tuple[int]):
    """What compiled code gets for an argument that is a `Generator`."""

    _fields = ("state",)
    bit_generator: Any


class _Functions:
    """Each attribute is the address of the C function of that name, as NumPy's own code sees it."""

    def __getattr__(self, name: str) -> int:
        from numpy.random import _generator

        function = getattr(ctypes.CDLL(_generator.__file__), name)
        address = vars(self)[name] = ctypes.cast(function, ctypes.c_void_p).value or 0
        return address


class _Legacy:
    """What the functions of `np.random` draw from."""

    spare = np.zeros(2)  # whether a normal deviate is left over from the last pair, and its value

    @property
    def bit_generator(self) -> Any:
        return np.random.mtrand.get_bit_generator()


functions, legacy = _Functions(), _Legacy()


def reference(name: str, *attributes: str) -> Reference:
    """To one of this module's globals."""
    return Reference(reference, "global", name, attributes)  # type: ignore[arg-type]


def is_generator(value: object) -> bool:
    """Without importing `np.random`, which takes time."""
    return type(value).__name__ == "Generator" and type(value) is np.random.Generator


def stand_in(value: Any) -> object:
    if not is_generator(value):
        return value
    found = StandIn([value.bit_generator.ctypes.bit_generator.value])
    found.bit_generator = value.bit_generator
    return found


def guarded(
    run: Callable[..., Any], captures: Iterable[Capture], *, always: bool
) -> Callable[..., Any]:
    """`run`, with the locks of the generators that it uses; or `run` itself if there are none."""
    references = {capture.reference for capture in captures}
    sources = [
        replace(found, attributes=found.attributes[: 1 - len(STATE)])
        for found in references
        if found.attributes[-len(STATE) :] == STATE
    ]
    if not sources and not always:
        return run
    needs_spare = reference("legacy", "spare") in references

    def run_locked(*values: object) -> Any:
        __tracebackhide__ = True
        generators = {value.bit_generator for value in values if isinstance(value, StandIn)}
        with ExitStack() as held:
            for source in sources:
                with suppress(NameError, AttributeError):  # then `run` will not match either
                    generators.add(resolve(source))
            for generator in sorted(generators, key=id):  # in one order, against deadlock
                held.enter_context(generator.lock)
            if needs_spare:
                held.enter_context(_spare_lent())
            return run(*values)

    return run_locked


@contextmanager
def _spare_lent() -> Iterator[None]:
    state: Any = np.random.get_state(legacy=False)
    legacy.spare[:] = state["has_gauss"], state["gauss"]
    try:
        yield
    finally:
        spare = {"has_gauss": int(legacy.spare[0]), "gauss": legacy.spare[1]}
        np.random.set_state({**np.random.get_state(legacy=False), **spare})


def seed(value: int) -> None:
    """`np.random.seed` from compiled code, which holds a lock that is not always re-entrant."""
    lock = legacy.bit_generator.lock
    lock.release()
    try:
        np.random.seed(value)
    finally:
        lock.acquire()
    legacy.spare[:] = 0
