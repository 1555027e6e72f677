"""What a program assumes of the strings that it is given.

An argument is passed at run time, so one program serves all values. Once it is compared with a
constant, the program is for that outcome alone, and the other branch is dead. Its value is compiled
in only if it equals the constant, or if the program does not compile otherwise.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain

from tilery.abi.models.texts import MAX_COMPILED_IN, TextSig, texts_in
from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import Sig

_MAX_TRIED_ALONE = 4


@dataclass(eq=False)
class TextInput:
    sig: TextSig

    def equals(self, constant: str | bytes) -> bool | None:
        """Return whether it is this constant, and assume so. Return None if that cannot be."""
        if len(constant) > MAX_COMPILED_IN:
            return None
        if self.sig.sample == constant:
            return self.compile_in() or True
        if self.sig.value is None and constant not in self.sig.excluded:
            self.sig = replace(self.sig, excluded=(*self.sig.excluded, constant))
        return False

    def compile_in(self) -> bool:
        """Assume its present value. Return whether that is a change."""
        is_change = self.sig.value is None and self.sig.sample is not None
        if is_change:
            self.sig = replace(self.sig, value=self.sig.sample, excluded=())
        return is_change


@dataclass
class TextInputs:
    # The key is the identity of an argument's own `Sig`, since those of two may be equal.
    by_sig: dict[int, TextInput] = field(default_factory=dict)
    varying: tuple[str, ...] = ()  # These globals are passed at run time, however short.
    # At these calls, a string that is one of a few constants is taken as each in turn.
    split_calls: set[Hashable] = field(default_factory=set)
    # A global table of `str.translate` is compiled in, unless the program could change it.
    trusts_tables: bool = True
    has_tables: bool = False
    _trials: Iterator[list[TextInput]] | None = None
    _before_trial: list[tuple[TextInput, TextSig]] = field(default_factory=list)

    def add(self, arguments: Iterable[Sig]) -> None:
        self.by_sig |= {id(sig): TextInput(sig) for sig in texts_in(arguments)}

    def assumed(self, sig: Sig) -> Sig:
        """Return an argument's `Sig`, with all that the program assumes of its strings."""
        if isinstance(sig, TupleSig) and self.by_sig:
            return replace(sig, items=tuple(map(self.assumed, sig.items)))
        return self.by_sig[id(sig)].sig.generalised() if id(sig) in self.by_sig else sig

    def compile_in_all(self) -> None:
        for text in self.by_sig.values():
            text.compile_in()

    def try_other_values(self) -> bool:
        """Compile in each input alone, the last first, and then all. Return whether any is left."""
        if self._trials is None:
            free = [x for x in self.by_sig.values() if x.sig.value is None]
            free = [x for x in reversed(free) if x.sig.sample is not None]
            alone = ([x] for x in free[:_MAX_TRIED_ALONE])
            self._trials = chain(alone, [free] if len(free) > 1 else [])
        if (trial := next(self._trials, None)) is None:
            return False
        # All that the last attempt has assumed is forgotten with it.
        for text, sig in self._before_trial:
            text.sig = sig
        self._before_trial = [(text, text.sig) for text in trial]
        for text in trial:
            text.compile_in()
        return True
