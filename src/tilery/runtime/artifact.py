"""A compiled specialisation, before it is loaded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from tilery.abi.crossing import Crossing
from tilery.abi.inner_loops import InnerLoop
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.references import Capture
from tilery.abi.signature import Sig
from tilery.errors import IntegerLimitError, StackLimitError
from tilery.ir.types import Type, to_dtype
from tilery.location import Location

ENTRY_SYMBOL, CROSSING_SYMBOL = "kernel", "crossing"
_PUBLIC: dict[type[BaseException], type[BaseException]] = {
    IntegerLimitError: OverflowError,
    StackLimitError: RecursionError,
}


@dataclass(frozen=True)
class Callback:
    """A place where compiled code calls a Python function."""

    function: Callable[..., object]
    sigs: tuple[Sig, ...]
    loc: Location | None


@dataclass(frozen=True)
class Failure:
    """A place where compiled code raises."""

    exception: type[BaseException]
    message: str
    types: tuple[Type, ...]  # These are the types of the numbers in the message.
    loc: Location | None

    @property
    def sigs(self) -> tuple[Sig, ...]:
        return tuple(ScalarSig(to_dtype(type_)) for type_ in self.types)

    def error(self, *values: np.generic) -> BaseException:
        """Return the exception. Its message does without the values if none are given."""
        text = self.message.format(*([x.item() for x in values] or ["a value"] * len(self.types)))
        cls = _PUBLIC.get(self.exception, self.exception)
        return cls(text) if text else cls()

    def function(self, *values: np.generic) -> None:
        raise self.error(*values)


@dataclass(frozen=True)
class InCallee:
    """A site in a helper or a library operation that is called. See `tracebacks.callers`."""

    site: Callback | Failure

    @property
    def sigs(self) -> tuple[Sig, ...]:
        """The site's own values are followed by the address of the record of the latest call."""
        return (*self.site.sigs, ScalarSig(np.dtype(np.int64)))


# The Python objects that code refers to by number. A dtype is that of an array it allocates, and
# a location is that of a call.
Site: TypeAlias = "Callback | Failure | InCallee | InnerLoop | Location | np.dtype[Any] | None"


@dataclass(frozen=True)
class Artifact:
    code: bytes  # This is an object file.
    arguments: tuple[Sig, ...]
    captures: tuple[Capture, ...]
    result: Sig
    sites: tuple[Site, ...]
    crossing: Crossing
    may_wait: bool  # It reads what another thread may change, and so may wait for that thread.
    uses_objects: bool  # It needs the `object_routines`.
