"""A GPU's primary context, which CuPy, PyTorch and JAX use too, so that addresses are shared."""

from __future__ import annotations

from typing import Any

from tilery.runtime.device.cuda.adapters import Adapter
from tilery.runtime.device.cuda.api import checked, cuda


class Context:
    """A `with` statement makes it this thread's context, and then puts back the one before it."""

    def __init__(self, adapter: Adapter) -> None:
        self._driver = cuda()
        # It is never released: the arrays of other libraries may outlive everything here.
        outcome = self._driver.cuDevicePrimaryCtxRetain(adapter.handle)
        self.handle = checked(outcome, f"opening {adapter.name}")

    def __enter__(self) -> Any:
        checked(self._driver.cuCtxPushCurrent(self.handle), "entering the device's context")
        return self._driver

    def __exit__(self, *exception: object) -> None:
        self._driver.cuCtxPopCurrent()
