"""The ways in which users add to what compiles."""

from tilery.numba.core.typing.asnumbatype import as_numba_type
from tilery.numba.core.typing.typeof import typeof_impl
from tilery.numba.overloads import (
    is_jitted,
    overload,
    overload_attribute,
    overload_classmethod,
    overload_method,
    register_jitable,
)

__all__ = [
    "as_numba_type",
    "is_jitted",
    "overload",
    "overload_attribute",
    "overload_classmethod",
    "overload_method",
    "register_jitable",
    "typeof_impl",
]
