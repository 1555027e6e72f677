"""Describes a specialisation to the run-time library, in the records of `native.records`."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, cast

import numpy as np

from tilery.abi.signature import (
    ArraySig,
    Capture,
    ChoiceSig,
    ConstantSig,
    ListSig,
    Question,
    Reference,
    ScalarSig,
    Sig,
    TupleSig,
    slots,
)
from tilery.abi.values import ARRAY_CLASSES, NUMPY_SCALARS, PYTHON_SCALARS, WRITEABLE
from tilery.runtime.artifact import ENTRY_SYMBOL, Artifact, Callback, Failure
from tilery.runtime.library import Library
from tilery.runtime.linker import Image
from tilery.runtime.native import arguments, records, results
from tilery.runtime.native.language import OFFSETS, WORD, Record
from tilery.runtime.tracebacks import traceback_at

_Routine = Callable[..., object]

_PYTHON_ROUTINES: dict[str, tuple[_Routine, _Routine]] = {
    "b": (arguments.match_bool, results.box_bool),
    "i": (arguments.match_int, results.box_int),
    "f": (arguments.match_scalar, results.box_float),
    "c": (arguments.match_scalar, results.box_complex),
}
# Each look-up of a method makes a new object.
_COMPARED_BY_VALUE = (str, int, np.dtype, MethodType, BuiltinMethodType)


class Entry:
    """A loaded artifact. It keeps alive everything that its records point to."""

    def __init__(self, artifact: Artifact, library: Library, name: str = "kernel") -> None:
        self.captures, self.result = artifact.captures, artifact.result
        self._library = library
        self._image = Image(artifact.code, f"tilery:{name}")
        self._kept: list[object] = []
        inputs = (*artifact.arguments, *(capture.sig for capture in artifact.captures))
        self._input_words = len(slots(TupleSig(inputs)))  # the owners of arrays follow the slots
        plans = self._plans(inputs, 0)
        count = len(artifact.arguments)
        sites = [
            self._site(site) if isinstance(site, Callback | Failure) else self._object(site)
            for site in artifact.sites
        ]
        self.address = self._record(
            records.Entry,
            run=self._image.address(ENTRY_SYMBOL),
            argument_count=count,
            arguments=self._words(plans[:count]),
            hidden_count=len(artifact.captures),
            hidden=self._words(map(self._hidden, artifact.captures, plans[count:])),
            input_words=self._input_words,
            result=self._plan(artifact.result, 0),
            output_words=len(slots(artifact.result)),
            entry_sites=self._words(sites),
        )

    def _object(self, value: object) -> int:
        self._kept.append(value)
        return id(value)

    def _words(self, words: Iterable[int]) -> int:
        values = list(words)
        array = (ctypes.c_int64 * len(values))(*values)
        self._kept.append(array)
        return ctypes.addressof(array)

    def _record(self, cls: type[Record], /, **fields: int) -> int:
        words = [0] * cls.WORDS
        for name, value in fields.items():
            words[OFFSETS[name] // WORD] = value
        return self._words(words)

    def _plans(self, sigs: Sequence[Sig], slot: int) -> list[int]:
        plans = []
        for sig in sigs:
            plans.append(self._plan(sig, slot))
            slot += len(slots(sig))
        return plans

    def _plan(self, sig: Sig, slot: int) -> int:
        def plan(match: _Routine, box: _Routine, classes: Sequence[type], **fields: int) -> int:
            return self._record(
                records.Plan,
                match=self._library.address(match),
                box=self._library.address(box),
                slot=slot,
                cls=self._object(classes[0]),
                other_cls=self._object(classes[-1]),
                **fields,
            )

        match sig:
            case ScalarSig(dtype, python):
                table = PYTHON_SCALARS if python else NUMPY_SCALARS
                classes = [cls for cls, its_dtype in table.items() if its_dtype == dtype]
                numpy_routines = (arguments.match_scalar, results.box_scalar)
                match, box = _PYTHON_ROUTINES[dtype.kind] if python else numpy_routines
                return plan(
                    match,
                    box,
                    classes,
                    constant=self._object(python or dtype),  # a bool is compared with True
                    item_size=dtype.itemsize,
                    count=len(slots(sig)),
                )
            case ArraySig(dtype, order, unit_stride, writeable, short):
                is_short = (axis in (short or ()) for axis in range(len(order)))
                owner_slot = self._input_words
                self._input_words += records.Owner.WORDS
                return plan(
                    arguments.match_array,
                    results.box_array,
                    ARRAY_CLASSES,
                    constant=self._object(np.dtype(dtype.str)),  # NumPy's own, compared quickly
                    item_size=dtype.itemsize,
                    count=len(order),
                    items=self._words(order),
                    unit_stride=unit_stride,
                    short_axes=0 if short is None else self._words(is_short),
                    writeable=WRITEABLE * writeable,
                    owner_slot=owner_slot,
                )
            case TupleSig(items, cls):
                make = 0 if cls is tuple else self._object(partial(tuple.__new__, cls))
                parts = self._words(self._plans(items, slot))
                fields = {"constant": make, "count": len(items), "items": parts}
                return plan(arguments.match_tuple, results.box_tuple, [cls], **fields)
            case ConstantSig(value):
                by_value = isinstance(value, _COMPARED_BY_VALUE)
                compare = arguments.match_equal if by_value else arguments.match_identical
                return plan(
                    compare, results.box_constant, [type(value)], constant=self._object(value)
                )
            case ListSig(item):
                parts = self._words([self._plan(item, 0)])
                fields = {"item_size": len(slots(item)) * WORD, "items": parts}
                return plan(arguments.match_identical, results.box_list, [list], **fields)
            case ChoiceSig(options):
                parts = self._words(self._plans(options, slot + 1))
                fields = {"count": len(options), "items": parts}
                return plan(arguments.match_identical, results.box_choice, [object], **fields)

    def _site(self, site: Callback | Failure) -> int:
        handler = self._object(partial(_handle, site))
        return self._record(
            records.Site, handler=handler, values=self._plan(TupleSig(site.sigs), 0)
        )

    def _path(self, reference: Reference) -> tuple[object, list[tuple[int, object]]]:
        """An object, and the look-ups that lead from it to where the attributes begin."""
        get_attribute, get_item = map(_python_address, ("PyObject_GetAttr", "PyObject_GetItem"))
        source, name = reference.source, reference.name
        if isinstance(source, Question):
            return source.function, [(_python_address("PyObject_CallObject"), source.arguments)]
        code = source.__code__
        match reference.kind:
            case "code":
                return source, [(self._library.address(arguments.look_up_code), None)]
            case "global":
                scopes = (source.__globals__, cast(Any, source).__builtins__)
                return scopes, [(self._library.address(arguments.look_up_global), name)]
            case "cell":
                cell = (source.__closure__ or ())[code.co_freevars.index(name)]
                return cell, [(get_attribute, "cell_contents")]
        if (position := code.co_varnames.index(name) - code.co_argcount) < 0:
            return source, [(get_attribute, "__defaults__"), (get_item, position)]
        return source, [(get_attribute, "__kwdefaults__"), (get_item, name)]

    def _hidden(self, capture: Capture, plan: int) -> int:
        """The look-ups that `values.resolve` makes."""
        root, steps = self._path(capture.reference)
        get_attribute = _python_address("PyObject_GetAttr")
        steps += [(get_attribute, attribute) for attribute in capture.reference.attributes]
        step = 0
        for look_up, key in reversed(steps):
            interned = self._object(sys.intern(key) if isinstance(key, str) else key)
            step = self._record(records.Step, look_up=look_up, key=interned, next_step=step)
        return self._record(records.Hidden, root=self._object(root), first_step=step, expected=plan)


def dispatcher(
    library: Library,
    entries: Sequence[Entry],
    otherwise: Callable[..., Any],
    binds_like: FunctionType | None = None,
) -> Callable[..., Any]:
    """A builtin function that runs the first entry that its arguments match.

    It also takes the keywords and defaults of a function whose parameters are all positional.
    """
    addresses = struct.pack(f"{len(entries) + 1}q", *(entry.address for entry in entries), 0)
    names: tuple[str | None, ...] = ()
    if binds_like:
        code = binds_like.__code__
        names = (None,) * code.co_posonlyargcount
        names += code.co_varnames[len(names) : code.co_argcount]
    return library.builtin([addresses, otherwise, binds_like, names, tuple(entries)])


def _python_address(name: str) -> int:
    return ctypes.cast(getattr(ctypes.pythonapi, name), ctypes.c_void_p).value or 0


def _handle(site: Callback | Failure, values: tuple[Any, ...]) -> BaseException | None:
    """The exception is returned, so that this function stays out of its traceback."""
    try:
        site.function(*values)
    except BaseException as error:
        return error.with_traceback(traceback_at(site.loc, None))
    return None
