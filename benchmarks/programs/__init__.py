"""Whole programs, as a scientist would write them with no compiler in mind.

Each module has an entry point `function`, `inputs(size)`, and the sizes `SMALL` and `LARGE`.
"""

import importlib
import pkgutil
from types import ModuleType

from tilery.tools.checking.comparison import Tolerance

PROGRAMS = [module.name for module in pkgutil.iter_modules(__path__) if module.name[0] != "_"]
# A last digit of `exp` or of a product grows over a program's many steps.
TOLERANCE = Tolerance(ulps=1e9, rtol=1e-9)


def load(name: str) -> ModuleType:
    return importlib.import_module(f"{__name__}.{name}")
