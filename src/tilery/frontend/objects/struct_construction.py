"""Makes a struct in the tier that its family has reached."""

from __future__ import annotations

import operator
from collections.abc import Callable

from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Value, boolean, constant
from tilery.frontend.objects.heap_structs import allocate_struct
from tilery.frontend.objects.local_structs import InVariables, local_struct
from tilery.frontend.objects.structs import Family, Struct, Tier
from tilery.frontend.objects.value_structs import value_struct


def construct(b: Builder, family: Family, initialise: Callable[[Struct], object]) -> Struct:
    """Return a new struct, after `initialise` has stored its first fields.

    What `initialise` is given may be another value than the result, and must not be kept.
    """
    tier = family.tier(b.translation)
    is_early = tier is Tier.HEAP_FROM_START
    struct = allocate_struct(b, family, {}) if is_early else local_struct(b, family)
    initialise(struct)
    if is_early or tier is Tier.VARIABLES:
        return struct
    assert isinstance(struct.storage, InVariables)
    fields = struct.storage.take_fields(b)
    return (value_struct if tier is Tier.VALUE else allocate_struct)(b, family, fields)


def new_struct(b: Builder, family: Family, /, **fields: Value) -> Struct:
    def initialise(struct: Struct) -> None:
        for name, value in fields.items():
            struct.store(b, name, value)

    return construct(b, family, initialise)


@implements(operator.is_, on=Struct)
def _is(b: Builder, x: Value, y: Value, /) -> Value:
    if not (isinstance(x, Struct) and isinstance(y, Struct) and x.family == y.family) or x is y:
        return constant(x is y)
    if isinstance(x.storage, InVariables) or isinstance(y.storage, InVariables):
        return constant(x == y)
    return boolean(expr_builders.eq(x.address(), y.address()))
