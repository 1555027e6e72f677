"""Functions that apply the caller's own function to parts of an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.library.arrays.definitions import NDArray, kernel
from tilery.frontend.library.arrays.intrinsics import normal_axis, unsupported


@kernel(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: NDArray, *args: Any) -> Any:
    along = normal_axis(arr, axis)
    lanes = np.moveaxis(arr, along, -1)
    others = lanes.shape[:-1]
    if 0 in others:
        raise ValueError("Cannot apply_along_axis when any iteration dimensions are 0")
    origin = (0,) * len(others)
    first = np.asarray(func1d(lanes[(*origin, ...)], *args))
    results: Any = np.zeros_like(first, shape=others + first.shape)
    results[(*origin, ...)] = first
    for at in np.ndindex(others):
        if at != origin:
            results[(*at, ...)] = np.asarray(func1d(lanes[(*at, ...)], *args))
    axes = tuple(range(results.ndim))
    return results.transpose(axes[:along] + axes[len(others) :] + axes[along : len(others)])


@kernel(np.apply_over_axes)
def _apply_over_axes(func: Any, a: NDArray, axes: Any) -> Any:
    value = a
    for given in axes if isinstance(axes, tuple) else (axes,):
        axis = given + a.ndim if given < 0 else given
        reduced = func(value, axis)
        value = reduced if reduced.ndim == a.ndim else np.expand_dims(reduced, axis)
        if value.ndim != a.ndim:
            raise ValueError("function is not returning an array of the correct shape")
    return value


@kernel(np.piecewise)
def _piecewise(x: NDArray, condlist: Any, funclist: Any, *args: Any) -> Any:
    if not isinstance(funclist, tuple):
        unsupported("np.piecewise() with pieces that are not written in the call")
    masks = np.array(np.stack(condlist) if isinstance(condlist, list) else condlist, bool)
    if masks.ndim != x.ndim + 1 and masks.ndim + x.ndim > 2:
        unsupported("np.piecewise() with conditions of another rank than `x`")
    if masks.ndim == 0 or (masks.ndim == 1 and x.ndim):  # This is one condition, not a list.
        masks = masks[None]
    if len(funclist) not in (len(masks), len(masks) + 1):
        raise ValueError("there must be a function for each condition, and at most one more")
    y = np.zeros_like(x)
    for k, piece in enumerate(funclist):
        mask = masks[k] if k < len(masks) else ~masks.any(0)
        if not callable(piece):
            y[mask] = piece
        elif (values := x[mask]).size:
            y[mask] = piece(values, *args)
    return y
