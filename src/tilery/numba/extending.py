"""The ways in which users add to what compiles."""

from tilery.numba.core.datamodel import models
from tilery.numba.core.typing.asnumbatype import as_numba_type
from tilery.numba.core.typing.typeof import typeof_impl
from tilery.numba.foreign import get_cython_function_address
from tilery.numba.intrinsics import intrinsic
from tilery.numba.low_level import (
    NativeValue,
    box,
    infer,
    infer_getattr,
    lower_builtin,
    lower_cast,
    lower_getattr,
    lower_getattr_generic,
    lower_setattr,
    lower_setattr_generic,
    make_attribute_wrapper,
    reflect,
    register_model,
    type_callable,
    unbox,
)
from tilery.numba.overloads import (
    SentryLiteralArgs,
    is_jitted,
    overload,
    overload_attribute,
    overload_classmethod,
    overload_method,
    register_jitable,
)

__all__ = [
    "NativeValue",
    "SentryLiteralArgs",
    "as_numba_type",
    "box",
    "get_cython_function_address",
    "infer",
    "infer_getattr",
    "intrinsic",
    "is_jitted",
    "lower_builtin",
    "lower_cast",
    "lower_getattr",
    "lower_getattr_generic",
    "lower_setattr",
    "lower_setattr_generic",
    "make_attribute_wrapper",
    "models",
    "overload",
    "overload_attribute",
    "overload_classmethod",
    "overload_method",
    "reflect",
    "register_jitable",
    "register_model",
    "type_callable",
    "typeof_impl",
    "unbox",
]
