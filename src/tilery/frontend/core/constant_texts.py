"""Gives a string as a constant to code that needs one, such as the name of a dtype."""

from __future__ import annotations

from collections.abc import Hashable, Iterable

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.texts import Text, as_text
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.values import Static, Union, Value, alternatives
from tilery.ir.expressions import Expr


def is_choice(text: Text, constant: str | bytes) -> Expr:
    """Return whether a string that has `choices` is this one of them."""
    wanted = as_text(Static(constant))
    if text.code is not None and wanted.code is not None:
        return expr_builders.eq(text.code, wanted.code)
    is_there = expr_builders.eq(text.address, wanted.address)
    return expr_builders.and_(is_there, expr_builders.eq(text.length, wanted.length))


def as_constants(value: Value) -> Value:
    """Return a string as a constant or a union of constants, if it can be. Or else return it.

    The program is then for an argument's present value alone.
    """
    if isinstance(value, Text) and value.source and value.source.sig.sample is not None:
        value.source.compile_in()
        return Static(value.source.sig.sample)
    if isinstance(value, Text) and value.choices:
        found = tuple((is_choice(value, x), Static(x)) for x in value.choices)
        return Union(found) if len(found) > 1 else found[0][1]
    return value


def retry_with_constants(b: Builder, site: Hashable, args: Iterable[Value]) -> None:
    """Raise Restart if a call that has been refused could be given constants for its strings."""
    texts = (x for arg in args for x in alternatives(arg) if isinstance(x, Text))
    could_be = any(x.choices or (x.source and x.source.sig.sample is not None) for x in texts)
    splits = b.translation.texts.split_calls
    if could_be and site not in splits and not b.translation.is_stale:
        splits.add(site)
        raise Restart
