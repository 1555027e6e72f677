"""An object that stays in Python, and of which compiled code holds a reference.

`library.scipy` has its operations.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace

from tilery.abi.models.held import HeldSig
from tilery.abi.references import Reference
from tilery.frontend.core import expr_builders
from tilery.frontend.core.boundary import Sent, receiver, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import Key, Value, ValueType, boolean, constant
from tilery.frontend.objects.identity import Tracking, held_token, object_key
from tilery.ir.expressions import Expr
from tilery.ir.types import OWNER, Type


@dataclass(frozen=True)
class Held(Value):
    precedence = 9.5
    is_opaque = True

    sig: HeldSig
    owner: Expr
    # These attributes of an argument or a global are known to lead to it. A join forgets that.
    path: Reference | None = field(default=None, compare=False)

    @property
    def cls(self) -> type:
        return self.sig.cls

    def map_exprs(self, function: Callable[[Expr], Expr]) -> Held:
        return replace(self, owner=function(self.owner))

    def value_type(self) -> ValueType:
        return _HeldType(self.sig)


@dataclass(frozen=True)
class _HeldType(ValueType):
    sig: HeldSig

    @property
    def key(self) -> Hashable:
        return self.sig

    @property
    def declares_buffers(self) -> bool:
        return True

    def slots(self) -> dict[Key, Type]:
        return {("owner",): OWNER}

    def pack(self, value: Held) -> dict[Key, Expr]:
        return {("owner",): value.owner}

    def unpack(self, b: Emitter, slots: Mapping[Key, Expr], name: str, held: Expr) -> Value:
        return Held(self.sig, held_token(b, slots["owner",]))


@receiver(HeldSig)
def _receive(b: Builder, sig: HeldSig, name: str, slots: tuple[Expr, ...]) -> Value:
    return Held(sig, held_token(b, slots[0]))


@sender(Held)
def _send(b: Builder, value: Held, exact: bool, held: Expr) -> Sent:
    return value.sig, (value.owner,)


@implements(operator.is_, on=Held)
def _is(b: Builder, x: Value, y: Value, /) -> Value:
    if not (isinstance(x, Held) and isinstance(y, Held) and x.cls is y.cls):
        return constant(False)
    return boolean(expr_builders.eq(*(object_key(b, Tracking.OWN, z.owner) for z in (x, y))))
