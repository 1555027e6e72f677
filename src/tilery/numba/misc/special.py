"""Functions that mean more in compiled code, under the path at which Numba defines them."""

from tilery.numba.core.typing.typeof import typeof
from tilery.numba.overloads import literal_unroll, literally
from tilery.numba.threads import pndindex, prange

__all__ = ["literal_unroll", "literally", "pndindex", "prange", "typeof"]
