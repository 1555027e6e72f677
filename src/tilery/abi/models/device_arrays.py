"""Arrays on a GPU. Compiled code gets a NumPy array that stands for each."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.abi.signature import (
    Sig,
    UnsupportedTypeError,
    describes,
)


class OnDevice:
    """An array on a GPU, as far as the compiler needs to know it."""

    _shadow: np.ndarray[Any, Any]  # This stands for it in compiled code.


def without_device(value: Any) -> Any:
    """Return the value with each array on a GPU replaced by the array that stands for it."""
    if isinstance(value, tuple) and any(isinstance(item, OnDevice | tuple) for item in value):
        return tuple.__new__(type(value), map(without_device, value))
    return value._shadow if isinstance(value, OnDevice) else value


@describes(OnDevice)
def _refuse(array: OnDevice) -> Sig:
    hint = 'Pass it to a kernel with target="vulkan", or copy it back with np.asarray(...).'
    raise UnsupportedTypeError(f"of type {type(array).__name__}", hint)
