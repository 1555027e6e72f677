"""Emits a call of one of NumPy's own functions, which runs under the GIL.

The type of its result is found by calling it now, on small samples of its arguments. Each call at
run time checks that the result has that type.
"""

from __future__ import annotations

import inspect
import warnings
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count, islice, product
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.exceptions import AxisError

from tilery.abi import delegation
from tilery.abi.delegation import Delegate, Form, Raised, Sharing
from tilery.abi.introspection import is_fixed
from tilery.abi.layouts import is_time
from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.held import HeldSig, held_sig
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.scipy_members import is_scipys
from tilery.abi.signature import UnsupportedTypeError, sig_of
from tilery.errors import UnsupportedValueError
from tilery.frontend.core import boundary, convert, expr_builders
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.control import branch
from tilery.frontend.core.registry import call, name_of
from tilery.frontend.core.unions import each
from tilery.frontend.core.values import (
    NONE,
    Scalar,
    Static,
    Tuple,
    Union,
    Value,
    alternatives,
    constant,
    integer,
    is_constant,
    python_object,
)
from tilery.frontend.library.arrays.conversion import is_sequence, sample_item
from tilery.frontend.library.scalars.inner_loops import OUTSIDE
from tilery.frontend.objects.array import Array, bind
from tilery.frontend.objects.encoded import Encoded
from tilery.frontend.objects.exception_objects import ExceptionObject
from tilery.frontend.objects.exceptions import Deferred
from tilery.frontend.objects.held import Held
from tilery.frontend.objects.identity import (
    NO_TOKEN,
    NewView,
    address_of_owner,
    new_token,
    object_of,
)
from tilery.frontend.objects.raising import Classes, throw, watched_classes
from tilery.frontend.objects.structured import as_item
from tilery.frontend.objects.times import Time, TimeArray, as_time, ticks_dtype
from tilery.ir.build import TRUE
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr
from tilery.ir.statements import Allocate, HostCall
from tilery.ir.types import ADDRESS, INDEX
from tilery.runtime import exceptions

_LARGEST = 8  # A larger constant int is replaced in a sample, since it may be a size.
_EXTENTS = (3, 4, 2, _LARGEST + 1, 1)
MAX_FORMS = 4
_LeafSig = ArraySig | HeldSig
_MAX_SAMPLE = 1 << 20


class Example(NamedTuple):
    """A result, and the arguments that gave it, if it may hold one of them."""

    result: object
    arguments: tuple[object, ...] = ()


class _Recipe(NamedTuple):
    """What a sample has for all that is not known at compile time."""

    extent: int
    integer: int
    sign: int  # The elements rise from 0 or just above, or are the negatives of those, or are 0.
    flags: int  # Each bool in turn takes one of these bits.


def call_numpy(b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    """Return what a function gives that has no effects, and that returns new arrays or numbers.

    Raise CompileError if the type of its result cannot be found.
    """
    return call_sampled(b, function, args, kwargs, lambda example: [example])


def call_real_or_complex(b: Builder, function: Any, /, *args: Value, **kwargs: Value) -> Value:
    """Do as `call_numpy`, for a function whose values decide whether its result is complex."""

    def both(example: Example) -> list[Example]:
        found: Any = example.result
        twin = found.real.copy() if np.iscomplexobj(found) else found * 1j
        return [example, Example(twin)]

    return call_sampled(b, function, args, kwargs, both)


def call_sampled(
    b: Builder,
    function: Any,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    variants: Callable[[Example], list[Example]],
) -> Value:
    """Do as `call_numpy`. `variants` adds the types that the samples may have missed."""
    if _may_overwrite(function, args, kwargs):
        b.refuse(f"{name_of(function)}() cannot be compiled with `overwrite_input`", OUTSIDE)

    def run(arguments: Value) -> Value:
        assert isinstance(arguments, Tuple)
        positional = arguments.items[: len(args)]
        named = dict(zip(kwargs, arguments.items[len(args) :], strict=True))
        sampled = _examples(b, function, arguments, tuple(kwargs))
        examples = [variant for example in sampled for variant in variants(example)]
        return call_python(b, function, positional, named, examples)

    return without_unions(b, Tuple((*args, *kwargs.values())), run)


def call_python(
    b: Builder,
    function: Callable[..., object],
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    examples: Sequence[Example],
    name: str = "",
    *,
    sharing: Sharing = Sharing.NONE,
    is_protected: bool = True,
) -> Value:
    """Emit a call whose result has the type of one of the examples, or else is a limit.

    If it `is_protected`, the function gets read-only arrays. It is saved in the cache by its name,
    and the caller sees to it that any effect can be undone.
    """
    name = name or name_of(function)
    if b.translation.has_device:
        b.refuse(f"{name}() cannot be compiled for a GPU with these arguments", OUTSIDE)
    arguments = Tuple((*args, *kwargs.values()))
    distinct = dict(_layout(b, name, example) for example in reversed(examples))
    result_count = len(distinct)
    if watched := tuple(x for x in watched_classes(b) if _is_librarys_to_raise(x)):
        distinct.update([_layout(b, name, Example(Raised.of(ValueError(name))))])
    keys, layouts = list(distinct), list(distinct.values())
    forms = {key: Form(n, tuple(map(_unit_axis, layouts[n]))) for n, key in enumerate(keys)}
    ranks = [[len(sig.slots) - 1 for sig in sigs] for sigs in layouts]
    report = Buffer("report", INDEX, 1)
    b.emit(Allocate(report, (Const(1 + max(map(sum, ranks), default=0)),)))
    owners = [new_token(b) for _ in range(max(map(len, layouts), default=0))]
    words = (expr_builders.cast(AddressOf(report), INDEX), *map(address_of_owner, owners))
    if sharing in (Sharing.KEEPS, Sharing.ANY):
        _check_shareable(b, name, arguments)
    values = [_read_only(arguments) if is_protected else arguments, *map(integer, words)]
    sigs, slots = boundary.send_items(b, values, True, TRUE)
    reports = bool(b.mode.handled_errors)
    delegate = Delegate(function, name, tuple(kwargs), forms, reports, watched, sharing)
    b.emit(HostCall(delegate, sigs, slots))
    number = b.load(report, Const(0))
    if b.mode.handled_errors:
        b.check_float_error(expr_builders.ne(number, delegation.FLOAT_ERROR))

    def received(n: int) -> Value:
        fields = (b.load(report, Const(k)) for k in count(1))
        pairs = zip(layouts[n], owners, strict=False)
        leaves = (_leaf(b, sig, owner, fields, sharing) for sig, owner in pairs)
        return _rebuilt(b, keys[n], leaves, list(_arrays_in(arguments)))

    def from_form(n: int) -> Value:
        if n == result_count - 1:
            return received(n)
        return branch(
            b, expr_builders.eq(number, n), partial(received, n), partial(from_form, n + 1)
        )

    if watched:
        message = f"{name}() raises an exception that compiled code cannot catch"
        b.check(
            expr_builders.ne(number, delegation.OTHER_EXCEPTION), UnsupportedValueError, message
        )
        has_raised = expr_builders.eq(number, result_count)
        branch(b, has_raised, lambda: _throw(b, received(result_count), watched))
    message = f"{name}() gives a result of another type than usual for these values"
    if not result_count:
        b.fail(UnsupportedValueError, message)
    b.check(expr_builders.le(0, number), UnsupportedValueError, message)
    return from_form(0)


def _is_librarys_to_raise(cls: type) -> bool:
    is_librarys = is_fixed(module := cls.__module__) or is_scipys(module) or module == "statistics"
    return is_librarys and cls is not StopIteration  # Each generator watches that.


def _check_shareable(b: Builder, name: str, value: Value) -> None:
    """Emit a limit unless Python gets the very memory of each array. See `share_with_python`."""
    if isinstance(value, Array):
        is_shared = expr_builders.ne(object_of(b, value.owner), 0)
        is_empty = expr_builders.any_of(expr_builders.eq(n, 0) for n in value.shape)
        message = f"{name}() cannot keep an array that was made on another thread"
        b.check(expr_builders.any_of([is_shared, is_empty]), UnsupportedValueError, message)
    for item in value.items if isinstance(value, Tuple) else ():
        _check_shareable(b, name, item)


def _throw(b: Builder, raised: Value, watched: Classes) -> NoReturn:
    """Raise the exception that a `Raised` describes."""
    assert isinstance(raised, Tuple)
    position, text = convert.index(b, raised.items[0]), raised.items[1]
    args = Tuple((Deferred(str, exceptions.decoded, (text,), is_snapshot=True),))
    for n, cls in enumerate(delegation.DELIVERED):
        if issubclass(cls, watched):
            error = ExceptionObject(cls, Tuple(()) if cls is KeyboardInterrupt else args)
            branch(b, expr_builders.eq(position, n), partial(throw, b, error))
    b.fail(UnsupportedValueError, "")  # This is not reached.


def _may_overwrite(function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> bool:
    """Return whether NumPy is allowed to write its input. A sample need not show that."""
    code = getattr(inspect.unwrap(function), "__code__", None)
    given = dict(zip(code.co_varnames[: code.co_argcount] if code else (), args, strict=False))
    return {**given, **kwargs}.get("overwrite_input", constant(False)) != constant(False)


def without_unions(b: Builder, value: Value, run: Callable[[Value], Value]) -> Value:
    """Run the function for each type that the items of nested tuples may have."""

    def unions_in(part: Value) -> Iterator[Value]:
        if isinstance(part, Union):
            yield part
        for item in part.items if isinstance(part, Tuple) else ():
            yield from unions_in(item)

    def substituted(part: Value, case: Value) -> Value:
        if isinstance(part, Tuple):
            return replace(part, items=tuple(substituted(item, case) for item in part.items))
        return case if part is union else part

    if (union := next(unions_in(value), None)) is None:
        return run(value)
    return each(b, lambda case: without_unions(b, substituted(value, case), run), union)


def _read_only(value: Value) -> Value:
    if isinstance(value, TimeArray):
        return as_time(value.dtype, _read_only(value.raw))
    if isinstance(value, Tuple):
        return replace(value, items=tuple(map(_read_only, value.items)))
    if isinstance(value, Array):
        return replace(value, writeable=False, is_memmap=False, identity=NewView())
    return value


def _arrays_in(value: Value) -> Iterator[Value]:
    if isinstance(value, Array | TimeArray):
        yield value
    for item in value.items if isinstance(value, Tuple) and value.cls is not list else ():
        yield from _arrays_in(item)


def _layout(b: Builder, name: str, example: Example) -> tuple[Hashable, list[_LeafSig]]:
    """Return the key of a result's form, and the layout of each of its leaves as an array."""
    leaves: list[Any] = []
    key = delegation.take_apart(example.result, example.arguments, leaves)
    if delegation.shares_memory(leaves, example.arguments):
        b.refuse(f"{name}() cannot be compiled where it returns a view", OUTSIDE)
    sigs: list[_LeafSig] = []
    for leaf in leaves:
        if held := held_sig(leaf, partial(_itself, leaf)):
            sigs.append(held)
            continue
        if not isinstance(leaf, np.ndarray | np.generic | int | float | complex):
            b.refuse(f"{name}() cannot be compiled where it gives a {type(leaf).__name__}", OUTSIDE)
        try:
            sig = sig_of(np.asanyarray(leaf))
        except UnsupportedTypeError as error:
            b.refuse(f"the result of {name}() is {error.description}", OUTSIDE)
        assert isinstance(sig, ArraySig)
        if sig.dtype.names is not None:
            b.refuse(f"{name}() cannot be compiled where it gives records", OUTSIDE)
        sigs.append(sig)
    return key, sigs


def _itself(value: object) -> object:
    return value


def _unit_axis(sig: _LeafSig) -> int | None:
    return sig.order[-1] if isinstance(sig, ArraySig) and sig.unit_stride and sig.rank else None


def _leaf(
    b: Builder, sig: _LeafSig, owner: Expr, fields: Iterator[Expr], sharing: Sharing
) -> Array | Encoded | Held:
    if isinstance(sig, HeldSig):
        return Held(sig, owner)
    address = expr_builders.cast(word := next(fields), ADDRESS)
    if sharing in (Sharing.SHOWS, Sharing.ANY):
        # A pass would take the memory of a new owner to be new too.
        owner = b.let(expr_builders.select(expr_builders.ne(word, 0), owner, NO_TOKEN))
    shape, strides = list(islice(fields, sig.rank)), list(islice(fields, sig.rank))
    if (axis := _unit_axis(sig)) is not None:
        strides[axis] = Const(sig.dtype.itemsize)
    dtype = ticks_dtype(sig.dtype) if is_time(sig.dtype) else sig.dtype
    array = bind(b, "result", dtype, owner, address, shape, strides, sig.order)
    return as_time(sig.dtype, array) if is_time(sig.dtype) else array


def _rebuilt(b: Builder, key: Any, leaves: Iterator[Any], given: Sequence[Value]) -> Value:
    """Return the value that `take_apart` gave this key for."""
    match key:
        case None:
            return NONE
        case int():
            return given[key]
        case (type() as cls, keys):
            items = tuple(_rebuilt(b, item, leaves, given) for item in keys)
            return call(b, list, Tuple(items)) if cls is list else Tuple(items, cls)
        case (_, _) | HeldSig():
            found: Value = next(leaves)
            return found
    number = as_item(b, next(leaves))
    if not isinstance(number, Scalar):
        return number
    return Scalar(ScalarSig(number.dtype, python=isinstance(key, type)), number.parts)


def _examples(
    b: Builder, function: Any, arguments: Tuple, keywords: tuple[str, ...]
) -> list[Example]:
    """Return one result of each type that the samples give, or none if NumPy rejects the types."""
    name, failures = name_of(function), []
    varying = (x for x in arguments.items if isinstance(x, Scalar) and x.constant is None)
    flags = range(1 << min(sum(x.dtype.kind == "b" for x in varying), 3))
    for extent in dict.fromkeys((*_EXTENTS, *_known_extents(arguments))):
        found: dict[Hashable, Example] = {}
        for whole, sign, bits in product((1, 0, 2), (1, -1, 0), flags):
            if found and not sign:
                continue  # Such samples may be degenerate, and are only a last resort.
            given = _Sampler(b, name, _Recipe(extent, whole, sign, bits)).sample(arguments)
            try:
                with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                    result = delegation.apply(function, given, keywords)
            except Exception as error:
                failures.append(error)
                continue
            key = delegation.take_apart(result, given, [])
            found.setdefault(key, Example(result, given))
        if len(found) > MAX_FORMS:
            b.refuse(f"the type of the result of {name}() depends on values", OUTSIDE)
        if found:
            return list(found.values())
    if not all(isinstance(error, TypeError | AxisError) for error in failures):
        b.refuse(f"{name}() cannot be compiled with these arguments: {failures[0]}", OUTSIDE)
    return []


def _known_extents(value: Value) -> Iterator[int]:
    """Yield the lengths that every sample has, and that other arguments may have to match."""
    if isinstance(value, Array):
        yield from (
            int(n.value) for n in value.shape if isinstance(n, Const) and n.value <= _LARGEST
        )
    for item in value.items if isinstance(value, Tuple) else ():
        yield from [len(item.items)] if isinstance(item, Tuple) else ()
        yield from _known_extents(item)


class _Sampler:
    """Makes small objects of the types of values. Their arrays are read-only."""

    def __init__(self, b: Builder, name: str, recipe: _Recipe) -> None:
        self._b, self._name, self._recipe = b, name, recipe
        self._floats, self._flags = count(1), count()

    def sample(self, value: Value) -> Any:
        value, recipe = convert.plain(value), self._recipe
        match value:
            case Scalar():
                return value.cls(self._number(value))
            case Array():
                return self._array(value)
            case Time(dtype):
                return np.array(recipe.integer).astype(dtype)[()]
            case TimeArray(dtype, ticks):
                return self._array(ticks).view(dtype)
            case Tuple(items):
                return tuple.__new__(value.of, map(self.sample, items))
            case Static(known) if known is None or isinstance(known, str | np.dtype | type):
                if not isinstance(known, type) or known.__module__ in ("builtins", "numpy"):
                    return known
            case _ if value.cls is range:
                return range(recipe.extent)
            case _ if value.cls is slice:
                return python_object(value) if is_constant(value) else slice(recipe.integer, None)
            case _ if is_sequence(value):
                item = sample_item(self._b, value)
                cases = alternatives(item) if item else []
                if len({x.dtype if isinstance(x, Scalar) else id(x) for x in cases}) < 2:
                    return [self.sample(cases[0]) for _ in range(recipe.extent)] if cases else []
        self._refuse(value)

    def _refuse(self, value: Value) -> NoReturn:
        self._b.refuse(f"{self._name}() of a {value.describe()} cannot be compiled", OUTSIDE)

    def _number(self, number: Scalar) -> Any:
        known, recipe = number.constant, self._recipe
        if known is not None and not (number.is_integral and abs(int(known)) > _LARGEST):
            return known
        if known is not None and recipe.integer == 2:  # This keeps constants in their order.
            return _LARGEST + 1 if known > 0 else -_LARGEST - 1
        if number.dtype.kind == "b":
            return recipe.flags >> next(self._flags) & 1
        if number.is_integral:
            return (
                recipe.integer * (recipe.sign or 1) if number.dtype.kind == "i" else recipe.integer
            )
        # Floats rise in turn, since a pair may be the ends of a range.
        return recipe.sign * (2.0 if recipe.sign < 0 else 1 - 0.5 ** next(self._floats))

    def _array(self, array: Array) -> Any:
        recipe = self._recipe
        known = (n.value if isinstance(n, Const) else None for n in array.shape)
        shape = [recipe.extent if n is None or n > _LARGEST else int(n) for n in known]
        size = int(np.prod(shape))
        if size > _MAX_SAMPLE:
            self._refuse(array)
        values = (
            np.arange(size) if array.dtype.kind in "biu" else (np.arange(size) + 1) / (size + 1)
        )
        if recipe.sign < 0:
            values = values if array.dtype.kind in "bu" else -2 - values[::-1] ** 2
        ordered = (
            (values * abs(recipe.sign)).reshape(shape).astype(array.dtype).transpose(array.order)
        )
        sample = ordered.copy().transpose(np.argsort(array.order).astype(int))
        sample.flags.writeable = False
        return sample
