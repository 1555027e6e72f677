"""Python and NumPy to IR: an abstract interpreter over a function's syntax tree."""

import importlib
import pkgutil

from tilery.abi.patches import without_patches

__all__ = ["Inlining", "LapackCalls", "translate"]

# Importing a module registers what it implements, so a new file needs no mention elsewhere.
with without_patches():
    from tilery.frontend.core.translation import LapackCalls
    from tilery.frontend.interpreter.inlining import Inlining
    from tilery.frontend.interpreter.program import translate

    for _module in pkgutil.walk_packages(__path__, f"{__name__}."):
        importlib.import_module(_module.name)
