"""Emits a call of one of the pure functions of SciPy or `statistics`."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tilery.abi.delegation import Sharing, shares_with_held, take_apart
from tilery.abi.models.held import Group, group_of
from tilery.abi.models.tuples import TupleSig
from tilery.abi.scipy_members import public_name
from tilery.frontend.core.boundary import Sent, send_items, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import (
    NONE,
    Method,
    Scalar,
    Slice,
    Static,
    Tuple,
    Value,
    alternatives,
    constant,
)
from tilery.frontend.library.arrays.conversion import (
    exact_array,
    is_number,
    is_sequence,
    new_array,
    sample_item,
)
from tilery.frontend.library.arrays.delegation import Example, call_python, without_unions
from tilery.frontend.library.scalars.inner_loops import OUTSIDE
from tilery.frontend.library.scipy.pure_members import is_impure_parameter, listed_name
from tilery.frontend.library.scipy.trials import examples_of
from tilery.frontend.objects.held import Held
from tilery.ir.expressions import Expr

SEE_LIST = "docs/user/scipy.md lists what compiled code can call; do the rest outside the kernel."
# SciPy gives a matrix new arrays for these when it sorts its entries, which many operations do.
RENEWED = ("data", "indices", "indptr", "coords", "offsets")
_LEAVES_ARRAYS = (operator.matmul, getattr)


@dataclass(frozen=True)
class _Display(Tuple):
    """A list display or a slice, whose items are known one by one."""

    makes: type = list

    @property
    def cls(self) -> type:
        return self.makes


@sender(_Display)
def _send_display(b: Builder, value: _Display, exact: bool, held: Expr) -> Sent:
    sigs, slots = send_items(b, value.items, exact, held)
    return TupleSig(sigs, value.makes), slots


def is_delegated(function: object) -> bool:
    """Return whether a call of it goes to `call_function`. SciPy's own code is never compiled."""
    return bool(public_name(function) or listed_name(function))


def takes_displays(callee: Value) -> bool:
    """Return whether a list display among a callee's arguments may be given as a marked tuple."""
    if isinstance(callee, Method):
        callee = callee.receiver.items[0] if isinstance(callee.receiver, Tuple) else callee
    return isinstance(callee, Held) or (isinstance(callee, Static) and is_delegated(callee.value))


def call_function(b: Builder, callee: Static, /, *args: Value, **kwargs: Value) -> Value:
    function = callee.value
    if (name := listed_name(function)) is None:
        package, member = public_name(function) or ("", "")
        if member == "issparse" and len(args) == 1 and not kwargs:
            return constant(isinstance(args[0], Held) and args[0].sig.group is Group.SPARSE)
        b.refuse(f"{package}.{member}() cannot be compiled", SEE_LIST)
    refuse_effects(b, name, function, args, kwargs)
    if isinstance(function, type) and name.startswith("scipy.sparse.") and args:
        args = (_with_arrays(b, args[0]), *args[1:])
    return delegate(b, name, function, args, kwargs, may_keep=True)


implements(call_function)(call_function)


def refuse_effects(
    b: Builder, name: str, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> None:
    """Raise CompileError if an argument asks the function to write or to draw."""
    given = dict(kwargs)
    with suppress(TypeError, ValueError):  # Then a trial fails, or there is no signature.
        given |= inspect.signature(function).bind_partial(*args).arguments
    for parameter, value in given.items():
        is_kind = isinstance(value, Static) and isinstance(value.value, type | np.dtype | str)
        is_off = is_kind or value in (NONE, constant(False))
        if is_impure_parameter(name, parameter) and not is_off:
            hint = "Leave it out, or make the call outside the kernel."
            b.refuse(f"{name}() cannot be compiled with `{parameter}`", hint)


def _with_arrays(b: Builder, entries: Value, *, are_indices: bool = False) -> Value:
    """Return `(values, (rows, columns))` with arrays for its lists, as SciPy would make them."""
    if entries.cls is tuple and isinstance(entries, Tuple):
        parts = enumerate(entries.items)
        items = (_with_arrays(b, x, are_indices=are_indices or n > 0) for n, x in parts)
        return replace(entries, items=tuple(items))
    is_list = entries.cls is list and not isinstance(entries, Tuple)
    if not (is_list and (item := sample_item(b, entries)) and is_number(item)):
        return entries
    if are_indices and isinstance(item, Scalar) and item.dtype.kind == "i":
        return new_array(b, entries, None)
    return exact_array(b, entries, None, None)


def delegate(
    b: Builder,
    name: str,
    function: Callable[..., object],
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    *,
    may_keep: bool = False,
) -> Value:
    """Emit a call whose result's types are found by trials.

    If it `may_keep`, an object that it returns may go on using the arrays that it was given.
    """

    def run(arguments: Value) -> Value:
        assert isinstance(arguments, Tuple)
        examples = examples_of(b, name, function, arguments, tuple(kwargs))
        if any(_has_list(example.result) for example in examples):
            b.refuse(f"{name}() cannot be compiled where it gives a list", OUTSIDE)
        if function not in _LEAVES_ARRAYS:
            _note_renewals(b, arguments)
        first = arguments.items[0] if args else NONE
        is_part = function is getattr or (
            isinstance(first, Held) and first.sig.group is Group.RESULT
        )
        sharing = Sharing.SHOWS if is_part else _sharing(examples, may_keep)
        named = dict(zip(kwargs, arguments.items[len(args) :], strict=True))
        positional = arguments.items[: len(args)]
        # Some of SciPy's extensions reject a read-only array, though they do not write it.
        return call_python(
            b, function, positional, named, examples, name, sharing=sharing, is_protected=False
        )

    return without_unions(b, _with_displays(Tuple((*args, *kwargs.values()))), run)


def _with_displays(value: Value) -> Value:
    if not isinstance(value, Tuple | Slice):
        return value
    items = tuple(map(_with_displays, value.items))
    if isinstance(value, Slice):
        return _Display(items, makes=slice)
    return _Display(items) if value.is_display else replace(value, items=items)


def _has_list(result: object) -> bool:
    return type(result) is list or (type(result) is tuple and any(map(_has_list, result)))


def _sharing(examples: Sequence[Example], may_keep: bool) -> Sharing:
    for result, given in examples:
        leaves: list[Any] = []
        take_apart(result, given, leaves)
        if may_keep and any(group_of(x) not in (None, Group.RESULT) for x in leaves):
            return Sharing.KEEPS
        if shares_with_held(leaves, given):
            return Sharing.SHOWS
    return Sharing.NONE


def _note_renewals(b: Builder, value: Value) -> None:
    """Keep the arrays of a matrix from being captured, since the call may replace them."""
    if isinstance(value, Held):
        b.translation.shadows.assigned.update((value.cls, name) for name in RENEWED)
    elif isinstance(value, Tuple):
        for item in value.items:
            _note_renewals(b, item)
    elif is_sequence(value) and (sample := sample_item(b, value)):
        for case in alternatives(sample):
            _note_renewals(b, case)
