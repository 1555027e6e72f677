"""Copies arguments so that a kernel cannot tell the copies from the originals."""

import numpy as np

from tilery.abi.shared_memory import spans_of
from tilery.tools.checking.arguments import arrays_in, is_writeable, map_leaves

ALIGNMENT = 64


def copy_arguments(args):
    """Keeps the strides, alignment, writeability, identity and overlap of arrays, in lists too."""
    args = tuple(args)
    arrays = list(arrays_in(args))
    copies = {id(array): np.empty_like(array) for array in arrays if not array.size}
    for span in spans_of(arrays):
        memory = np.zeros(span.high - span.low + ALIGNMENT, np.uint8)
        shift = (span.low - memory.ctypes.data) % ALIGNMENT
        copies.update(zip(map(id, span.arrays), span.copy_into(memory, shift), strict=True))
    for array in arrays:
        copies[id(array)].flags.writeable = is_writeable(array)

    def copy(value):
        if type(value) is list and id(value) not in copies:
            copies[id(value)] = list(map_leaves(copy, tuple(value)))
        return copies.get(id(value), value)

    return map_leaves(copy, args)
