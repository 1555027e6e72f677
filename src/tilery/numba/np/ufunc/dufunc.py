"""The object that Numba's `vectorize` makes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tilery.numba.core.types import Type
from tilery.numba.np.ufunc.ufunc_base import UfuncBase
from tilery.runtime.numpy_ufuncs import OperandTypes, choose_signature


class DUFunc(UfuncBase):
    """Until it is frozen, a call adds a loop if its operands can be cast safely to none so far."""

    def __init__(
        self,
        py_func: Any,
        identity: Any = None,
        cache: bool = True,
        targetoptions: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(py_func, None, identity, cache, targetoptions)

    def __repr__(self) -> str:
        return f"<numba._DUFunc '{self.__name__}'>"

    # These two are private to Numba, but libraries use them for `add` and `disable_compile`.

    def _compile_for_argtys(self, argtys: tuple[Type, ...], return_type: Any = None) -> None:
        self.add(argtys if return_type is None else return_type(*argtys))

    @property
    def _frozen(self) -> bool:
        return self._is_frozen

    @_frozen.setter
    def _frozen(self, is_frozen: bool) -> None:
        if is_frozen:
            self.disable_compile()
        elif self._is_frozen:
            raise AttributeError(f"compilation cannot be enabled again for {self}")

    def _has_loop(self, given: OperandTypes, fixed: OperandTypes) -> bool:
        if any(dtype is not None for dtype in fixed):
            loops = map(self._dtypes, self._signatures)
            pairs = (zip(fixed, loop, strict=True) for loop in loops)
            return any(all(x is None or x == y for x, y in pair) for pair in pairs)
        try:
            choose_signature(self._traits, self._signatures, (*given[: self.nin], None))
        except TypeError:
            return False
        return True
