"""Reads the keywords of Numba's decorators into `Options`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from tilery.api.keywords import Keywords, check_names, read_options
from tilery.numba.core import types
from tilery.numba.core.errors import UnsupportedError
from tilery.numba.dialect import NUMBA
from tilery.numba.np.numpy_support import NUMBER_CLASSES, as_dtype
from tilery.options import NumberTypes, Options

# These steer Numba's own passes, wrappers and debug information, and change no result.
_WITHOUT_EFFECT = (
    *("no_rewrites", "no_cpython_wrapper", "no_cfunc_wrapper", "forceinline", "target_backend"),
    *("_nrt", "_target", "_dbg_extend_lifetimes", "_dbg_optnone", "pipeline_class"),
)
_OWN = Keywords.__annotations__


def options_of(keywords: Mapping[str, Any]) -> Options:
    """Return the options. Raise TypeError for an unknown keyword, ValueError for a bad value."""
    check_names(keywords, [*_OWN, "locals", *_WITHOUT_EFFECT])
    if keywords.get("nopython") and keywords.get("forceobj"):
        raise ValueError("Only one of 'nopython' or 'forceobj' can be True.")
    if keywords.get("pipeline_class") is not None:
        raise UnsupportedError("pipeline_class= needs Numba's own compiler, which Tilery replaces")
    own = {name: value for name, value in keywords.items() if name in _OWN}
    if isinstance(flags := own.get("fastmath"), Mapping):
        own["fastmath"] = {flag for flag, is_on in flags.items() if is_on}
    # A dict switches single passes of Numba's off, and leaves the rest on.
    if isinstance(own.get("parallel"), Mapping):
        own["parallel"] = True
    return replace(
        read_options(None, own),
        dialect=NUMBA,
        trusts_prange=bool(own.get("parallel")),
        is_pasted=own.get("inline") == "always",
        local_types=tuple(_local_types(keywords.get("locals") or {})),
        inherited=tuple(name for name in ("fastmath", "error_model") if name not in own),
    )


def _local_types(declared: Mapping[str, object]) -> Iterator[tuple[str, NumberTypes]]:
    for name, type_ in declared.items():
        if not isinstance(type_, types.Type):
            raise TypeError(f"locals= takes types, but has {type_!r} for '{name}'")
        yield name, number_types(type_)


def number_types(type_: types.Type | None) -> NumberTypes:
    """Return the dtypes of a type's numbers. To declare an array converts nothing."""
    present = type_.type if isinstance(type_, types.Optional) else type_
    if isinstance(present, types.BaseTuple):
        return tuple(map(number_types, present))
    return as_dtype(present) if isinstance(present, NUMBER_CLASSES) else ()
