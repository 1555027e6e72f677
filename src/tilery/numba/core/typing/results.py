"""Gives the Numba type of what a kernel returns, from its `Sig`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial

from tilery.abi.crossing import NO_CROSSING, Crossing
from tilery.abi.models.arrays import ArraySig, ViewSig
from tilery.abi.models.choices import ChoiceSig
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.objects import ExportSig, FieldsSig, ShadowSig
from tilery.abi.models.scalars import ScalarSig, WidenedSig
from tilery.abi.models.texts import TextSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import Sig
from tilery.numba.core import types
from tilery.numba.core.typeconv import unify
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.np.numpy_support import from_dtype

_MAX_DEPTH = 8  # A list may hold its own kind.


def type_or_object(value: object) -> types.Type:
    """Do as `typeof`, but give `pyobject` for a value that has no type."""
    try:
        return typeof(value)
    except ValueError:
        return types.pyobject


def type_of_sig(sig: Sig, crossing: Crossing = NO_CROSSING, depth: int = 0) -> types.Type:
    """Return the type of a result, or `pyobject` if its `Sig` does not tell."""
    inner = partial(type_of_sig, crossing=crossing, depth=depth + 1)
    match sig:
        case WidenedSig(original=dtype) | ScalarSig(dtype):
            return from_dtype(dtype)
        case ArraySig(dtype, order, unit_stride, writeable):
            layout = _layout_of(order, unit_stride or not isinstance(sig, ViewSig))
            return types.Array(from_dtype(dtype), sig.rank, layout, readonly=not writeable)
        case TupleSig(items, cls):
            return types.BaseTuple.from_types(map(inner, items), cls)
        case TextSig(cls):
            return typeof(cls())
        case ConstantSig(value):
            return type_or_object(value)
        case ChoiceSig(options) if options and (found := unify(*map(inner, options))) is not None:
            return found
        case FieldsSig(_, names, items):
            return _type_of_instance(dict(zip(names, items, strict=True)))
        case ExportSig(number) | ShadowSig(number):
            node = crossing.nodes[crossing.numbers[number]]
            columns = {x.name: x.emitted or x.accepted for x in (*node.fields, *node.items)}
            item = columns.get("0")
            if node.cls not in (list, set) or item is None or depth > _MAX_DEPTH:
                return _type_of_instance(columns)
            return (types.List if node.cls is list else types.Set)(inner(item))
    return types.pyobject


def _type_of_instance(fields: Mapping[str, Sig | None]) -> types.Type:
    declared = fields.get("_type")
    if isinstance(declared, ConstantSig) and isinstance(declared.value, types.Type):
        return declared.value
    return types.pyobject


def _layout_of(order: tuple[int, ...], has_unit_stride: bool) -> str:
    """Return the layout that an order of axes and the innermost stride suggest.

    Code is not specialised on the outer strides, so there may be gaps between the rows.
    """
    axes = tuple(range(len(order)))
    return {axes[::-1]: "F", axes: "C"}.get(order, "A") if has_unit_stride else "A"
