"""One module for each suite. Every function that `case` decorates is a case."""

import importlib
import pkgutil

from benchmarks.case import Case

SUITES = [module.name for module in pkgutil.iter_modules(__path__)]


def cases_of(suite: str) -> dict[str, Case]:
    members = vars(importlib.import_module(f"{__name__}.{suite}")).items()
    return {name: f.case for name, f in members if isinstance(getattr(f, "case", None), Case)}
