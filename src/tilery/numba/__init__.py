"""Numba's names and rules, for code that was written for Numba."""

# ruff: noqa: F403

from tilery.numba import threads, types
from tilery.numba.core import config, errors
from tilery.numba.core.ccallback import cfunc
from tilery.numba.core.decorators import jit, jit_module, njit
from tilery.numba.core.errors import *
from tilery.numba.core.types import *
from tilery.numba.core.typing.typeof import typeof
from tilery.numba.foreign import carray, farray
from tilery.numba.installation import VERSION, install, version_info
from tilery.numba.np.numpy_support import from_dtype
from tilery.numba.np.ufunc import guvectorize, vectorize
from tilery.numba.object_mode import objmode
from tilery.numba.overloads import literal_unroll, literally
from tilery.numba.stencils.stencil import stencil
from tilery.numba.submodules import on_demand
from tilery.numba.threads import *

__all__ = [
    "carray",
    "cfunc",
    "config",
    "errors",
    "farray",
    "from_dtype",
    "guvectorize",
    "install",
    "jit",
    "jit_module",
    "literal_unroll",
    "literally",
    "njit",
    "objmode",
    "stencil",
    "typeof",
    "types",
    "vectorize",
    "version_info",
]
__all__ += threads.__all__
__all__ += types.SHORT_NAMES
__getattr__ = on_demand(__name__)
__version__ = VERSION
