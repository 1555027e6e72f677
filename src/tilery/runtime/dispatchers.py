"""Makes the builtin functions through which Python calls a kernel's entries."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, NamedTuple

from tilery.runtime.entries import Entry
from tilery.runtime.library import Library
from tilery.runtime.loans import Terms
from tilery.runtime.native import calls


class Surround:
    """A function that calls a kernel's entries, with whatever must surround each call of them."""

    gate = 0  # This is the address of a `Gate` that can do so for some calls, with no Python.


class Redirect(NamedTuple):
    """A dispatcher's `otherwise` returns this to have a function called with the same arguments.

    It then leaves no frame on the stack, to count toward the recursion limit.
    """

    function: Callable[..., Any]


def dispatcher(
    library: Library,
    entries: Sequence[Entry],
    otherwise: Callable[..., Any],
    binds_like: FunctionType | None = None,
    after_undo: Callable[..., Any] | None = None,
    terms: Terms | None = None,
    surround: Surround | None = None,
) -> Callable[..., Any]:
    """Return a builtin function that runs the first entry that its arguments match.

    It also takes the keywords and defaults of a function whose parameters are all positional.
    A call that is undone goes to `after_undo`, or else raises `CallUndone`.
    Generators are lent on the `terms` while the entries are tried. With a `surround`, they are
    tried only through its gate.
    """
    names: tuple[str | None, ...] = ()
    if binds_like:
        code = binds_like.__code__
        names = (None,) * code.co_posonlyargcount
        names += code.co_varnames[len(names) : code.co_argcount]
    addresses = _addresses(terms, entries, surround.gate if surround else 0)
    table = [addresses, otherwise, binds_like, names, after_undo, Redirect]
    full = RecursionError, "maximum recursion depth exceeded: the thread's stack is full"
    return library.builtin(calls.dispatch, [*table, *full, tuple(entries), terms, surround])


def on_loan(
    library: Library, entries: Sequence[Entry], terms: Terms, run: Callable[..., Any]
) -> Callable[..., Any]:
    """Return `run`, made to borrow the generators that its arguments and the entries lead to."""
    table = [_addresses(terms, entries), run, tuple(entries), terms]
    return library.builtin(calls.call_on_loan, table)


def _addresses(terms: Terms | None, entries: Sequence[Entry], gate: int = 0) -> bytes:
    words = [terms.address if terms else 0, gate, *(entry.address for entry in entries), 0]
    return struct.pack(f"{len(words)}q", *words)
