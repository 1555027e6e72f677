"""The names by which libraries declare lowerings. See `low_level`."""

from tilery.numba.low_level import (
    lower_builtin,
    lower_cast,
    lower_constant,
    lower_getattr,
    lower_getattr_generic,
)
from tilery.numba.unsupported import Unsupported

__all__ = [
    "lower_builtin",
    "lower_cast",
    "lower_constant",
    "lower_getattr",
    "lower_getattr_generic",
]

impl_ret_borrowed = Unsupported("numba.core.imputils.impl_ret_borrowed")
impl_ret_new_ref = Unsupported("numba.core.imputils.impl_ret_new_ref")
impl_ret_untracked = Unsupported("numba.core.imputils.impl_ret_untracked")
