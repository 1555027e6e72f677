"""Values whose dtype is no number: times and structured arrays, and their scalars.

Each wraps a plain value that says where its bytes are. NumPy's functions see only the wrapper,
so one that has no definition for it in `library/encoded` refuses it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.type_sets import TypeSet
from tilery.frontend.core.values import Key, Scalar, Value, ValueType
from tilery.frontend.objects.array import Array, DType
from tilery.ir.build import TRUE
from tilery.ir.expressions import Expr
from tilery.ir.types import Type


@dataclass(frozen=True)
class Encoded(Value):
    # Its operators go before an array's, but after those of a user's class.
    precedence = Array.precedence + 0.5

    dtype: DType
    raw: Scalar | Array

    @classmethod
    def over(cls, b: Emitter, dtype: DType, raw: Any, exists: Expr = TRUE) -> Self:
        """Return the value that a plain one holds, and that is used only where it `exists`."""
        return cls(dtype, raw)

    @property
    def is_element(self) -> bool:
        """Whether it is a scalar, and not an array."""
        return not issubclass(self.cls, np.ndarray)

    @property
    def cls(self) -> type:
        return np.memmap if isinstance(self.raw, Array) and self.raw.is_memmap else np.ndarray

    def describe(self) -> str:
        kind = "records" if self.dtype.names is not None else self.dtype
        if isinstance(self.raw, Array) and not self.is_element:
            return f"{self.raw.rank}-dimensional array of {kind}"
        return str(self.dtype) if self.dtype.names is None else f"np.{self.cls.__name__}"

    @property
    def contents(self) -> tuple[Value, ...]:
        return (self.raw,)

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Value:
        raw = self.raw
        return replace(self, raw=raw.map_exprs(function)) if isinstance(raw, Scalar) else self

    def with_tokens(self, b: Builder) -> Value:
        return replace(self, raw=self.raw.with_tokens(b)) if isinstance(self.raw, Array) else self

    def value_type(self) -> EncodedType:
        return EncodedType(type(self), self.dtype, TypeSet.of(self.raw))


@dataclass(frozen=True)
class EncodedType(ValueType):
    make: type[Encoded]
    dtype: DType
    raw: TypeSet  # It has one member.

    @property
    def key(self) -> Hashable:
        return self.make.__name__, self.dtype, self.dtype.type.__name__, *self.raw.members

    @property
    def declares_buffers(self) -> bool:
        return self.raw.declares_buffers

    def join(self, other: EncodedType) -> EncodedType:
        return replace(self, raw=self.raw.join(other.raw))

    def restrict(self, is_visible: Callable[[Expr], bool]) -> EncodedType:
        return replace(self, raw=self.raw.restrict(is_visible))

    def general(self) -> EncodedType:
        return replace(self, raw=self.raw.general())

    def slots(self) -> dict[Key, Type]:
        return self.raw.slots()

    def pack(self, value: Encoded) -> dict[Key, Expr]:
        return self.raw.pack(value.raw)

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        return self.make.over(b, self.dtype, self.raw.unpack(b, slots, name, held), held)
