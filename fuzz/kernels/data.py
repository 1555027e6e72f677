"""Random arguments: awkward values, layouts and overlaps."""

import numpy as np

FLOATS = ["f8", "f8", "f8", "f4", "f2"]
INTEGERS = ["i8", "i8", "i4", "i4", "i2", "i1", "u1", "u2", "u4", "u8"]
SIZES = [0, 1, 2, 3, 4, 5, 7, 8, 9, 11, 13, 16, 17, 19, 33]


def array(random, shape, dtype, *, whole=False):
    """Small `whole` numbers make sums exact in any order."""
    generator = np.random.default_rng(random.getrandbits(32))
    dtype = np.dtype(dtype)
    values = generator.integers(0 if dtype.kind in "ub" else -4, 5, shape).astype(dtype)
    if dtype.kind == "c":
        values.imag = generator.integers(-4, 5, shape)
    if not whole and dtype.kind == "f":
        values += generator.integers(0, 10, shape) / 10
    if not whole and dtype.kind in "fiu" and random.random() < 0.2:
        if dtype.kind == "f":
            special = [np.nan, np.inf, -np.inf, -0.0, min(1e30, float(np.finfo(dtype).max))]
        else:
            special = [np.iinfo(dtype).min, np.iinfo(dtype).max, 100]
        places = generator.random(shape) < 0.1
        values[places] = generator.choice(np.array(special, dtype), np.count_nonzero(places))
    return _laid_out(random, values)


def _laid_out(random, values):
    match random.randrange(16):
        case 0 | 1:
            return values.copy("F")
        case 2:
            return np.repeat(values, 2, -1)[..., ::2]
        case 3:
            return values[::-1].copy()[::-1]
    return values


def perhaps_overlapping(random, own, other):
    """`own`, or now and then a view of `other`, which has the same shape."""
    if random.random() < 0.12:
        return random.choice([other, other[::-1], other.T if len(set(other.shape)) == 1 else other])
    return own
