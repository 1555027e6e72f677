"""Is `core.types` under its shorter name."""

import sys
from typing import TYPE_CHECKING

from tilery.numba.core import types

if TYPE_CHECKING:
    from tilery.numba.core.types import *  # noqa: F403

sys.modules[__name__] = types
