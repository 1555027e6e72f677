"""Is `extending` under the path at which Numba defines it."""

import sys

from tilery.numba import extending

sys.modules[__name__] = extending
