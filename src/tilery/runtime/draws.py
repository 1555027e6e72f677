"""Lends NumPy's bit generators to compiled code, which draws from them with NumPy's C functions.

A generator reaches compiled code as the address of its state. Its lock is held during the call,
but for a moment now and then.

An undone call puts a generator back as it was. So a call that may be undone keeps the lock
throughout, or for `random` the GIL, unless it may be waiting for another thread. If that thread has
drawn, to put the generator back would repeat its numbers, so the call's own are then passed over.
"""

from __future__ import annotations

import ctypes
import pickle
import random
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np

from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import Capture, Lookup, Reference
from tilery.abi.signature import Sig
from tilery.errors import InternalError
from tilery.runtime.linker import python_api
from tilery.runtime.native.handover import LAST_SEEN

# These attributes lead from a generator to that address.
STATE = ("bit_generator", "ctypes", "bit_generator", "value")
_PAUSE = 1e-4  # In so many seconds, a thread that waits for a lock can wake and take it.
_ATTEMPTS = 1000
_BINOMIAL_WORDS = 64  # This is ample room for NumPy's `binomial_t`, which has 17.


class StandIn(tuple[int]):
    """Takes the place of an argument that is a `Generator`, for compiled code."""

    _fields = ("state",)
    bit_generator: Any


class _State(ctypes.c_int64):
    """The first word of the state of a generator that a kernel has made, which it keeps alive."""

    generator: Any
    spare: Any = None  # A `RandomState` has one, like that of `_Spare`.


class _Functions:
    """Each attribute is the address of the C function of that name, as NumPy's own code sees it."""

    def __getattr__(self, name: str) -> int:
        from numpy.random import _generator

        function = getattr(ctypes.CDLL(_generator.__file__), name)
        address = vars(self)[name] = ctypes.cast(function, ctypes.c_void_p).value or 0
        return address


class _Binomials(threading.local):
    """Holds the set-up of this thread's last binomial draw, which NumPy's functions reuse."""

    def __init__(self) -> None:
        self._setup = (ctypes.c_int64 * _BINOMIAL_WORDS)()
        self.address = ctypes.addressof(self._setup)


class _Spare(threading.local):
    """Holds whether a normal deviate is left over from the last pair, and its value.

    A call takes it from the generator, so that no other thread gets it too.
    """

    def __init__(self) -> None:
        self.spare = np.zeros(2)


class _Legacy(_Spare):
    """Holds the state that the functions of `np.random` draw from."""

    @property
    def bit_generator(self) -> Any:
        return np.random.mtrand.get_bit_generator()

    @property
    def spare_address(self) -> int:
        return ctypes.addressof(_spare_in(np.random.mtrand._rand)[0])

    def take_spare(self) -> None:
        _take_spare(np.random.mtrand._rand, self.spare)

    def return_spare(self) -> None:
        _return_spare(np.random.mtrand._rand, self.spare)

    def seed(self, value: int) -> None:
        with locks.released():
            np.random.seed(value)
        self.spare[:] = 0


def _take_spare(generator: Any, spare: Any) -> None:
    flag, deviate = _spare_in(generator)
    spare[:] = flag.value, deviate.value
    flag.value, deviate.value = 0, 0.0


def _return_spare(generator: Any, spare: Any) -> None:
    if spare[0]:
        flag, deviate = _spare_in(generator)
        flag.value, deviate.value = 1, spare[1]


def _spare_in(generator: Any) -> tuple[ctypes.c_int, ctypes.c_double]:
    """Return where a `RandomState` has its spare deviate. `get_state` takes 100 microseconds."""
    flag, deviate = (id(generator) + offset for offset in _spare_offsets())
    return ctypes.c_int.from_address(flag), ctypes.c_double.from_address(deviate)


@cache
def _spare_offsets() -> tuple[int, int]:
    probe: Any = np.random.RandomState(0)
    probe.standard_normal()
    memory = ctypes.string_at(id(probe), type(probe).__basicsize__)
    deviate = memory.find(bytes(ctypes.c_double(probe.get_state(legacy=False)["gauss"])))
    flag = deviate - ctypes.sizeof(ctypes.c_double)
    if flag < 0 or not memory.startswith(bytes(ctypes.c_int(1)), flag):
        raise InternalError("this NumPy keeps the state of `np.random` in an unknown way")
    return flag, deviate


class _Standard(_Spare):
    """Mirrors the generator behind Python's `random`. `native.handover` copies the state."""

    original: Any = random.seed.__self__  # type: ignore[attr-defined]
    own_address = id(original) + object.__basicsize__

    @cached_property
    def bit_generator(self) -> Any:
        return _mirror()

    @cached_property
    def watch(self) -> Any:
        return (ctypes.c_int64 * 2)()

    @cached_property
    def watch_address(self) -> int:
        return ctypes.addressof(self.watch)

    @cached_property
    def mirror_address(self) -> int:
        return int(self.bit_generator.ctypes.state_address)

    def seed(self, value: int) -> None:
        random.seed(value)
        self.watch[LAST_SEEN] = ctypes.c_int64.from_address(self.own_address).value
        self.spare[:] = 0


@cache
def _mirror() -> Any:
    """Return NumPy's Mersenne Twister, once CPython's is seen to be a position and 624 words."""
    words = np.asarray((ctypes.c_uint32 * 625).from_address(standard.own_address))
    for _ in range(_ATTEMPTS):  # Another thread may draw meanwhile.
        if tuple(np.roll(words, -1)) == random.getstate()[1]:
            return np.random.MT19937(0)
    raise InternalError("this Python keeps the state of `random` in an unknown way")


class _Locks(threading.local):
    """Holds the locks of the generators that this thread's calls draw from."""

    def __init__(self) -> None:
        # `native.loans` adds a pair for each call: the bit generators whose locks it holds, and the
        # earlier states of those that nobody else has drawn from.
        self.calls: list[tuple[list[Any], dict[Any, Any]]] = []

    @property
    def held(self) -> list[Any]:
        return self.calls[-1][0] if self.calls else []

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let other threads draw, or NumPy's own methods, whose lock may not be re-entrant."""
        held = self.held
        generators = held.copy()
        while held:
            held.pop().lock.release()
        try:
            yield
        finally:
            for generator in generators:
                generator.lock.acquire()
                held.append(generator)


functions, legacy, standard, binomials = _Functions(), _Legacy(), _Standard(), _Binomials()
locks = _Locks()
_capsule_pointer = python_api(
    "PyCapsule_GetPointer", ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p
)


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


def bit_generators_of(captures: Iterable[Capture]) -> list[Reference]:
    """Return where the bit generators are whose states are among these captures."""
    states = (x.reference for x in captures if x.reference.attributes[-len(STATE) :] == STATE)
    return [replace(found, attributes=found.attributes[: 1 - len(STATE)]) for found in states]


def may_draw(arguments: Iterable[Sig], captures: Iterable[Capture]) -> bool:
    """Return whether code with these inputs uses a generator."""
    is_given = any(isinstance(sig, TupleSig) and sig.cls is StandIn for sig in arguments)
    return is_given or bool(bit_generators_of(captures))


def let_others_draw() -> None:
    """Release, for a moment, the locks that the running call holds."""
    saved = locks.calls[-1][1] if locks.calls else {}
    states = {x: pickle.dumps(x.state) for x in locks.held if x in saved}
    with locks.released():
        time.sleep(_PAUSE)
    for generator, state in states.items():
        if pickle.dumps(generator.state) != state:
            del saved[generator]


@cache
def plain_states() -> dict[type, tuple[int, int]]:
    """Return the offset and the size of the state within each of NumPy's own bit generators.

    A copy of those bytes takes far less time than reading `state`.
    """
    classes = map(vars(np.random).__getitem__, ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64"))
    start = np.random.BitGenerator.__basicsize__
    return {cls: (start, cls.__basicsize__ - start) for cls in classes}


def rewind(saved: dict[Any, Any]) -> None:
    """Put back the states that were saved before a call that has been undone."""
    for generator, state in saved.items():
        if span := plain_states().get(type(generator)):
            ctypes.memmove(id(generator) + span[0], state, len(state))
        else:
            generator.state = state


def seed(name: str, value: int) -> None:
    """Seed the generator named "legacy" or "standard", for compiled code."""
    (legacy if name == "legacy" else standard).seed(value)


def new_generator(seed: Any) -> Any:
    """Make a generator for compiled code. Return a view of its state, which keeps it alive."""
    generator = np.random.default_rng(seed)
    return _view_of_state(generator, generator.bit_generator, None)


def new_random_state(seed: Any) -> Any:
    """Do the same for a `RandomState`."""
    generator: Any = np.random.RandomState(seed)
    return _view_of_state(generator, generator._bit_generator, np.zeros(2))


def _view_of_state(generator: Any, bits: Any, spare: Any) -> Any:
    state: Any = _State.from_address(_capsule_pointer(bits.capsule, b"BitGenerator"))
    state.generator, state.spare = generator, spare
    return np.ndarray(1, np.int64, state)


def _viewed(state: Any) -> Any:
    while isinstance(state, np.ndarray):
        state = state.base
    return state


def spare_of(state: Any) -> Any:
    return _viewed(state).spare[:]


def call_method(name: str, state: Any, /, **arguments: object) -> Any:
    """Call a method of the generator whose state compiled code has: its address, or a view."""
    if isinstance(state, np.ndarray):
        own = _viewed(state)
        if own.spare is None:
            return getattr(own.generator, name)(**arguments)
        _return_spare(own.generator, own.spare)
        try:
            return getattr(own.generator, name)(**arguments)
        finally:
            _take_spare(own.generator, own.spare)
    bits = next(x for x in locks.held if x.ctypes.bit_generator.value == state)
    with locks.released():
        return getattr(np.random.Generator(bits), name)(**arguments)


def call_legacy(name: str, /, **arguments: object) -> Any:
    """Call a function of `np.random`, for compiled code that has been lent the spare deviate."""
    legacy.return_spare()
    try:
        with locks.released():
            return getattr(np.random.mtrand._rand, name)(**arguments)
    finally:
        legacy.take_spare()
