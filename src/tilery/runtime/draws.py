"""Lends NumPy's bit generators to compiled code, which draws from them with NumPy's C functions.

A generator reaches compiled code as the address of its state. Its lock is held for the whole call.
"""

from __future__ import annotations

import ctypes
import random
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from tilery.abi.references import Capture, Lookup, Reference, resolve
from tilery.errors import CallUndone, InternalError

# These attributes lead from a generator to that address.
STATE = ("bit_generator", "ctypes", "bit_generator", "value")


class StandIn(tuple[int]):
    """Takes the place of an argument that is a `Generator`, for compiled code."""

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
    """Holds the state that the functions of `np.random` draw from."""

    # This holds whether a normal deviate is left over from the last pair, and its value.
    spare = np.zeros(2)

    @property
    def bit_generator(self) -> Any:
        return np.random.mtrand.get_bit_generator()

    @contextmanager
    def lent(self) -> Iterator[None]:
        state: Any = np.random.get_state(legacy=False)
        self.spare[:] = state["has_gauss"], state["gauss"]
        try:
            yield
        finally:
            spare = {"has_gauss": int(self.spare[0]), "gauss": self.spare[1]}
            np.random.set_state({**np.random.get_state(legacy=False), **spare})

    def seed(self, value: int) -> None:
        """Seed the generator. The caller holds its lock, which is not always re-entrant."""
        lock = self.bit_generator.lock
        lock.release()
        try:
            np.random.seed(value)
        finally:
            lock.acquire()
        self.spare[:] = 0


class _Standard:
    """Mirrors the generator behind Python's `random`, and holds its state during a call."""

    spare = np.zeros(2)
    _original: Any = random.seed.__self__  # type: ignore[attr-defined]

    @cached_property
    def bit_generator(self) -> Any:
        return np.random.MT19937(0)

    @cached_property
    def _states(self) -> tuple[Any, Any]:
        """Return both states: 624 words and a position, which CPython has first and NumPy last.

        Copying through `getstate` and `setstate` would make 1,250 ints for each call.
        """
        addresses = (
            id(self._original) + object.__basicsize__,
            self.bit_generator.ctypes.state_address,
        )
        theirs, ours = (np.asarray((ctypes.c_uint32 * 625).from_address(x)) for x in addresses)
        if tuple(np.roll(theirs, -1)) != random.getstate()[1]:
            raise InternalError("this Python keeps the state of `random` in an unknown way")
        return theirs, ours

    def _borrow(self) -> None:
        (theirs, ours), spare = self._states, self._original.gauss_next
        ours[:-1], ours[-1] = theirs[1:], theirs[0]
        self.spare[:] = spare is not None, spare or 0.0

    @contextmanager
    def lent(self) -> Iterator[None]:
        self._borrow()
        try:
            yield
        finally:
            theirs, ours = self._states
            theirs[1:], theirs[0] = ours[:-1], ours[-1]
            self._original.gauss_next = float(self.spare[1]) if self.spare[0] else None

    def seed(self, value: int) -> None:
        random.seed(value)
        self._borrow()


functions, legacy, standard = _Functions(), _Legacy(), _Standard()


def reference(name: str, *attributes: str) -> Reference:
    """Return a reference to one of this module's globals."""
    return Reference(reference, Lookup.GLOBAL, name, attributes)  # type: ignore[arg-type]


def is_generator(value: object) -> bool:
    """Return whether the value is a `Generator`, without the slow import of `np.random`."""
    return type(value).__name__ == "Generator" and type(value) is np.random.Generator


def stand_in(value: Any) -> object:
    if not is_generator(value):
        return value
    found = StandIn([value.bit_generator.ctypes.bit_generator.value])
    found.bit_generator = value.bit_generator
    return found


def guarded(
    run: Callable[..., Any], captures: Iterable[Capture], *, always: bool, may_undo: bool
) -> Callable[..., Any]:
    """Return `run`, wrapped in the locks of the generators that it uses, if it uses any."""
    references = {capture.reference for capture in captures}
    sources = [
        replace(found, attributes=found.attributes[: 1 - len(STATE)])
        for found in references
        if found.attributes[-len(STATE) :] == STATE
    ]
    if not sources and not always:
        return run
    # NumPy's own generator is drawn from in place, so only its spare deviate has to be lent.
    lenders: list[_Legacy | _Standard] = [legacy] * (reference("legacy", "spare") in references)
    lenders += [standard] * (reference("standard", *STATE) in references)

    def run_locked(*values: object) -> Any:
        __tracebackhide__ = True
        generators = {value.bit_generator for value in values if isinstance(value, StandIn)}
        with ExitStack() as held:
            for source in sources:
                with suppress(NameError, AttributeError):  # Then `run` will not match either.
                    generators.add(resolve(source))
            for generator in sorted(generators, key=id):  # One order prevents deadlock.
                held.enter_context(generator.lock)
            for lender in lenders:
                held.enter_context(lender.lent())
            if may_undo:
                held.enter_context(_rewound_on_undo(generators, lenders))
            return run(*values)

    return run_locked


@contextmanager
def _rewound_on_undo(
    generators: Iterable[Any], lenders: Iterable[_Legacy | _Standard]
) -> Iterator[None]:
    states = [(generator, generator.state) for generator in generators]
    spares = [(lender, lender.spare.copy()) for lender in lenders]
    try:
        yield
    except CallUndone:
        for generator, state in states:
            generator.state = state
        for lender, spare in spares:
            lender.spare[:] = spare
        raise


def seed(name: str, value: int) -> None:
    """Seed the generator named "legacy" or "standard", for compiled code."""
    (legacy if name == "legacy" else standard).seed(value)
