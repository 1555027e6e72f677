"""NumPy arrays. Importing a module registers what it implements."""

from tilery.frontend.arrays import (
    attributes,
    creation,
    elementwise,
    products,
    reductions,
    reshaping,
    statistics,
    subscripts,
    views,
)

__all__ = [
    "attributes",
    "creation",
    "elementwise",
    "products",
    "reductions",
    "reshaping",
    "statistics",
    "subscripts",
    "views",
]
