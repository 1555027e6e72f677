"""Runs a kernel over the chunks of Dask arrays. It needs the extra `dask`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any
from uuid import uuid4

import numpy as np

try:
    import dask.array as da
    from dask.array.overlap import ensure_minimum_chunksize
except ImportError as error:
    raise ImportError("tilery.dask needs Dask: pip install 'dask[array]'") from error

from tilery.abi.binding import STARS, binder
from tilery.abi.decorated import Decorated
from tilery.dask.halo import Halo, Stencil
from tilery.runtime.threads import one_thread

__all__ = ["map_overlap"]

# A worker may unpickle the graph anew for each task, and should not analyse the kernel each time.
_analysed: deque[tuple[str, Stencil]] = deque(maxlen=8)


def map_overlap(kernel: Any, /, *args: Any, **kwargs: Any) -> Any:
    """Return the Dask array that `kernel(*args, **kwargs)` would give on the whole arrays.

    That is the array that the kernel returns, or else the one argument that it writes. Each chunk
    gets the halo that the kernel's accesses call for; CompileError says why if there is none.
    """
    if not isinstance(kernel, Decorated):
        raise TypeError(f"map_overlap takes a function decorated with tilery.njit, not {kernel!r}")
    if kernel.py_func.__code__.co_flags & STARS:
        raise TypeError("map_overlap takes a kernel without *args or **kwargs")
    values = binder(kernel.py_func)(*args, **kwargs)
    arrays = {n: value for n, value in enumerate(values) if isinstance(value, da.Array)}
    if len(shapes := {array.shape for array in arrays.values()}) != 1:
        raise ValueError(f"map_overlap needs Dask arrays of one shape, not {sorted(shapes)}")
    if np.isnan(shape := shapes.pop()).any():
        raise ValueError("the chunks' sizes are unknown; call compute_chunk_sizes() first")
    chunks = list(next(iter(arrays.values())).chunks)
    split = {axis for axis, sizes in enumerate(chunks) if len(sizes) > 1}
    fixed = tuple(None if n in arrays else value for n, value in enumerate(values))
    dtypes = {n: array.dtype for n, array in arrays.items()}
    analyse = partial(Stencil, kernel, fixed, dtypes, shape, split)
    stencil, halos = analyse(), {}
    depth = dict.fromkeys(range(len(shape)), 0)
    for axis in sorted(split):
        halo = stencil.halo(axis)
        least = max(halo.depth, halo.least_chunk, 1)
        if 2 * least > shape[axis]:
            chunks[axis] = (shape[axis],)
        else:
            depth[axis], chunks[axis] = halo.depth, ensure_minimum_chunksize(least, chunks[axis])
            halos[axis] = Halo(halo.depth, min(chunks[axis]))
    plan = _Plan(analyse, stencil, halos)
    return da.map_overlap(
        _OnBlocks(kernel, fixed, tuple(arrays), stencil.written, stencil.output, plan),
        *(array.rechunk(tuple(chunks)) for array in arrays.values()),
        depth=[depth] * len(arrays),
        boundary="none",
        meta=np.empty((0,) * len(shape), stencil.dtype),
    )


class _Plan:
    """Holds the halos of a graph. A kernel reads its globals only when the graph is computed."""

    def __init__(
        self, analyse: Callable[[], Stencil], stencil: Stencil, halos: Mapping[int, Halo]
    ) -> None:
        self._analyse, self._halos, self._effects = analyse, halos, _effects(stencil)
        self._stencil: Stencil | None = stencil
        # The token names the state of the globals that travel with the kernel.
        self._token = uuid4().hex

    def __getstate__(self) -> dict[str, object]:
        is_current = self._stencil is None or self._stencil.is_current()
        return vars(self) | {"_stencil": None, "_token": self._token if is_current else uuid4().hex}

    def check(self, name: str) -> None:
        known = self._stencil or dict(list(_analysed)).get(self._token)
        if known and known.is_current():
            return
        stencil = self._analyse()
        needs = ((stencil.halo(axis), given) for axis, given in self._halos.items())
        fits = all(a.depth <= b.depth and a.least_chunk <= b.least_chunk for a, b in needs)
        if not fits or _effects(stencil) != self._effects:
            raise RuntimeError(
                f"a global or helper of '{name}' has changed since map_overlap worked out its halo "
                "and its result; call map_overlap again"
            )
        if self._stencil:
            self._stencil, self._token = stencil, uuid4().hex
        else:
            _analysed.append((self._token, stencil))


def _effects(stencil: Stencil) -> tuple[object, ...]:
    return stencil.written, stencil.output, stencil.dtype


@dataclass(frozen=True)
class _OnBlocks:
    kernel: Any
    values: tuple[object, ...]  # There is one for each parameter.
    places: Sequence[int]  # The blocks go in these places among the values.
    written: frozenset[int]
    output: int | None  # This argument is the result, if the kernel returns none.
    plan: _Plan

    def __call__(self, *blocks: np.ndarray[Any, Any]) -> Any:
        self.plan.check(self.kernel.py_func.__name__)
        values = list(self.values)
        for place, block in zip(self.places, blocks, strict=True):
            # Tasks share their blocks, so one that is written is copied.
            values[place] = block.copy() if place in self.written else block
        code = self.kernel.py_func.__code__
        named = dict(zip(code.co_varnames, values, strict=False))
        keywords = dict(list(named.items())[code.co_argcount :])
        with one_thread():  # Dask runs a task on each core already.
            result = self.kernel(*values[: code.co_argcount], **keywords)
        return result if self.output is None else values[self.output]
