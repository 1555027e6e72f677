"""The object that `vectorize` and `guvectorize` make.

A plain call, or a plain use of a method, runs as one kernel. Any other goes to a real `np.ufunc`,
whose inner loops are kernels: so NumPy deals with keywords, subclasses, casts and errors.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any

import numpy as np

from tilery.api import ufunc_kernels
from tilery.api.kernel import on_this_host
from tilery.api.pickling import Picklable
from tilery.api.ufunc_arguments import (
    Renamed,
    call_overriders,
    normalised,
    overriders,
)
from tilery.api.ufunc_kernels import LoopKernel
from tilery.api.ufunc_methods import UfuncMethods

if TYPE_CHECKING:
    from tilery.tools.report.report import Report


class Ufunc(UfuncMethods):
    """A vectorised function. The frontend makes its loops, so compiled code can call it too."""

    def __repr__(self) -> str:
        return f"<tilery ufunc {self.py_func.__qualname__}>"

    def decorator(self) -> Callable[[FunctionType], Picklable]:
        make = partial(
            Ufunc, layout=self.layout if self.signature else None, identity=self.identity
        )
        return partial(on_this_host, make, self.options, self._cache)

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        __tracebackhide__ = True
        if not keywords or (len(keywords) == 1 and "out" in keywords):
            operands, out = self._operands(args), keywords.get("out")
            if loop := self._plain_loop(operands, out):
                return self._run(self._kernel(ufunc_kernels.apply), loop, operands, out)
        return self._use("__call__", args, keywords)

    def explain(self, *args: Any, out: Any = None) -> Report:
        """Report what the optimiser does with a call of these arguments, without making it."""
        kernel = LoopKernel(ufunc_kernels.apply, self.options, cache=self._cache)
        return kernel.explain(self, self._operands(args), out)

    def reduce(self, *args: Any, **keywords: Any) -> Any:
        """Combine the items along axes, as `np.ufunc.reduce` does."""
        return self._use("reduce", args, keywords)

    def accumulate(self, *args: Any, **keywords: Any) -> Any:
        """Return each partial result along an axis, as `np.ufunc.accumulate` does."""
        return self._use("accumulate", args, keywords)

    def reduceat(self, *args: Any, **keywords: Any) -> Any:
        """Combine the runs between indices, as `np.ufunc.reduceat` does."""
        return self._use("reduceat", args, keywords)

    def outer(self, *args: Any, **keywords: Any) -> Any:
        """Apply the function to all pairs, as `np.ufunc.outer` does."""
        return self._use("outer", args, keywords)

    def at(self, *args: Any) -> Any:
        """Update the items at indices in place, one after another, as `np.ufunc.at` does."""
        return self._use("at", args, {})

    def _use(self, method: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        __tracebackhide__ = True
        inputs, keywords = normalised(self, method, args, keywords)
        if owners := overriders(inputs, keywords):
            return call_overriders(owners, self._shown(), method, inputs, keywords)
        if not self.signature:
            result = self._as_one_kernel(method, inputs, keywords)
            if result is not NotImplemented:
                return result
        if method == "reduce" and self._reduces_in_order and np.size(inputs[0]):
            keywords = keywords if "where" in keywords else {"initial": None, **keywords}
        ufunc = self._numpy_ufunc(method, inputs, keywords)
        return self._run(partial(getattr(ufunc, method), **keywords), *inputs)

    def _shown(self) -> Any:
        """Return what an operand's `__array_ufunc__` is given."""
        return Renamed(self)
