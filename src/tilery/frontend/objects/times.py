"""`np.datetime64`, `np.timedelta64` and arrays of them. They hold ticks: counts of their unit."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from tilery.frontend.core.values import Scalar, Value
from tilery.frontend.objects.array import Array, DType
from tilery.frontend.objects.encoded import Encoded
from tilery.ir.expressions import Const, Expr
from tilery.ir.types import INT64

NAT = Const(INT64.limits[0])
TICKS = np.dtype(np.int64)


@dataclass(frozen=True)
class Time(Encoded):
    raw: Scalar

    @staticmethod
    def of(dtype: DType, ticks: Expr) -> Time:
        return Time(dtype.newbyteorder("="), Scalar.numpy(ticks))

    @property
    def cls(self) -> type:
        return self.dtype.type


@dataclass(frozen=True)
class TimeArray(Encoded):
    raw: Array


def ticks_dtype(dtype: DType) -> DType:
    """Return the integers that have the same bytes as the times."""
    return TICKS if dtype.isnative else TICKS.newbyteorder()


def as_time(dtype: DType, ticks: Value) -> Time | TimeArray:
    if isinstance(ticks, Scalar):
        return Time.of(dtype, ticks.expr)
    assert isinstance(ticks, Array) and ticks.dtype.kind == "i"
    return TimeArray(np.dtype(ticks.dtype.str[0] + dtype.str[1:]), ticks)
