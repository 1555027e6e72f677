"""Reads a signature in any of the forms that Numba's decorators take."""

from __future__ import annotations

from typing import Any

from tilery import types as declared
from tilery.numba.core import types
from tilery.numba.core.typing.templates import Signature


def is_signature(sig: object) -> bool:
    return isinstance(sig, str | tuple | Signature)


def read_signature(given: object) -> Signature:
    """Read a signature, a tuple of parameter types, or the text of either. Raise TypeError."""
    value = declared.read(given, _SCOPE) if isinstance(given, str) else given
    if isinstance(value, tuple | list):
        value = Signature(None, value)
    if not isinstance(value, Signature):
        raise TypeError(f"invalid signature: {given!r}; expected one like 'float64(int64[:])'")
    for type_ in (*value.args, *([] if value.result is None else [value.result])):
        if not isinstance(type_, types.Type):
            raise TypeError(f"invalid type in signature: expected a type instance, got {type_!r}")
    return value


def read_signatures(given: object) -> tuple[Signature, ...]:
    """Read one signature, or a list of them."""
    return tuple(map(read_signature, given if isinstance(given, list) else [given]))


def normalize_signature(sig: object) -> tuple[tuple[types.Type, ...], Any]:
    """Return the types of the parameters, and that of the result or None."""
    signature = read_signature(sig)
    return signature.args, signature.result


_SCOPE = {
    name: value
    for name, value in vars(types).items()
    if isinstance(value, types.Type) or (isinstance(value, type) and issubclass(value, types.Type))
}
