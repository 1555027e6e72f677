"""`pow`, and the parts of `math` that are algorithms rather than calls of C."""

from __future__ import annotations

import cmath
import math
import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from tilery.frontend.core.registry import kernel_for
from tilery.frontend.library.scalars import real_rules
from tilery.frontend.library.scalars.intrinsics import bits_of, fma, has_numpy_errors


@kernel_for(pow)
def _pow(base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return base**exp
    if not (isinstance(base, int) and isinstance(exp, int) and isinstance(mod, int)):
        raise TypeError("pow() 3rd argument not allowed unless all arguments are integers")
    if mod == 0:
        raise ValueError("pow() 3rd argument cannot be 0")
    modulus = abs(mod)
    base = _inverse(base % modulus, modulus) if exp < 0 else base % modulus
    result, rest = 1 % modulus, abs(exp)
    while rest > 0:
        if rest & 1:
            result = result * base % modulus
        base, rest = base * base % modulus, rest >> 1
    return result % mod


def _inverse(x: int, modulus: int) -> int:
    rest, factor, next_factor = modulus, 0, 1
    while x != 0:
        factor, next_factor = next_factor, factor - rest // x * next_factor
        rest, x = x, rest % x
    if rest != 1:
        raise ValueError("base is not invertible for the given modulus")
    return factor % modulus


@kernel_for(math.gcd)
def _gcd(*integers: int) -> int:
    divisor = np.uint64(0)
    for x in integers:
        divisor = _binary_gcd(np.uint64(abs(operator.index(x))), divisor)
    return int(divisor)


def _binary_gcd(x: Any, y: Any) -> Any:
    """Follow Stein, whose steps take a third of a division's time."""
    x, y = min(x, y), max(x, y)
    if x != 0 and y >> 16 > x:  # Each step would take off only a bit or two.
        x, y = y % x, x
    if x == 0:
        return y
    twos = _trailing_zeros(x | y)
    x, y = x >> _trailing_zeros(x), y >> _trailing_zeros(y)
    while x != y:
        x, y = min(x, y), (max(x, y) - min(x, y)) >> _trailing_zeros(x ^ y)
    return x << twos


def _trailing_zeros(x: Any) -> Any:
    return np.bitwise_count(~x & (x - 1))


@kernel_for(math.lcm)
def _lcm(*integers: int) -> int:
    multiple = 1
    for x in integers:
        multiple = real_rules.lcm(operator.index(x), multiple)
    return multiple


@kernel_for(math.isqrt)
def _isqrt(n: int, /) -> int:
    n = operator.index(n)
    if n < 0:
        raise ValueError("isqrt() argument must be nonnegative")
    root = np.uint64(np.sqrt(np.float64(n)))
    return int(root - (root * root > n) + ((root + 1) * (root + 1) <= n))


@kernel_for(math.perm)
def _perm(n: int, k: int | None = None, /) -> int:
    total, chosen = operator.index(n), operator.index(n if k is None else k)
    if total < 0 or chosen < 0:
        raise ValueError("the arguments must not be negative")
    return math.prod(range(total, total - chosen, -1)) if chosen <= total else 0


@kernel_for(math.factorial)
def _factorial(n: int, /) -> int:
    return _perm(n)


@kernel_for(math.comb)
def _comb(n: int, k: int, /) -> int:
    n, k = operator.index(n), operator.index(k)
    if n < 0 or k < 0:
        raise ValueError("the arguments must not be negative")
    ways = int(k <= n)
    for i in range(min(k, n - k)):
        # It is divided out first, so that nothing overflows on the way.
        common = math.gcd(ways, i + 1)
        ways = ways // common * ((n - i) // ((i + 1) // common))
    return ways


@kernel_for(math.prod)
def _prod(items: Iterable[Any], /, *, start: Any = 1) -> Any:
    product = start
    for item in items:
        product = product * item
    return product


@kernel_for(math.fsum)
def _fsum(items: Iterable[Any], /) -> float:
    """Add by Shewchuk's method: the exact total is kept as parts that do not overlap, smallest
    first.
    """
    parts, special, infinities = [0.0], 0.0, 0.0
    for item in items:
        x = float(item)
        if not math.isfinite(x):
            special, infinities = special + x, infinities + (x if math.isinf(x) else 0.0)
            parts, x = [0.0], 0.0
        kept = 0
        for k in range(len(parts)):
            x, error = _sum_and_error(x, parts[k])
            parts[kept] = error
            kept += error != 0
        if not math.isfinite(x):
            raise OverflowError("intermediate overflow in fsum")
        while len(parts) > kept:
            parts.pop()
        parts.append(x)
    if math.isnan(infinities):
        raise ValueError("-inf + inf in fsum")
    total, error = parts.pop(), 0.0
    while parts and error == 0:
        total, error = _sum_and_error(total, parts.pop())
    if parts and (error < 0) == (parts[-1] < 0) and total + 2 * error - total == 2 * error:
        total += 2 * error  # What looked like a tie was not one.
    return special if special != 0 else total


def _sum_and_error(x: Any, y: Any) -> tuple[Any, Any]:
    large, small = (y, x) if abs(x) < abs(y) else (x, y)
    return x + y, small - (x + y - large)


@kernel_for(math.hypot)
def _hypot(*coordinates: Any) -> float:
    if len(coordinates) == 2:
        return float(np.hypot(math.fabs(coordinates[0]), math.fabs(coordinates[1])))
    return _dist(coordinates, tuple(0.0 for _ in coordinates))


@kernel_for(math.dist)
def _dist(p: Any, q: Any, /) -> float:
    """Scale by a power of two and keep the rounding errors, so that an exact root comes out."""
    if len(p) != len(q):
        raise ValueError("both points must have the same number of dimensions")
    largest = np.float64(0)
    for x, y in zip(p, q):  # noqa: B905
        largest = max(largest, np.float64(abs(float(x) - float(y))))
    exponent = min(bits_of(largest) >> 52, np.int64(2045)) - 1023
    scale = real_rules.power_of_two(-exponent)
    total, error = np.float64(0), np.float64(0)
    for x, y in zip(p, q):  # noqa: B905
        side = (float(x) - float(y)) * scale
        square = side * side
        total, lost = _sum_and_error(total, square)
        error += lost + fma(side, side, -square)
    root = np.sqrt(total)
    root = root + (fma(-root, root, total) + error) / (root + root) if root > 0 else root
    return float(largest if np.isinf(largest) else root / scale)


@kernel_for(math.isclose, cmath.isclose)
def _isclose(a: Any, b: Any, *, rel_tol: float = 1e-9, abs_tol: float = 0.0) -> bool:
    if rel_tol < 0 or abs_tol < 0:
        raise ValueError("tolerances must be non-negative")
    x, y = np.complex128(a), np.complex128(b)
    tolerance = max(float(rel_tol) * max(abs(x), abs(y)), float(abs_tol))
    return bool(x == y or (not (np.isinf(x) or np.isinf(y)) and abs(x - y) <= tolerance))


@kernel_for(math.modf)
def _modf(x: float, /) -> tuple[float, float]:
    fraction, whole = np.modf(float(x))
    return float(fraction), float(whole)


@kernel_for(math.frexp)
def _frexp(x: float, /) -> tuple[float, int]:
    fraction, exponent = np.frexp(float(x))
    return float(fraction), int(exponent)


@kernel_for(math.ldexp)
def _ldexp(x: float, exponent: int, /) -> float:
    if not isinstance(exponent, int):
        raise TypeError("Expected an int as second argument to ldexp.")
    result = float(real_rules.ldexp(float(x), exponent))
    if not has_numpy_errors() and math.isinf(result) and math.isfinite(x):
        raise OverflowError("math range error")
    return result
