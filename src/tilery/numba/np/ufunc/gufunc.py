"""The object that Numba's `guvectorize` makes."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tilery.abi.models.scalars import PYTHON_SCALARS
from tilery.api.ufunc_kernels import Loop
from tilery.api.ufuncs import read_layout
from tilery.numba.np.ufunc.matching import first_match
from tilery.numba.np.ufunc.ufunc_base import UfuncBase
from tilery.runtime.numpy_ufuncs import OperandTypes

# With so many blocks along several axes, NumPy may call an inner loop too often.
_MANY_BLOCKS = 512


class GUFunc(UfuncBase):
    """One that `is_dynamic` must be given its outputs, and adds a loop if none so far fits."""

    def __init__(
        self,
        py_func: Any,
        signature: str,
        identity: Any = None,
        cache: bool = True,
        is_dynamic: bool = False,
        targetoptions: Mapping[str, Any] | None = None,
        writable_args: Sequence[int | str] = (),
    ) -> None:
        super().__init__(py_func, read_layout(signature), identity, cache, targetoptions)
        self.signature, self.is_dynamic = signature, is_dynamic
        self._traits = replace(self._traits, written_inputs=tuple(map(self._input, writable_args)))

    def __repr__(self) -> str:
        return f"<numba._GUFunc '{self.__name__}'>"

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        """Go straight to NumPy, if the operands are plain and leave nothing to decide."""
        __tracebackhide__ = True
        most = math.inf if keywords else _MANY_BLOCKS
        for x in args:
            if type(x) is np.ndarray:
                is_simple = x.flags.writeable and (x.ndim < 2 or x.size < most)
            else:
                is_simple = type(x) in PYTHON_SCALARS
            if not is_simple:
                return super().__call__(*args, **keywords)
        if not self._is_frozen or "out" in keywords:
            return super().__call__(*args, **keywords)
        ufunc = self._ufunc_of(self._signatures, (), ())
        return self._run(partial(ufunc, **keywords) if keywords else ufunc, *args)

    def _input(self, given: int | str) -> int:
        names = self.__code__.co_varnames[: self.nin]
        if given not in (*names, *range(self.nin)):
            raise RuntimeError(f"writable arg {given} is not one of the inputs of {self.__name__}")
        return given if isinstance(given, int) else int(names.index(given))

    def _constructor(self) -> Callable[..., UfuncBase]:
        return partial(
            GUFunc,
            signature=str(self.signature),
            is_dynamic=self.is_dynamic,
            writable_args=self._traits.written_inputs,
        )

    @property
    def _is_closed(self) -> bool:
        return self._is_frozen or not self.is_dynamic

    def _has_loop(self, given: OperandTypes, fixed: OperandTypes) -> bool:
        if any(x is None for x in given):
            return self._is_closed
        dtypes = tuple(map(np.dtype, given))
        return self._is_closed or bool(first_match(self._signatures, self.layout, dtypes))

    def _plain_loop(self, operands: tuple[Any, ...], out: Any) -> Loop | None:
        """Leave most calls to NumPy, since one inner loop serves operands of any rank."""
        arrays = [x for x in (*operands, *(out if type(out) is tuple else [out])) if x is not None]
        pairs = zip(arrays, self.layout.cores, strict=False)
        stacks = (x.shape[: x.ndim - len(core)] for x, core in pairs if type(x) is np.ndarray)
        has_many = any(len(x) > 1 and math.prod(x) >= _MANY_BLOCKS for x in stacks)
        if self._traits.written_inputs or not has_many:
            return None
        return super()._plain_loop(operands, out)
