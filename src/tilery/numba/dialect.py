"""Names Numba's rules, without importing them."""

from tilery.dialect import Dialect

NUMBA = Dialect("numba", "tilery.numba.rules", obeys_errstate=False)
