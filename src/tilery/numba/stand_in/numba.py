"""Is what `import numba` finds in a process that has this folder on its path."""

import sys

from tilery.numba import install

del sys.modules[__name__]
install()
