"""An object that has no model, in a container or a field from Python. It can only be passed on."""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import NoReturn

from tilery.abi.models.objects import OpaqueSig
from tilery.frontend.core import expr_builders
from tilery.frontend.core.boundary import Sent, receiver, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Key, Value, ValueType, boolean, constant
from tilery.ir.expressions import Expr
from tilery.ir.types import INDEX, Type


@dataclass(frozen=True)
class Opaque(Value):
    precedence = 9
    is_opaque = True

    of: type
    address: Expr

    @property
    def cls(self) -> type:
        return self.of

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Opaque:
        return replace(self, address=function(self.address))

    def value_type(self) -> ValueType:
        return _OpaqueType(self.of)


@dataclass(frozen=True)
class _OpaqueType(ValueType):
    of: type

    @property
    def key(self) -> Hashable:
        return self

    def slots(self) -> dict[Key, Type]:
        return {("address",): INDEX}

    def pack(self, value: Opaque) -> dict[Key, Expr]:
        return {("address",): value.address}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        return Opaque(self.of, slots["address",])


@receiver(OpaqueSig)
def _receive(b: Builder, sig: OpaqueSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return Opaque(sig.cls, slots[0])


@sender(Opaque)
def _send(b: Builder, value: Opaque, exact: bool, held: Expr) -> Sent:
    return OpaqueSig(value.of), (value.address,)


@implements(operator.is_, on=Opaque)
def _is(b: Builder, x: Value, y: Value, /) -> Value:
    if isinstance(x, Opaque) and isinstance(y, Opaque) and x.of is y.of:
        return boolean(expr_builders.eq(x.address, y.address))
    return constant(False)


@implements(operator.eq, operator.ne, operator.contains, hash, id, vars, on=Opaque)
@implements(getattr, hasattr, on=Opaque, first=True)
def refuse_use(b: Builder, /, *args: Value) -> NoReturn:
    name = next(x for x in args if isinstance(x, Opaque)).describe()
    b.refuse(
        f"a {name} can only be passed along in compiled code",
        "Take what is needed from it outside the kernel.",
    )
