"""Python's and NumPy's numbers. Importing a module registers what it implements."""

from tilery.frontend.scalars import (
    complex_functions,
    complex_rules,
    constructors,
    dtypes,
    math_kernels,
    math_module,
    operators,
    real_rules,
)

__all__ = [
    "complex_functions",
    "complex_rules",
    "constructors",
    "dtypes",
    "math_kernels",
    "math_module",
    "operators",
    "real_rules",
]
