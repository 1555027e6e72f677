"""Which dtypes hold times or records, and where the fields of a record lie."""

from __future__ import annotations

import math
import pickle
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from tilery.abi.native.language import WORD

DType = np.dtype[Any]

TEXT = "text"


class Field(NamedTuple):
    dtype: DType  # It includes the shape of a subarray.
    offset: int


def is_time(dtype: DType) -> bool:
    return dtype.kind in "mM"


def is_encoded(dtype: DType) -> bool:
    """Return whether it is a structured dtype, a `datetime64` or a `timedelta64`."""
    return is_time(dtype) or dtype.names is not None


def is_text(dtype: DType) -> bool:
    """Return whether its items are strings of one length."""
    return dtype.kind in "SU"


def as_records(dtype: DType) -> DType:
    """Return the dtype, or for strings that of records whose one field is `TEXT`."""
    return np.dtype([(TEXT, dtype)]) if is_text(dtype) else dtype


def canonical(dtype: DType) -> DType:
    """Return an equal dtype. Of a number it is NumPy's own instance, which is compared quickly.

    Of a structure it is a copy, since the user may rename the fields of the original.
    """
    return np.dtype(dtype.str) if dtype.names is None else pickle.loads(pickle.dumps(dtype))


def fields_of(dtype: DType) -> dict[str, Field]:
    fields: Any = dtype.fields
    return {name: Field(*fields[name][:2]) for name in dtype.names or ()}


def leaves_of(dtype: DType, start: int = 0) -> Iterator[Field]:
    """Yield the fields in order, and for one that is a single structure, its own."""
    for field, offset in fields_of(dtype).values():
        if field.names is None:
            yield Field(field, start + offset)
        else:
            yield from leaves_of(field, start + offset)


def has_disjoint_fields(dtype: DType) -> bool:
    spans = sorted((offset, offset + leaf.itemsize) for leaf, offset in leaves_of(dtype))
    return all(stop <= start for (_, stop), (start, _) in pairwise(spans))


def granule_of(dtype: DType) -> int:
    """Return the size of the equal pieces in which a write to a record can be undone.

    A number either fills whole pieces, or lies within one. None shares a piece with an object.
    """
    size = math.gcd(dtype.itemsize, WORD)
    for leaf, offset in leaves_of(dtype):
        if leaf.base.names is not None:
            size = math.gcd(size, offset, granule_of(leaf.base))
        elif dtype.hasobject:
            size = math.gcd(size, offset, leaf.base.alignment)
        elif offset % leaf.base.alignment:
            size = math.gcd(size, offset)
    return size
