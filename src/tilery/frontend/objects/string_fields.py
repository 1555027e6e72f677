"""An array of strings, which may be a field of a structured array, and one of its items."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tilery.abi.models.string_scalars import StringScalarSig
from tilery.frontend.core.boundary import Sent, send, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import Record, Value
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.encoded import Encoded
from tilery.ir.expressions import Expr


@dataclass(frozen=True)
class StringArray(Encoded):
    """Its plain value is over records whose one field, `TEXT`, is the string."""

    raw: Array


@dataclass(frozen=True)
class StringScalar(Record):
    """An `np.str_` or an `np.bytes_`. Its one item is the plain string."""

    precedence = Array.precedence

    of: type = np.str_

    @property
    def text(self) -> Value:
        return self.items[0]


@sender(StringScalar)
def _send(b: Builder, value: StringScalar, exact: bool, held: Expr) -> Sent:
    sig, slots = send(b, value.text, exact=exact, held=held)
    return StringScalarSig(value.of, sig), slots
