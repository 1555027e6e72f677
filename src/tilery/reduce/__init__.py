"""Shrinks a program for as long as a test finds it interesting: one engine, several languages.

`tilery.reduce(kernel, *args)` is a function too. Python binds that name to this package whenever a
part of it is imported, so the package itself is made callable.
"""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    def __call__(self, kernel: object, /, *args: Any, **keywords: Any) -> Any:
        """See `tilery.reduce.kernel.reduction.reduce`."""
        from tilery.reduce.kernel.reduction import reduce

        return reduce(kernel, *args, **keywords)


sys.modules[__name__].__class__ = _CallablePackage
