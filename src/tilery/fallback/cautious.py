"""A kernel that gives way to the interpreter, where another would raise or compile without end."""

from __future__ import annotations

from collections.abc import Hashable
from time import monotonic

from tilery.abi.binding import parameter_names
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.scalars import fits_64_bits
from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import Sig, UnsupportedTypeError, sig_of
from tilery.api.kernel import Kernel
from tilery.api.specialise import COMPILER_LOCK
from tilery.fallback.places import check_plain
from tilery.fallback.refusal import Refusal
from tilery.runtime import draws
from tilery.runtime.entries import Entry

# Each new string or function makes a new version. For the same types of data, this many may be
# compiled in a row, and then one more for each interval that passes.
MAX_VERSIONS = 12
INTERVAL = 2.0  # seconds


class CautiousKernel(Kernel):
    """A call raises `Refusal`, before it has done anything, if it cannot be compiled."""

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self.compiled_for: list[tuple[Sig, ...]] = []  # the arguments of each specialisation
        self._refused: dict[tuple[Sig, ...], str] = {}
        self._paid_until: dict[Hashable, float] = {}  # by the versions for each type of data

    def _with_lists_packed(self, values: tuple[object, ...]) -> tuple[object, ...]:
        """The copy may cost more than the whole call, so only a region decides to make one."""
        return values

    def _compile(self, values: tuple[object, ...], known: tuple[Entry, ...]) -> None:
        names = parameter_names(self.py_func.__code__)
        arguments = tuple(map(_sig, names, self._as_compiled(values)))
        with COMPILER_LOCK:
            if arguments in self._refused:
                raise Refusal(self._refused[arguments])
            if self._entries is not known:
                return
            self._ration(_without_constants(TupleSig(arguments)))
            try:
                super()._compile(values, known)
            except Warning:  # which the user has turned into an error
                raise
            except Exception as error:
                self._refused[arguments] = str(Refusal.of(error))
                raise Refusal(self._refused[arguments]) from None
            self.compiled_for.append(arguments)

    def _ration(self, data: Hashable) -> None:
        now = monotonic()
        until = max(now, self._paid_until.get(data, now)) + INTERVAL
        if until > now + MAX_VERSIONS * INTERVAL:
            raise Refusal("it uses a string or a function that keeps changing")
        self._paid_until[data] = until

    def _check_entry(self, entry: Entry) -> None:
        super()._check_entry(entry)
        for capture in entry.captures:
            if capture.reference.source.__module__ != draws.__name__:
                check_plain(capture.reference)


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
