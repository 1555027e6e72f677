"""Compares a scenario with what Numba gave for it, where Numba takes too long to compile.

With ASK_NUMBA=1 in the environment, Numba is asked again.
"""

import importlib
import os

import tilery.numba


def assert_as_recorded(scenario):
    """The scenario takes the package, and its docstring is the `repr` of its result."""
    engines = [tilery.numba]
    if os.environ.get("ASK_NUMBA"):
        for name in ("extending", "typed", "experimental.structref"):
            importlib.import_module(f"numba.{name}")
        engines.insert(0, importlib.import_module("numba"))
    for engine in engines:
        found = repr(scenario(engine))
        assert found.split() == scenario.__doc__.split(), f"{engine.__name__} gives {found}"
