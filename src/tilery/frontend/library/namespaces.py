"""`types.SimpleNamespace`."""

from __future__ import annotations

from types import SimpleNamespace

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Value
from tilery.frontend.objects.struct_construction import new_struct
from tilery.frontend.objects.structs import Family, Struct


@implements(SimpleNamespace, unions=True)
def _namespace(b: Builder, /, **fields: Value) -> Value:
    return new_struct(b, Family(SimpleNamespace, Struct, tuple(fields)), **fields)
