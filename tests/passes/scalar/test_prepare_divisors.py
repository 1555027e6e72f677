import numpy as np
import pytest

from tests.support.oracle import assert_same, compiled, lowered
from tilery.ir.printer import show

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def in_lanes_and_one_by_one(a, d):
    out, k = np.empty((2, len(a)), a.dtype), 0
    while k < len(a):
        out[0, k], out[1, k] = a[k] // d, a[k] % d
        k += 1
    return a // d, a % d, out


def edges(dtype):
    info, rng = np.iinfo(dtype), np.random.default_rng(0)
    sizes = [0, 3, 7, 10, info.max // 3, info.max, *(1 << n for n in range(0, info.bits, 3))]
    sizes += [int(x) >> n for n, x in enumerate(rng.integers(0, info.max, info.bits, dtype))]
    near = {sign * size + step for size in sizes for sign in (1, -1) for step in (-1, 0, 1)}
    return np.array(sorted(x for x in near if info.min <= x <= info.max), dtype)


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8"])
def test_numpys_division(dtype):
    values = edges(dtype)
    for divisor in values:
        multiples = values // divisor * divisor
        dividends = np.concatenate([values, multiples, multiples - 1])
        assert_same(in_lanes_and_one_by_one, dividends, divisor)
    code = show(lowered(in_lanes_and_one_by_one, values, values[0])[0])
    assert "mul_high" in code
    assert "broadcast(divisor" in code


def test_a_divisor_that_an_outer_loop_changes():
    def f(n, d):
        total = 0
        while d > -4:
            for i in range(-n, n):
                total = total * 3 % (d * d + 1) + i // d
                if i == 2:
                    n += 1
                total += 100 % (n + 1)
            d -= 2
        return total

    for d in (9, 8):
        assert_same(f, 7, d)


def test_a_power_as_the_modulus_leaves_the_loop():
    def f(digits, base, k):
        x = y = z = 0
        for digit in digits:
            x = (x * 4 + int(digit)) % 4**k
            y = (y * 10 + int(digit)) % 10**k
            z = (z * base + int(digit)) % base**k
        return x, y, z

    digits = np.arange(40) % 4
    for base, k in (5, 0), (5, 7), (-3, 17), (-1, 17), (10, 18):
        assert_same(f, digits, base, k)
    assert show(lowered(f, digits, 5, 3)[0]).count("divisor_2 =") == 1


def test_powers_of_a_constant_up_to_the_limit():
    def f(k, base, huge):
        return 3**k, (-8) ** (k - 18), (-1) ** huge, base**huge % 7

    for k, base, huge in (18, 0, 0), (19, 0, 64), (30, -1, 2**62 + 1), (39, -1, 64):
        assert_same(f, k, base, huge)
    with pytest.raises(OverflowError):
        compiled(f)(40, 1, 1)


def test_an_inner_loop_that_may_end_at_once_prepares_nothing():
    def f(n):
        for d in range(2, 9):
            while n % d == 0:
                n //= d
        return n

    assert_same(f, 360 * 11)
    assert "mul_high" not in show(lowered(f, 1)[0])
