"""What the frontend does otherwise in Numba's dialect. Only the compiler imports this package."""

import importlib
import pkgutil

from tilery.numba.rules.table import RULES

__all__ = ["RULES"]

# Importing a module registers its rules, so a new file needs no mention elsewhere.
for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
    importlib.import_module(_module.name)
