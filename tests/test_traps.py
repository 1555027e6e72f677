"""Small kernels, one for each kind of fault that users of other compilers have reported."""

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same

TRAPS = []


def trap(arguments, **tolerance):
    def register(function):
        TRAPS.append(pytest.param(function, arguments, tolerance, id=function.__name__))
        return function

    return register


def grid(*shape):
    """Irregular whole numbers, as floats: their sums are exact in any order."""
    k = np.arange(int(np.prod(shape)))
    return ((k * k * 7 + k * 3) % 23 - 9.0).reshape(shape)


@trap(lambda: (grid(71), np.zeros(71), np.zeros(71)))
def fuse_neighbour(src, mid, dst):
    """Fusion: the second loop reads an element that the first writes in a later iteration."""
    n = src.shape[0]
    for i in range(n):
        mid[i] = 3.0 * src[i] + 1.0
    for i in range(n):
        if i + 2 < n:
            dst[i] = mid[i + 2] * mid[i]


@trap(lambda: (grid(9, 5, 3), np.zeros(9)))
def nested_reduction(cube, out):
    """Reduction: an inner accumulator that is reset on each outer iteration is lost."""
    for p in range(cube.shape[0]):
        energy = 0.0
        for q in range(cube.shape[1]):
            energy += np.sum(cube[p, q] * cube[p, q])
        out[p] = energy


@trap(lambda: (grid(257), 2.0))
def guarded_reduction_seed(v, limit):
    """Reduction: under a guard, a non-zero start value is counted once per thread."""
    score = 500.0
    for k in range(v.shape[0]):
        if v[k] < limit:
            score += v[k]
    return score


@trap(lambda: (np.array([3, -5, 2, 7, -2, 3, 1, 4]), 987654321))
def floordiv_not_reduction(divisors, stock):
    """Reduction: a non-associative update (floor division) is split between threads."""
    for k in range(divisors.shape[0]):
        stock //= divisors[k]
    return stock


@trap(lambda: (np.arange(3001) ** 2 % 5, grid(3001), np.zeros(5)))
def colliding_updates(label, weight, bins):
    """Race: several iterations add into the same array element."""
    for k in range(label.shape[0]):
        bins[label[k]] += weight[k]


@trap(lambda: (grid(64)[35:], np.zeros(29)))
def negated_counter(ring, out):
    """Indexing: a negated loop counter is taken as unsigned and does not wrap around."""
    for k in range(ring.shape[0]):
        out[k] = ring[k] - 2.0 * ring[-k]


@trap(lambda: (grid(11), 4.0))
def store_after_inplace(buf, gain):
    """Dead-store removal: a write to an argument is dropped after an in-place operator on it."""
    buf *= gain
    buf[1::2] = -gain


@trap(lambda: (grid(7, 6), 3))
def view_rebound_in_branch(table, skip):
    """Shape analysis: a view rebound in one branch keeps its old extent."""
    body = table[:, :]
    if skip > 0:
        body = body[skip:, 1:]
    return np.sum(body * body)


@trap(lambda: (grid(17), np.zeros((17, 3))))
def manual_row_counter(v, out):
    """Induction: a hand-kept counter used as a row index is frozen at its start value."""
    row = 0
    for k in range(v.shape[0]):
        if v[k] > 0.0:
            out[row, :] = v[k]
            row += 1
    return row


@trap(lambda: (grid(6, 6),))
def inplace_own_transpose(m):
    """Overlap: an in-place operator reads a transposed view of its own target."""
    m[1:, 1:] -= m[:-1, :-1].T


def overlapping_copy_arguments():
    base = grid(30)
    return (base[3:], base[:-3], 20)


@trap(overlapping_copy_arguments)
def overlapping_copy(dst, src, n):
    """Overlap: a slice copy between two arguments that share memory smears the first values."""
    dst[:n] = src[:n]


@trap(lambda: (grid(9).astype(np.float32), (grid(9) * 4).astype(np.int8)))
def weak_scalar(f32, i8):
    """Promotion: a Python scalar widens a narrow array instead of taking its type."""
    return f32 * 0.1 + 1, i8 * 3 + 100


@trap(
    lambda: (
        np.array([250, 7, 128], np.uint8),
        np.array([20, 9, 128], np.uint8),
        np.zeros(3, np.int64),
    )
)
def narrow_scalar_wrap(p, q, out):
    """Integers: narrow scalar arithmetic is widened and so does not wrap."""
    for k in range(p.shape[0]):
        out[k] = (p[k] + q[k]) // 2


@trap(lambda: (np.array([-17, 17, -(2**63), -12], np.int64), np.array([5, -5, -1, -4], np.int64)))
def most_negative_divide(num, den):
    """Integers: the most negative value divided by minus one traps in hardware."""
    return np.remainder(num, den), num // den


@trap(lambda: (np.zeros(12, np.int64), 7, 9, 4))
def empty_stepped_range(hits, lo, hi, step):
    """Trip count: an empty range whose gap is smaller than its step runs once."""
    for k in range(hi, lo, step):
        hits[k] += 1
    for k in range(lo, hi, -step):
        hits[k] += 10
    for k in range(hi, -1, -step):
        hits[k] += 100


@trap(lambda: (grid(12), 0))
def counter_after_loop(v, none):
    """Loop variable: wrong value after the loop, when it ran and when it made no trip."""
    k = -5
    for k in range(1, v.shape[0], 3):
        v[k] += 1.0
    after_full = k
    for k in range(none):
        v[k] = 0.0
    return after_full, k


@trap(lambda: (grid(12, 3)[:4], 7))
def slice_past_end(m, first):
    """Slicing: a start past the end is not clamped to an empty result."""
    tail = m[first : first + 4]
    return tail.shape[0], np.sum(tail + 1.0)


def nan_extremes_arguments():
    v = grid(37)
    v[21] = np.nan
    return (v,)


@trap(nan_extremes_arguments)
def nan_extremes(v):
    """NaN: extreme-value reductions skip a NaN unless it comes first."""
    return np.min(v), np.argmin(v), np.max(v[::-1])


def single_precision_total_arguments():
    v = np.full(20000, 0.75, np.float32)
    v[0] = 2.0**24
    return (v,)


@trap(single_precision_total_arguments, rtol=1e-5)
def single_precision_total(v):
    """Accuracy: a single-precision total is summed left to right, not pairwise."""
    return np.sum(v)


@trap(lambda: (grid(13), 1.0, 20.0, 300.0))
def simultaneous_assignment(v, x, y, z):
    """Assignment: a simultaneous assignment in a branch is carried out one target at a time."""
    for k in range(v.shape[0]):
        if v[k] > 0.0:
            x, y, z = y, z, x + v[k]
    return x, y, z


def saved_index_arguments():
    m = grid(6, 7)
    m[4, 1] = m[2, 5] = 50.0
    return (m,)


@trap(saved_index_arguments)
def saved_index(m):
    """Copy propagation: an index saved under a guard is replaced by the final loop counter."""
    best = -np.inf
    for r in range(m.shape[0]):
        for c in range(m.shape[1]):
            if m[r, c] > best:
                best = m[r, c]
                at_r = r
                at_c = c
    return at_r, at_c


@trap(lambda: (grid(18, 21), grid(9) + 100.0))
def store_through_transpose(m, v):
    """Views: a store through a transposed view goes to a copy and never reaches the base array."""
    flipped = m.T
    flipped[2:5, ::2] = v


@trap(lambda: (grid(19) + 9.0,))
def integer_seed_float_terms(v):
    """Typing: an accumulator that starts as an integer stays one and truncates float terms."""
    total = 0
    for k in range(v.shape[0]):
        total = total + v[k] / 16
    return total


@trap(lambda: (grid(9, 11)[2:7, 1:8], grid(8, 14)[::-2, ::2].T, np.zeros((5, 9))[:, 3:7]))
def strided_arguments(left, right, out):
    """Layout: non-contiguous arguments are addressed as if their rows were packed."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(left.shape[1]):
                out[i, j] += left[i, k] * right[k, j]


@trap(lambda: (grid(70, 45), np.zeros((70, 45))))
def runs_off_the_end(src, dst):
    """Bounds: the rows before the bad subscript are written, and then IndexError is raised."""
    for i in range(dst.shape[0]):
        for j in range(dst.shape[1]):
            dst[i, j] = src[i + 1, j] * 2.0


@trap(lambda: (grid(9), np.array([3, -9, 8, 1 << 40, 2])))
def bad_gather(table, where):
    """Bounds: a subscript read from data is out of range."""
    total = 0.0
    for k in range(where.shape[0]):
        total += table[where[k]]
    return total


def product_into_operand_arguments():
    m = grid(41, 41)
    return (m, grid(41, 41), m)


@trap(product_into_operand_arguments)
def product_into_operand(left, right, out):
    """Aliasing: the output of a product is also one of its inputs."""
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            for k in range(left.shape[1]):
                out[i, j] += 0.001 * left[i, k] * right[k, j]


@trap(lambda: (grid(50, 700), np.zeros(50)))
def sum_keeps_its_order(rows, out):
    """Order: a float sum in an explicit loop keeps its order, so the small terms vanish."""
    for i in range(rows.shape[0]):
        s = 1e16
        for j in range(rows.shape[1]):
            s += rows[i, j] * 0.01
        out[i] = s - 1e16


def read_only_target_arguments():
    v = grid(20)
    v.flags.writeable = False
    return (v,)


@trap(read_only_target_arguments)
def read_only_target(v):
    """Flags: a read-only array is written to."""
    for k in range(v.shape[0]):
        v[k] = 0.0


@trap(lambda: (grid(4, 5), grid(4)))
def shapes_disagree(a, b):
    """Shapes: operands that do not broadcast raise ValueError."""
    return a + b


@trap(lambda: (np.array([1.0, 2.0, 0.0]), 0))
def two_kinds_of_zero(v, n):
    """Division: Python numbers raise where NumPy numbers give infinity."""
    v[0] = v[1] / v[2]
    v[1] = 1.0 / n


@trap(lambda: (grid(33).astype(">f8"),))
def big_endian(v):
    """Storage: big-endian data, as read from a FITS or NetCDF file."""
    total = 0.0
    for k in range(v.shape[0]):
        total += v[k]
    return total


@pytest.mark.parametrize(
    "tuning",
    [{}, {"small_tiles": True, "thread_threshold": 1, "threads": 3}],
    ids=["default", "eager"],
)
@pytest.mark.parametrize(("function", "arguments", "tolerance"), TRAPS)
def test_trap(function, arguments, tolerance, tuning):
    assert_same(function, *arguments(), **tolerance, **tuning)


def test_a_negative_power_of_an_int_is_not_truncated():
    @tilery.njit
    def powers(radix, out):
        for k in range(out.shape[0]):
            out[k] = radix ** (2 - k)

    with pytest.raises(tilery.UnsupportedValueError):
        powers(4, np.zeros(6))


GAIN = 1.0


def amplify(v):
    return v * GAIN


def test_a_global_is_not_frozen(monkeypatch):
    assert_same(amplify, grid(6))
    monkeypatch.setitem(globals(), "GAIN", 2.5)
    assert_same(amplify, grid(6))
