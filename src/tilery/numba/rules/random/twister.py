"""A Mersenne Twister for each thread, laid out so that NumPy's C samplers can draw from it too."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import capture
from tilery.frontend.core.convert import scalar
from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.values import Static, Value, constant
from tilery.frontend.library.random.instances import LAG, WORDS, mixed, tempered
from tilery.frontend.library.random.sources import LegacySource, native, next_double, spare
from tilery.frontend.objects.array import bind
from tilery.ir.expressions import Const
from tilery.ir.types import ADDRESS, OWNER
from tilery.numba import random_state

# A block has a `bitgen_t`, the spare normal deviate, and the words followed by their position.
_BITGEN_FIELDS, _SPARE_AT, _WORDS_AT = 5, 40, 56
_BLOCK_BYTES = _WORDS_AT + 4 * (WORDS + 1)
_ENTROPY_BYTES = 256  # One call of `getentropy` gives no more.


@dataclass(frozen=True)
class ThreadSource(LegacySource):
    """Its item is the address of the running thread's block."""

    is_shared = False


def _setting(name: str) -> Any:
    """Return an attribute of `random_state.generators`."""


def _source_at(address: int) -> Any:
    """Return the generator whose block is there."""


def _address_of(rng: Any) -> Any:
    """Return the address of a generator's block."""


def _memory(address: Any, dtype: type, count: int) -> Any:
    """Return a vector over memory that nothing owns."""


implements(_setting)(lambda b, name: capture(b, random_state.reference(name.value)))
implements(_source_at)(lambda b, address: ThreadSource((address,)))
implements(_address_of)(lambda b, rng: rng.items[0])


@implements(_memory)
def _bind_memory(b: Builder, address: Value, cls: Static, count: Value) -> Value:
    dtype, start = np.dtype(cls.value), expr_builders.cast(scalar(address).expr, ADDRESS)
    geometry = (scalar(count).expr,), (Const(dtype.itemsize),), (0,)
    return bind(b, "generator", dtype, Const(0, type=OWNER), b.let(start), *geometry)


def thread_source(b: Builder, name: str) -> Value:
    """Return the running thread's generator, "of_numpy" or "of_standard"."""
    if b.translation.can_undo:
        b.refuse(
            "a draw from Numba's generator cannot be undone, as `jit` may need",
            "Use `njit`, or draw in a function of Tilery's own.",
        )
    return call(b, _thread_source, constant(name))


def _thread_source(name: str) -> Any:
    address = native("pthread_getspecific", int, _setting(name))
    return _source_at(address or _started(_setting(name), _setting("model")))


def _part(rng: Any, offset: int, dtype: type, count: int) -> Any:
    return _memory(np.int64(_address_of(rng)) + offset, dtype, count)


def _words(rng: Any) -> Any:
    return _part(rng, _WORDS_AT, np.uint32, WORDS + 1)


@operation(inlined_up_to=NEVER)
def _started(key: int, model: int) -> Any:
    """Return the address of a new block, which the system has seeded."""
    address = native("malloc", int, _BLOCK_BYTES)
    if not address:
        raise MemoryError("cannot allocate a random generator")
    native("pthread_setspecific", np.int32, key, address)
    fields, functions = (
        _memory(address, np.int64, _BITGEN_FIELDS),
        _memory(model, np.int64, _BITGEN_FIELDS),
    )
    fields[0] = np.int64(address) + _WORDS_AT
    for k in (1, 2, 3, 4):
        fields[k] = functions[k]
    seed(_source_at(address), native("getpid", np.int32))
    for offset in range(0, 4 * WORDS - _ENTROPY_BYTES, _ENTROPY_BYTES):
        native("getentropy", np.int32, fields[0] + offset, _ENTROPY_BYTES)
    return address


@operation(inlined_up_to=NEVER)
def seed(rng: Any, value: Any) -> None:
    words, word = _words(rng), np.int64(value).astype(np.uint32)
    for k in range(WORDS):
        words[k] = word
        word = np.uint32(1812433253) * (word ^ (word >> 30)) + np.uint32(k + 1)
    words[WORDS] = WORDS
    _spare(rng)[0] = _spare(rng)[1] = 0


@operation(inlined_up_to=NEVER)
def _twist(words: Any) -> None:
    """Make the next words. Each run reads only old ones and those of the run before, so it takes
    vectors.
    """
    old, run = words[: WORDS + 1].copy(), WORDS - LAG
    for k in range(run):
        words[k] = mixed(old[k], old[k + 1], old[k + LAG])
    old[WORDS] = words[0]
    for k in range(run, 2 * run):
        words[k] = mixed(old[k], old[k + 1], words[k - run])
    for k in range(2 * run, WORDS):
        words[k] = mixed(old[k], old[k + 1], words[k - run])


def next_word(rng: Any) -> Any:
    words = _words(rng)
    position = words[WORDS]
    if position >= WORDS:
        _twist(words)
        position = np.uint32(0)
    words[WORDS] = position + 1
    return tempered(words[position])


def _next_double(rng: Any) -> Any:
    high = next_word(rng) >> 5
    return (high * 67108864.0 + (next_word(rng) >> 6)) * 2.0**-53


def _spare(rng: Any) -> Any:
    return _part(rng, _SPARE_AT, np.float64, 2)


implements(next_double, on=ThreadSource)(lambda b, rng: call(b, _next_double, rng))
implements(spare, on=ThreadSource)(lambda b, rng: call(b, _spare, rng))
