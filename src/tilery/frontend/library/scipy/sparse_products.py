"""The product of a matrix in compressed rows and a vector, in the compiled subset."""

from __future__ import annotations

from typing import Any

import numpy as np


def rows_times_vector(matrix: Any, x: Any) -> Any:
    """Return `matrix @ x`. Each row is summed in the order of its entries, as SciPy does."""
    (rows, columns), starts, indices, data = (
        matrix.shape,
        matrix.indptr,
        matrix.indices,
        matrix.data,
    )
    if len(x) != columns:
        raise ValueError("matmul: dimension mismatch")
    y = np.empty(rows)
    for i in range(rows):
        total = 0.0
        for k in range(starts[i], starts[i + 1]):
            total += data[np.uint64(k)] * x[np.uint64(indices[np.uint64(k)])]
        y[i] = total
    return y
