"""Says which Python object an array is, so that `is` and the caller see what they would in Python.

An array is its owner's own object, or else a view. Each `NewView` is known at compile time to be
another object. That knowledge is lost where paths meet, and in lists and calls. If the program then
asks for it, it is translated again, and each view gets a token: an empty block that stands for it.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

from tilery.abi.native.language import OFFSETS, WORD
from tilery.frontend.core import expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.translation import Restart
from tilery.ir.expressions import AliasSet, Bitcast, Buffer, Const, Expr, OwnerOf
from tilery.ir.statements import Allocate, Bind
from tilery.ir.types import ADDRESS, INDEX, OWNER

NO_TOKEN = Const(0, type=OWNER)


class Tracking(IntEnum):
    """What is known of an array that is chosen at run time. A join takes the greater."""

    OWN = 0  # It is its owner's own object.
    LOST = 1  # It may be any view.
    TOKEN = 2  # A slot holds its token, which is null for the owner's own object.


@dataclass(eq=False)
class NewView:
    """A view that is made by the code at hand, and that has passed no join."""

    token: Expr | None = None  # It gets one once it is returned.


Identity = Tracking | NewView | Expr  # An expression is a token, and so `TOKEN` is not used.


def tracking_of(identity: Identity) -> Tracking:
    if isinstance(identity, Tracking):
        return identity
    return Tracking.LOST if isinstance(identity, NewView) else Tracking.TOKEN


def new_token(b: Builder) -> Expr:
    block = Buffer("view", INDEX)
    b.emit(Allocate(block))
    return OwnerOf(block)


def held_token(b: Emitter, token: Expr) -> Expr:
    """Return a token that stays alive for the rest of the block, whatever it was loaded from."""
    block = Buffer("view", INDEX, 1)
    b.emit(Bind(block, token, Const(0, type=ADDRESS), (Const(0),), (Const(WORD),)))
    return OwnerOf(block)


def token_of(b: Builder, identity: Identity) -> Expr:
    """Return the token of an array that is being returned. Raise Restart if it has been lost."""
    if isinstance(identity, NewView):
        with b.inside(b.prologue):
            b.source_variables = ()
            identity.token = identity.token or new_token(b)
        return identity.token
    if identity is Tracking.LOST and not b.translation.tracks_views:
        b.translation.tracks_views = True
        raise Restart
    return identity if isinstance(identity, Expr) else NO_TOKEN


def object_of(b: Builder, owner: Expr) -> Expr:
    """Return the address of the Python object that an owner holds, or 0."""
    record, field = Buffer("owner", INDEX, 1, AliasSet.LIST_HEADERS), OFFSETS["array"] // WORD
    b.emit(Bind(record, owner, Bitcast(owner, type=ADDRESS), (Const(field + 1),), (Const(WORD),)))
    return b.load(record, Const(field))


def object_key(b: Builder, identity: Identity, owner: Expr) -> Expr:
    """Return a number that names the object of an array that is not a `NewView`."""
    # An argument that is passed twice has two owners, which name one NumPy array.
    key = address_of_owner(owner)
    for better in (object_of(b, owner), address_of_owner(token_of(b, identity))):
        key = expr_builders.select(expr_builders.ne(better, 0), better, key)
    return b.let(key)


def address_of_owner(owner: Expr) -> Expr:
    if owner == NO_TOKEN:
        return Const(0)
    return expr_builders.cast(Bitcast(owner, type=ADDRESS), INDEX)
