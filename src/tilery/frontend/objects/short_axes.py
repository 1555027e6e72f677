"""Code that broadcasts or reshapes is compiled for the axes of length 1 that its arguments have.

Which they are decides its subscripts, and the memory order of its results. Other code serves all.
"""

from __future__ import annotations

from collections.abc import Sequence

from tilery.abi.models.arrays import ArraySig
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.emitter import Emitter
from tilery.frontend.core.expr_builders import ONE, eq
from tilery.frontend.core.translation import Restart
from tilery.ir.build import FALSE
from tilery.ir.expressions import Binary, Const, Expr, Op


def received_shape(b: Builder, sig: ArraySig, extents: Sequence[Expr]) -> list[Expr]:
    if sig.short_axes is None:
        return list(extents)
    translation = b.translation
    b.is_short |= {extent: axis in sig.short_axes for axis, extent in enumerate(extents)}
    return [ONE if translation.knows_short_axes and b.is_short[n] else n for n in extents]


def specialise(b: Builder, *extents: Expr) -> None:
    """Note that the code depends on whether these are 1.

    Raise Restart if that changes earlier code.
    """
    if not b.translation.knows_short_axes and any(n in b.is_short for n in extents):
        b.translation.knows_short_axes = True
        if any(b.is_short.values()):
            raise Restart


def is_short(b: Builder, extent: Expr) -> Expr:
    specialise(b, extent)
    return FALSE if extent in b.is_short else eq(extent, 1)


def is_at_most_one(b: Emitter, extent: Expr) -> bool:
    """Return whether it is plain that the extent is 0 or 1, as that of `a[i : i + 1]` is."""
    match b.definition(extent):
        case Binary(Op.MIN, _, Const(1)):
            return True
    return False
