"""`np.frombuffer` of an array."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.frontend.core.registry import kernel_for
from tilery.frontend.objects.array import Array


@kernel_for(np.frombuffer, on=Array)
def _from_buffer(buffer: Any, dtype: Any = float, count: Any = -1, offset: Any = 0) -> Any:
    if not buffer.flags.c_contiguous:
        raise ValueError("ndarray is not C-contiguous")
    size, available = np.dtype(dtype).itemsize, buffer.nbytes - offset
    if not 0 <= offset <= buffer.nbytes:
        raise ValueError("offset must be non-negative and no greater than buffer length")
    if count < 0 and available % size:
        raise ValueError("buffer size must be a multiple of element size")
    if count > available // size:
        raise ValueError("buffer is smaller than requested size")
    end = offset + (available if count < 0 else count * size)
    return buffer.reshape(-1).view(np.uint8)[offset:end].view(dtype)
