"""`random.Random`: Matsumoto and Nishimura's Mersenne Twister, seeded as CPython seeds it."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import NEVER, operation
from tilery.frontend.library.arrays.intrinsics import peek, poke, unsupported
from tilery.frontend.library.random.standard_draws import Draws
from tilery.frontend.library.text.primitives import code
from tilery.frontend.objects.models import models

_WORDS, _LAG = 624, 397
_MASK = 2**32 - 1


@models(random.Random)
class Twister(Draws):
    """Its words are never changed in place, so they cross the boundary like any other field."""

    def __init__(self, x: Any = None) -> None:
        self.seed(x)

    def seed(self, a: Any = None, version: int = 2) -> None:
        if isinstance(a, (str, bytes)):
            unsupported("a seed that is a string")
        if a is None:
            key = np.uint64(np.random.default_rng().integers(2**63 - 1))
        elif isinstance(a, int):
            key = np.uint64(abs(int(a)))
        elif isinstance(a, float):
            key = np.int64(hash(a)).astype(np.uint64)
        else:
            raise TypeError("The only supported seed types are: None, int, float, str and bytes.")
        self._words, self._position = _seeded(int(key & _MASK), int(key >> 32)), _WORDS
        self.gauss_next: Any = None

    def _word(self) -> int:
        if self._position >= _WORDS:
            self._words, self._position = _twisted(self._words), 0
        position = self._position & 1023  # The mask spares the checks for overflow.
        self._position = position + 1
        return _tempered(self._words, 4 * position)

    def _take_spare(self) -> Any:
        deviate, self.gauss_next = self.gauss_next, None
        return deviate

    def _keep_spare(self, deviate: float) -> None:
        self.gauss_next = deviate


@operation(inlined_up_to=2)
def _tempered(words: bytes, at: int) -> int:
    word = np.uint32(0)
    for k in (3, 2, 1, 0):
        word = word << 8 | np.uint32(code(words, at + k))
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return int(word ^ (word >> 18))


@operation(inlined_up_to=NEVER)
def _twisted(words: bytes) -> bytes:
    """Return the next block of words."""
    state = np.frombuffer(words, np.uint32).copy()
    for k in range(_WORDS - _LAG):
        _mix(state, k, k + 1, k + _LAG)
    for k in range(_WORDS - _LAG, _WORDS - 1):
        _mix(state, k, k + 1, k + _LAG - _WORDS)
    _mix(state, _WORDS - 1, 0, _LAG - 1)
    return state.tobytes()


def _mix(state: Any, k: int, following: int, lagged: int) -> None:
    joined = (peek(state, k) & 0x80000000) | (peek(state, following) & 0x7FFFFFFF)
    poke(state, k, peek(state, lagged) ^ (joined >> 1) ^ ((joined & 1) * 0x9908B0DF))


@operation(inlined_up_to=NEVER)
def _seeded(low: int, high: int) -> bytes:
    """Return the words for a key of two words, or of one if the high one is 0."""
    state, word = np.empty(_WORDS, np.uint32), 19650218
    for k in range(_WORDS):
        poke(state, k, np.uint32(word))
        word = (1812433253 * (word ^ (word >> 30)) + k + 1) & _MASK
    k, word = 1, int(peek(state, 0))
    for step in range(2 * _WORDS - 1):
        spread, old = word ^ (word >> 30), int(peek(state, k))
        if step >= _WORDS:
            word = ((old ^ (spread * 1566083941)) - k) & _MASK
        else:
            word = ((old ^ (spread * 1664525)) + (high + 1 if high and step % 2 else low)) & _MASK
        poke(state, k, np.uint32(word))
        k = k + 1 if k + 1 < _WORDS else 1
    poke(state, 0, np.uint32(0x80000000))
    return state.tobytes()
