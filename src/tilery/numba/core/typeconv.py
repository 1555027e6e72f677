"""Says how well one of Numba's types converts to another, and so which signature a call takes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import reduce

from tilery.numba.core import casting, types
from tilery.numba.core.casting import Conversion
from tilery.numba.core.typing.templates import Signature
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.np.numpy_support import NUMBER_CLASSES, as_dtype, from_dtype

_FUNCTIONS = (types.Dispatcher, types.Function, types.FunctionType)
# Beside this signature, the others are only for the calls that have exactly their types.
ANY_CALL = Signature(None, (types.Any,))


def conversion(source: types.Type, target: types.Type) -> Conversion | None:
    """Return how a value of one type becomes one of another, or None if it cannot."""
    if source == target:
        return Conversion.exact
    match source, target:
        case types.Literal(), _:
            return _worst([conversion(source.literal_type, target), Conversion.promote])
        case _, types.Omitted():  # By now, the default has taken the argument's place.
            return Conversion.promote if source == typeof(target.value) else None
        case types.DeferredType(), _:
            return conversion(source.get(), target)
        case _, types.DeferredType():
            return conversion(source, target.get())
        case types.NoneType(), types.Optional():
            return Conversion.promote
        case types.Optional(), types.Optional():
            return conversion(source.type, target.type)
        case _, types.Optional():
            return _worst([conversion(source, target.type), Conversion.promote])
        case types.Optional(), _:
            return _worst([conversion(source.type, target), Conversion.unsafe])
        case types.Array(), types.Array():
            is_alike = (source.dtype, source.ndim) == (target.dtype, target.ndim)
            is_vector = source.ndim <= 1 and source.is_contig
            has_layout = target.layout in ("A", source.layout) or is_vector
            fits = is_alike and has_layout and source.mutable >= target.mutable
            return Conversion.safe if fits else None
        case types.BaseTuple(), types.BaseTuple():
            if len(source) != len(target) or source.instance_class is not target.instance_class:
                return None
            return _worst(map(conversion, source, target))
        case types.List(), types.List():
            return Conversion.safe if source.dtype == target.dtype else None
        case types.Set(), types.Set():
            return Conversion.safe if source.dtype == target.dtype else None
        case types.IntEnumMember(), types.Number():
            return _worst([conversion(source.dtype, target), Conversion.safe])
        case _, types.FunctionType() if isinstance(source, _FUNCTIONS):
            return Conversion.safe
        case types.Integer() | types.CPointer() | types.ArrayCTypes(), types.RawPointer():
            return Conversion.safe
        case types.ArrayCTypes(), types.CPointer():
            return Conversion.safe if source.dtype == target.dtype else None
        case _, types.PyObject():
            return Conversion.safe
    if isinstance(source, NUMBER_CLASSES) and isinstance(target, NUMBER_CLASSES):
        return casting.conversion(as_dtype(source), as_dtype(target))
    return None


def _worst(conversions: Iterable[Conversion | None]) -> Conversion | None:
    found = list(conversions)
    return None if None in found else max(filter(None, found), default=Conversion.safe)


def best_signatures(
    signatures: Iterable[Signature],
    arguments: Sequence[types.Type],
    rate: Callable[[types.Type, types.Type], Conversion | None] = conversion,
) -> list[Signature]:
    """Return the signatures that take such arguments with the fewest and mildest conversions."""
    rated: dict[tuple[int, ...], list[Signature]] = {}
    for signature in signatures:
        cost = casting.cost(map(rate, arguments, signature.args))
        if cost and len(arguments) == len(signature.args):
            rated.setdefault(cost, []).append(signature)
    return rated[min(rated)] if rated else []


def unify(*types_: types.Type) -> types.Type | None:
    """Return the type of a variable that is assigned values of all these, if there is one."""
    first: types.Type | None = types.unliteral(types_[0])
    return reduce(_unify_pair, types_[1:], first)


def _unify_pair(first: types.Type | None, second: types.Type) -> types.Type | None:
    second = types.unliteral(second)
    if first is None or first == second:
        return first
    pair = (first, second)
    if any(isinstance(x, types.NoneType | types.Optional) for x in pair):
        present = (x.type if isinstance(x, types.Optional) else x for x in pair if x != types.none)
        inner = unify(*present)
        return None if inner is None else types.Optional(inner)
    if isinstance(first, NUMBER_CLASSES) and isinstance(second, NUMBER_CLASSES):
        return from_dtype(casting.unified([as_dtype(first), as_dtype(second)]))
    match first, second:
        case types.Array(), types.Array():
            if (first.dtype, first.ndim) == (second.dtype, second.ndim):
                layout = first.layout if first.layout == second.layout else "A"
                return first.copy(layout=layout, readonly=not (first.mutable and second.mutable))
        case types.BaseAnonymousTuple(), types.BaseAnonymousTuple() if len(first) == len(second):
            items = [x for x in map(_unify_pair, first, second) if x is not None]
            return types.Tuple(items) if len(items) == len(first) else None
    return None
