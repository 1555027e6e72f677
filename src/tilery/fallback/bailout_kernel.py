"""A kernel that bails out to the interpreter, where another would raise or compile for ever."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from types import FunctionType

from tilery.abi.binding import parameter_names
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.objects import has_shadows
from tilery.abi.models.scalars import fits_64_bits
from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import Reference
from tilery.abi.signature import Sig, UnsupportedTypeError, sig_of
from tilery.abi.weak_values import functions_in, weakly
from tilery.api.kernel import Kernel
from tilery.api.specialise import library
from tilery.fallback.bailout import Bailout, NeedsObjects
from tilery.fallback.costs import Tally
from tilery.fallback.ledger import MAX_FAILURES, repays_compiling
from tilery.fallback.places import check_plain
from tilery.fallback.scope import Scope
from tilery.options import Options
from tilery.runtime import class_memos, draws
from tilery.runtime.entries import Entry

# Each new string or function makes a new version. For the same types of data, this many may be
# compiled, and then one more whenever the interpreter has done about as much work as that takes.
MAX_VERSIONS = 12
# Code that the user has not decorated gets only so many, whatever their types.
_MAX_FOLLOWED_VERSIONS = 3


class BailoutKernel(Kernel):
    """A call raises `Bailout`, before it has done anything, if it cannot be compiled."""

    _remembered_errors = (Bailout,)
    _takes_objects = False  # Places and copied lists would not be in step with the shadows.

    scope: Scope

    def __init__(self, function: FunctionType, options: Options, *, cache: bool = False) -> None:
        super().__init__(function, replace(options, undo=True), cache=cache)

    def _reset(self) -> None:
        super()._reset()
        self._arguments: list[Callable[[], tuple[Sig, ...]]] = []
        self._versions: Counter[Hashable] = Counter()  # The key is the types of the data.
        # An obstacle that new types or globals have not removed is looked at ever more seldom.
        self._refused: Counter[str] = Counter()
        self._skips, self._obstacle = 0, Bailout()
        self.forgone = 0  # Its callers add the work of each call. A new version uses that up.

    @property
    def has_code(self) -> bool:
        return bool(self._entries)

    @property
    def objects_copied(self) -> int:
        """How many objects its calls have given shadows so far."""
        return sum(entry.shadows_made for entry in self._entries)

    def tally(self) -> Tally:
        values = library().copied_values.value if self._entries else 0
        return Tally(self.objects_copied, values, class_memos.renewals)

    @property
    def compiled_for(self) -> list[tuple[Sig, ...]]:
        """The arguments of each specialisation, unless a function among them has been freed."""
        found = []
        for arguments in self._arguments:
            with suppress(ReferenceError):
                found.append(arguments())
        return found

    def _compile(self, values: tuple[object, ...], known: tuple[Entry, ...]) -> None:
        for name, value in zip(parameter_names(self._code), self._as_compiled(values), strict=True):
            _check_argument(name, value, takes_objects=self._takes_objects)
        super()._compile(values, known)

    def _specialise(self, arguments: tuple[Sig, ...], options: Options) -> Entry:
        try:
            entry = super()._specialise(arguments, options)
        except Warning:  # The user has turned it into an error.
            raise
        except Exception as error:
            bailout = Bailout.of(error)
            self.scope.ledger.failures += not isinstance(bailout, NeedsObjects)
            count = self._refused[str(bailout)] = self._refused[str(bailout)] + 1
            self._skips, self._obstacle = 16 ** (count - 1) - 1, bailout.again()
            raise bailout from None
        self.scope.ledger.successes += 1
        self._arguments.append(weakly(arguments, functions_in(arguments)))
        return entry

    def _volatile_error(self) -> Exception:
        return Bailout.of(super()._volatile_error())

    @staticmethod
    def _lookup_obstacle(reference: Reference) -> str | None:
        """Return why resolving a reference may have effects, which the user would notice."""
        try:
            if reference.attributes and reference.source.__module__ != draws.__name__:
                check_plain(reference)
        except Bailout as bailout:
            return str(bailout)
        return None

    def _admit(self, arguments: tuple[Sig, ...]) -> None:
        """Limit the rate at which new constants are compiled in."""
        if self._skips:
            self._skips -= 1
            raise self._obstacle.again()
        data = _without_constants(TupleSig(arguments))
        if not repays_compiling(self.forgone):
            if self._versions[data] >= MAX_VERSIONS:
                raise Bailout("it uses a string or a function that keeps changing")
            if self.scope.is_followed:
                self._admit_followed()
        self._versions[data] += 1
        self.forgone = 0

    def _admit_foreign(self) -> None:
        if any(entry.misuses_a_type for entry in self._entries):
            raise Bailout("it uses an array in a way that NumPy's do not allow")

    def _admit_followed(self) -> None:
        if self._refused and not self._entries:
            raise self._obstacle.again()
        if self._versions.total() >= _MAX_FOLLOWED_VERSIONS:
            raise Bailout("its types, or a function that it is given, keep changing")
        if self.scope.ledger.failures >= MAX_FAILURES:
            raise Bailout("much else has failed to compile, and this has done too little work")

    def _check_entry(self, entry: Entry) -> None:
        super()._check_entry(entry)
        if entry.has_shadows and not self._takes_objects:
            raise NeedsObjects("it uses a global list, dict or other mutable object")
        for capture in entry.captures:
            if obstacle := self._lookup_obstacle(capture.reference):
                raise Bailout(obstacle)


def _check_argument(name: str, value: object, *, takes_objects: bool) -> None:
    """Raise Bailout for an argument that is not compiled."""
    if not fits_64_bits(value):
        raise Bailout(f"'{name}' does not fit the 64 bits that a compiled int has", subject=name)
    if type(value) is dict and "__builtins__" in value:  # Its shadow would hide a global's change.
        raise Bailout(f"'{name}' holds a module's globals", subject=name)
    try:
        if has_shadows(sig_of(value)) and not takes_objects:
            raise NeedsObjects(f"'{name}' is of type {type(value).__name__}", subject=name)
    except UnsupportedTypeError as error:
        raise Bailout(f"'{name}' is {error.description}. {error.hint}", subject=name) from None


def _without_constants(sig: Sig) -> Hashable:
    if isinstance(sig, TupleSig):
        return tuple(map(_without_constants, sig.items))
    return None if isinstance(sig, ConstantSig) else sig
