"""Lends NumPy's bit generators to compiled code, which draws from them with NumPy's C functions.

A generator reaches compiled code as the address of its state. Its lock is held during the call,
but for a moment now and then.

An undone call puts a generator back as it was, unless another thread has drawn from it meanwhile.
That would repeat the other's numbers, so the call's own are then passed over.
"""

from __future__ import annotations

import ctypes
import pickle
import random
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache, cached_property
from types import FunctionType
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import Capture, Lookup, Reference, resolve
from tilery.abi.signature import Sig
from tilery.abi.weak_values import weakly
from tilery.errors import CallUndone, InternalError
from tilery.runtime.linker import python_api
from tilery.runtime.native.handover import LAST_SEEN, OTHERS_DREW

# These attributes lead from a generator to that address.
STATE = ("bit_generator", "ctypes", "bit_generator", "value")
_PAUSE = 1e-4  # In so many seconds, a thread that waits for a lock can wake and take it.
_ATTEMPTS = 1000
_BINOMIAL_WORDS = 64  # This is ample room for NumPy's `binomial_t`, which has 17.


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

    @contextmanager
    def lent(self) -> Iterator[None]:
        self.take_spare()
        try:
            yield
        finally:
            self.return_spare()

    def take_spare(self) -> None:
        flag, deviate = _legacy_spare()
        self.spare[:] = flag.value, deviate.value
        flag.value, deviate.value = 0, 0.0

    def return_spare(self) -> None:
        if self.spare[0]:
            flag, deviate = _legacy_spare()
            flag.value, deviate.value = 1, self.spare[1]

    def seed(self, value: int) -> None:
        with _locks.released():
            np.random.seed(value)
        self.spare[:] = 0


@cache
def _legacy_spare() -> tuple[ctypes.c_int, ctypes.c_double]:
    """Return where `np.random` keeps its spare deviate. `get_state` would take 100 microseconds."""
    probe: Any = np.random.RandomState(0)
    probe.standard_normal()
    memory = ctypes.string_at(id(probe), type(probe).__basicsize__)
    deviate = memory.find(bytes(ctypes.c_double(probe.get_state(legacy=False)["gauss"])))
    flag = deviate - ctypes.sizeof(ctypes.c_double)
    if flag < 0 or not memory.startswith(bytes(ctypes.c_int(1)), flag):
        raise InternalError("this NumPy keeps the state of `np.random` in an unknown way")
    start = id(np.random.mtrand._rand)
    return ctypes.c_int.from_address(start + flag), ctypes.c_double.from_address(start + deviate)


class _Standard(_Spare):
    """Mirrors the generator behind Python's `random`. `native.handover` copies the state."""

    _original: Any = random.seed.__self__  # type: ignore[attr-defined]
    own_address = id(_original) + object.__basicsize__

    @property
    def bit_generator(self) -> Any:
        return _mirror()[0]

    @cached_property
    def watch(self) -> Any:
        return (ctypes.c_int64 * 2)()

    @cached_property
    def watch_address(self) -> int:
        return ctypes.addressof(self.watch)

    def start_watching(self, state: Any) -> None:
        self.watch[LAST_SEEN], self.watch[OTHERS_DREW] = state[:2].view(np.int64)[0], False

    def have_others_drawn(self) -> bool:
        latest = ctypes.c_int64.from_address(self.own_address).value
        return bool(self.watch[OTHERS_DREW] or self.watch[LAST_SEEN] != latest)

    @cached_property
    def mirror_address(self) -> int:
        return int(self.bit_generator.ctypes.state_address)

    @property
    def state(self) -> Any:
        """A copy of CPython's state. Going through `getstate` would make 625 ints for each call."""
        return _mirror()[1].copy()

    @state.setter
    def state(self, words: Any) -> None:
        _mirror()[1][:] = words

    @contextmanager
    def lent(self) -> Iterator[None]:
        spare, self._original.gauss_next = self._original.gauss_next, None
        self.spare[:] = spare is not None, spare or 0.0
        try:
            yield
        finally:
            if self.spare[0]:
                self._original.gauss_next = float(self.spare[1])

    def seed(self, value: int) -> None:
        random.seed(value)
        self.watch[LAST_SEEN] = ctypes.c_int64.from_address(self.own_address).value
        self.spare[:] = 0


@cache
def _mirror() -> tuple[Any, Any]:
    """Return NumPy's Mersenne Twister, and a view of CPython's position and 624 words."""
    words = np.asarray((ctypes.c_uint32 * 625).from_address(standard.own_address))
    for _ in range(_ATTEMPTS):  # Another thread may draw meanwhile.
        if tuple(np.roll(words, -1)) == random.getstate()[1]:
            return np.random.MT19937(0), words
    raise InternalError("this Python keeps the state of `random` in an unknown way")


class _Locks(threading.local):
    """Holds the locks of the generators that this thread's innermost call draws from."""

    def __init__(self) -> None:
        self.held: list[Any] = []  # These are the bit generators.
        self.rewindable: set[Any] = set()  # Nobody else has drawn from these during the call.

    @contextmanager
    def holding(self, generators: Iterable[Any]) -> Iterator[None]:
        outer, self.held = self.held, []
        try:
            self._acquire(sorted(generators, key=id))  # One order prevents deadlock.
            yield
        finally:
            self._release()
            self.held = outer

    @contextmanager
    def released(self) -> Iterator[None]:
        """Let other threads draw, or NumPy's own methods, whose lock may not be re-entrant."""
        generators = self.held.copy()
        self._release()
        try:
            yield
        finally:
            self._acquire(generators)

    def _acquire(self, generators: Iterable[Any]) -> None:
        for generator in generators:
            generator.lock.acquire()
            self.held.append(generator)

    def _release(self) -> None:
        while self.held:
            self.held.pop().lock.release()


functions, legacy, standard, binomials = _Functions(), _Legacy(), _Standard(), _Binomials()
_locks = _Locks()
_made: WeakValueDictionary[int, Any] = WeakValueDictionary()  # Kernels have made these states.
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


def _is_state(found: Reference) -> bool:
    return found.attributes[-len(STATE) :] == STATE


def _source_of(found: Reference) -> dict[int, object]:
    return {id(found.source): found.source} if isinstance(found.source, FunctionType) else {}


def may_draw(arguments: Iterable[Sig], captures: Iterable[Capture]) -> bool:
    """Return whether code with these inputs uses a generator."""
    is_given = any(isinstance(sig, TupleSig) and sig.cls is StandIn for sig in arguments)
    return is_given or any(_is_state(capture.reference) for capture in captures)


def let_others_draw() -> None:
    """Release, for a moment, the locks that the running call holds."""
    states = {generator: pickle.dumps(generator.state) for generator in _locks.rewindable}
    with _locks.released():
        time.sleep(_PAUSE)
    _locks.rewindable -= {x for x, state in states.items() if pickle.dumps(x.state) != state}


def guarded(
    run: Callable[..., Any], captures: Iterable[Capture], *, always: bool, may_undo: bool
) -> Callable[..., Any]:
    """Return `run`, wrapped in the locks of the generators that it uses, if it uses any."""
    references = {capture.reference for capture in captures}
    sources = [
        weakly(replace(found, attributes=found.attributes[: 1 - len(STATE)]), _source_of(found))
        for found in references
        if _is_state(found)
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
                with suppress(NameError, AttributeError, ReferenceError):  # Nor will `run` match.
                    generators.add(resolve(source()))
            held.enter_context(_locks.holding(generators))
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
    states = {generator: generator.state for generator in generators}
    outer, _locks.rewindable = _locks.rewindable, set(states)
    if (words := standard.state if standard in lenders else None) is not None:
        standard.start_watching(words)
    spares = [(lender, lender.spare.copy()) for lender in lenders]
    try:
        yield
    except CallUndone:
        for generator in _locks.rewindable:
            generator.state = states[generator]
        if words is not None and not standard.have_others_drawn():
            standard.state = words
        for lender, spare in spares:
            lender.spare[:] = spare
        raise
    finally:
        _locks.rewindable = outer


def seed(name: str, value: int) -> None:
    """Seed the generator named "legacy" or "standard", for compiled code."""
    (legacy if name == "legacy" else standard).seed(value)


def new_generator(seed: Any) -> Any:
    """Make a generator for compiled code. Return a view of its state, which keeps it alive."""
    generator = np.random.default_rng(seed)
    address = _capsule_pointer(generator.bit_generator.capsule, b"BitGenerator")
    state: Any = (ctypes.c_int64 * 1).from_address(address)
    state.generator, _made[address] = generator, state
    return np.frombuffer(state, np.int64)


def call_method(name: str, state: Any, /, **arguments: object) -> Any:
    """Call a method of the `Generator` whose state compiled code has: its address, or a view."""
    if isinstance(state, np.ndarray):
        return getattr(_made[state.ctypes.data].generator, name)(**arguments)
    bits = next(x for x in _locks.held if x.ctypes.bit_generator.value == state)
    with _locks.released():
        return getattr(np.random.Generator(bits), name)(**arguments)


def call_legacy(name: str, /, **arguments: object) -> Any:
    """Call a function of `np.random`, for compiled code that has been lent the spare deviate."""
    legacy.return_spare()
    try:
        with _locks.released():
            return getattr(np.random.mtrand._rand, name)(**arguments)
    finally:
        legacy.take_spare()
