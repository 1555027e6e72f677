"""Arrays on a GPU. Compiled code gets a NumPy array that stands for each."""

from __future__ import annotations

from typing import Any

import numpy as np

from tilery.abi.signature import Sig, UnsupportedTypeError, describes
from tilery.targets.target import Target


class OnDevice:
    """An array of Tilery's on a GPU, as far as the compiler needs to know it."""

    __slots__ = ()

    @property
    def _target(self) -> Target:
        raise NotImplementedError

    @property
    def _is_movable(self) -> bool:
        """Whether it will go to the device of the first kernel that it is given to."""
        raise NotImplementedError

    def _stand_in(self) -> np.ndarray[Any, Any]:
        """Return a NumPy array that has its layout, and none of its contents."""
        raise NotImplementedError


@describes(OnDevice)
def _refuse(array: OnDevice) -> Sig:
    hint = "Pass it as an argument of its own or in a tuple, or copy it back with np.asarray(...)."
    raise UnsupportedTypeError(f"of type {type(array).__name__}", hint)
