"""`random.Random`: Matsumoto and Nishimura's Mersenne Twister, seeded as CPython seeds it."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from tilery.frontend.core.operations import NEVER, operation
from tilery.frontend.library.arrays.intrinsics import unsupported
from tilery.frontend.library.random.standard_draws import Draws
from tilery.frontend.library.text.primitives import blank, code, put
from tilery.frontend.objects.models import models
from tilery.frontend.objects.structs import Tier

WORDS, LAG = 624, 397
_MASK = 2**32 - 1


@models(random.Random, first_tier=Tier.HEAP)
class Twister(Draws):
    """Its words are never changed in place, so they cross the boundary like any other field."""

    gauss_next: Any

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
        self._words, self._position = _seeded(int(key & _MASK), int(key >> 32)), WORDS
        self.gauss_next = None

    @operation(inlined_up_to=NEVER)
    def _word(self) -> int:
        if self._position >= WORDS:
            self._words, self._position = _twisted(self._words), 0
        self._position += 1
        # The mask spares the checks for overflow.
        return int(tempered(_get(self._words, (self._position - 1) & 1023)))

    def _take_spare(self) -> Any:
        deviate, self.gauss_next = self.gauss_next, None
        return deviate

    def _keep_spare(self, deviate: float) -> None:
        self.gauss_next = deviate


def _get(words: bytes, k: int) -> Any:
    word = np.uint32(0)
    for byte in (3, 2, 1, 0):
        word = word << 8 | np.uint32(code(words, 4 * k + byte))
    return word


def _set(words: bytes, k: int, word: Any) -> None:
    for byte in (0, 1, 2, 3):
        put(words, 4 * k + byte, int(word >> 8 * byte & 255))


def tempered(word: Any) -> Any:
    word ^= word >> 11
    word ^= (word << 7) & 0x9D2C5680
    word ^= (word << 15) & 0xEFC60000
    return word ^ (word >> 18)


@operation(inlined_up_to=NEVER)
def _twisted(old: bytes) -> Any:
    """Return the next block of words."""
    new = blank(b"", 4 * WORDS)
    for k in range(WORDS - LAG):
        _set(new, k, mixed(_get(old, k), _get(old, k + 1), _get(old, k + LAG)))
    for k in range(WORDS - LAG, WORDS - 1):
        _set(new, k, mixed(_get(old, k), _get(old, k + 1), _get(new, k + LAG - WORDS)))
    _set(new, WORDS - 1, mixed(_get(old, WORDS - 1), _get(new, 0), _get(new, LAG - 1)))
    return new


def mixed(word: Any, following: Any, lagged: Any) -> Any:
    joined = (word & 0x80000000) | (following & 0x7FFFFFFF)
    return lagged ^ (joined >> 1) ^ ((joined & 1) * 0x9908B0DF)


@operation(inlined_up_to=NEVER)
def _seeded(low: int, high: int) -> Any:
    """Return the words for a key of two words, or of one if the high one is 0."""
    words, word = blank(b"", 4 * WORDS), 19650218
    for k in range(WORDS):
        _set(words, k, word)
        word = (1812433253 * (word ^ (word >> 30)) + k + 1) & _MASK
    k, word = 1, int(_get(words, 0))
    for step in range(2 * WORDS - 1):
        spread, old = word ^ (word >> 30), int(_get(words, k))
        if step >= WORDS:
            word = ((old ^ (spread * 1566083941)) - k) & _MASK
        else:
            word = ((old ^ (spread * 1664525)) + (high + 1 if high and step % 2 else low)) & _MASK
        _set(words, k, word)
        k = k + 1 if k + 1 < WORDS else 1
    _set(words, 0, 0x80000000)
    return words
