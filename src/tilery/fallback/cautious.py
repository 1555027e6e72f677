"""A kernel that gives way to the interpreter, where another would raise or compile without end."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable

from tilery.binding import parameter_names
from tilery.fallback.refusal import Refusal
from tilery.kernel import Kernel
from tilery.runtime.entries import Entry
from tilery.signature import ConstantSig, Sig, TupleSig
from tilery.specialise import COMPILER_LOCK
from tilery.values import UnsupportedTypeError, fits_64_bits, sig_of

MAX_VERSIONS = 12  # for the same types of data: each string or function makes a new one


class CautiousKernel(Kernel):
    """A call raises `Refusal`, before it has done anything, if it cannot be compiled."""

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self.compiled_for: list[tuple[Sig, ...]] = []  # the arguments of each specialisation
        self._refused: dict[tuple[Sig, ...], str] = {}
        self._versions: Counter[Hashable] = Counter()

    def _compile(self, values: tuple[object, ...], known: tuple[Entry, ...]) -> None:
        arguments = tuple(map(_sig, parameter_names(self.py_func.__code__), values))
        with COMPILER_LOCK:
            if arguments in self._refused:
                raise Refusal(self._refused[arguments])
            if self._entries is not known:
                return
            self._versions[data := _without_constants(TupleSig(arguments))] += 1
            if self._versions[data] > MAX_VERSIONS:
                raise Refusal("it uses a string or a function that keeps changing")
            try:
                super()._compile(values, known)
            except Warning:  # which the user has turned into an error
                raise
            except Exception as error:
                self._refused[arguments] = str(Refusal.of(error))
                raise Refusal(self._refused[arguments]) from None
            self.compiled_for.append(arguments)


def _sig(name: str, value: object) -> Sig:
    if not fits_64_bits(value):
        raise Refusal(f"'{name}' does not fit the 64 bits that a compiled int has")
    try:
        return sig_of(value)
    except UnsupportedTypeError as error:
        raise Refusal(f"'{name}' is {error.description}. {error.hint}") from None


def _without_constants(sig: Sig) -> Hashable:
    if isinstance(sig, TupleSig):
        return tuple(map(_without_constants, sig.items))
    return None if isinstance(sig, ConstantSig) else sig
