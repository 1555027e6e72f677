"""`vectorize` and `guvectorize`: functions of elements or of rows, broadcast as NumPy's are."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from tilery.api.keywords import decorate
from tilery.api.ufunc_objects import Ufunc
from tilery.targets import named_target
from tilery.targets.target import CPU
from tilery.types import CoreDimensions

_GROUP = r"\((?:\w+(?:,\w+)*,?)?\)"
_LAYOUT = re.compile(rf"({_GROUP}(?:,{_GROUP})*)(?:->({_GROUP}(?:,{_GROUP})*))?")


def vectorize(first: object = None, /, *, identity: Any = None, **options: Any) -> Any:
    """Make a function of numbers apply to each element of arrays. Signatures are optional."""
    return decorate(partial(Ufunc, identity=identity), first, _keywords(options))


def guvectorize(*args: Any, **options: Any) -> Any:
    """Make a function apply to each row or block: `guvectorize([signatures,] layout)`.

    A layout looks like `"(n),()->(n)"`. The function fills its last parameters. Without signatures,
    the caller passes those too.
    """
    *signatures, layout = args or [None]
    if len(signatures) > 1 or not isinstance(layout, str):
        raise TypeError("guvectorize takes optional signatures, and a layout such as '(n),()->(n)'")
    make = partial(Ufunc, layout=read_layout(layout))
    return decorate(make, next(iter(signatures), None), _keywords(options))


def _keywords(options: dict[str, Any]) -> dict[str, Any]:
    """Return the options of `njit`. As with NumPy's ufuncs, division by zero does not raise."""
    # Threads are on by default, so "parallel" is the CPU.
    target = named_target(options.get("target", CPU.name), "parallel")
    return {"error_model": "numpy", **options, "target": target.name}


def read_layout(text: str) -> CoreDimensions:
    """Parse a layout. Raises ValueError if the text is none."""
    if not (match := _LAYOUT.fullmatch("".join(text.split()))):
        raise ValueError(f"{text!r} is not a layout such as '(n,m),(m)->(n)'")
    inputs, outputs = (
        tuple(tuple(re.findall(r"\w+", group)) for group in re.findall(_GROUP, side or ""))
        for side in match.groups()
    )
    return CoreDimensions(inputs, outputs)
