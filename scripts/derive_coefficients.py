"""Writes src/tilery/mathlib/coefficients.py. Needs mpmath, and takes some seconds.

Each polynomial is the shortest whose weighted minimax error, found by Remez's exchange, is within
its share of a rounding error.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count, groupby
from pathlib import Path

import mpmath as mp

mp.mp.prec = 256

TARGET = Path(__file__).parent.parent / "src/tilery/mathlib/coefficients.py"
PRECISION = {32: 24, 64: 53}
ERF_SATURATES = {32: 4.0, 64: 6.0}
ERFC_VANISHES = {32: 10.25, 64: 27.5}
GRID_POINTS = 600


@dataclass(frozen=True)
class Fit:
    """P(x) approximates `function`. `weight` turns its error into the result's relative error."""

    formula: str
    function: Callable
    weight: Callable
    low: float
    high: float
    tolerance: float


def series(formula: str, function: Callable, limit: float, tolerance: float) -> Fit:
    """For an odd function, as x + x^3 P(x^2)."""
    return Fit(
        formula,
        lambda z: (function(mp.sqrt(z)) / mp.sqrt(z) - 1) / z,
        lambda z: z * mp.sqrt(z) / function(mp.sqrt(z)),
        0,
        limit**2,
        tolerance,
    )


def atanh_ratio(z):
    return 2 * mp.atanh(mp.sqrt(z)) / mp.sqrt(z)


def scaled_erfc(t):
    x = 2 * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x) - 1


def erf_ratio(z):
    return mp.erf(mp.sqrt(z)) / mp.sqrt(z)


def fits(bits: int) -> dict[str, Fit]:
    unit = 2.0 ** -PRECISION[bits]
    r, s, angle, last = 0.3467, 0.1716, 0.8, ERFC_VANISHES[bits]  # the reduced ranges
    # fmt: off
    both = {
        "EXP": Fit("e^r = 1 + r + r^2 P(r)", lambda x: (mp.expm1(x) - x) / x**2,
                   lambda x: x**2 / abs(mp.expm1(x)) + 1e-3, -r, r, unit / 3),
        "LOG": Fit("2 atanh s = 2 s + s^3 P(s^2)", lambda z: (atanh_ratio(z) - 2) / z,
                   lambda z: z / 2, 0, s**2, unit / 4),
        "SIN": series("sin r = r + r^3 P(r^2)", mp.sin, angle, unit / 4),
        "COS": Fit("cos r = 1 + r^2 P(r^2)", lambda z: (mp.cos(mp.sqrt(z)) - 1) / z,
                   lambda z: z / mp.cos(mp.sqrt(z)), 0, angle**2, unit / 4),
        "TAN": series("tan r = r + r^3 P(r^2)", mp.tan, angle, unit / 8),
        "ASIN": series("asin x = x + x^3 P(x^2)", mp.asin, 0.5, unit / 4),
        "ATAN": series("atan x = x + x^3 P(x^2)", mp.atan, 1, unit / 3),
        "ERF": Fit("erf x = x + x P(x^2)", lambda z: erf_ratio(z) - 1,
                   lambda z: 1 / erf_ratio(z), 0, 1, unit / 2),
        "LOG_ERFC": Fit("ln erfc x = P(x - 1)", lambda t: mp.log(mp.erfc(t + 1)),
                        lambda t: mp.erfc(t + 1), 0, ERF_SATURATES[bits] - 1, unit / 4),
        "SCALED_ERFC": Fit("(1 + 2x) e^(x^2) erfc x = 1 + P((x - 2) / (x + 2))", scaled_erfc,
                           lambda t: 1, -0.6, (last - 2) / (last + 2), unit / 4),
    }
    for_pow = {
        "LONG_LOG": Fit("2 atanh s = 2 s + 2/3 s^3 + s^5 P(s^2)",
                        lambda z: (atanh_ratio(z) - 2 - z * 2 / 3) / z**2,
                        lambda z: z**2 / 2, 0, s**2, 2.0**-66),
        "SHORT_LOG2": Fit("2 atanh s / ln 2 = s P(s^2)", lambda z: atanh_ratio(z) / mp.ln2,
                          lambda z: 1 / 2.88, 0, s**2, 2.0**-35),
        "SHORT_EXP2": Fit("2^r = P(r)", lambda x: 2**x, lambda x: 2**-x, -0.5, 0.5, 2.0**-28),
    }
    # fmt: on
    return both | for_pow if bits == 64 else both


def shortest_polynomial(fit: Fit) -> list:
    middle, radius = mp.mpf(fit.low + fit.high) / 2, mp.mpf(fit.high - fit.low) / 2
    nodes = (mp.cospi((n + mp.mpf(0.5)) / GRID_POINTS) for n in range(GRID_POINTS))
    grid = [(x, fit.function(x), fit.weight(x)) for x in (middle - radius * c for c in nodes)]
    for terms in count(2):
        if coefficients := remez(grid, terms, fit.tolerance):
            return coefficients


def remez(grid: list, terms: int, tolerance: float) -> list | None:
    """The minimax polynomial on the grid, unless its error is over the tolerance."""
    reference = [grid[(2 * n + 1) * len(grid) // (2 * terms + 2)] for n in range(terms + 1)]
    while True:
        rows = [
            [x**power for power in range(terms)] + [(-1) ** n / mp.mpf(weight)]
            for n, (x, _, weight) in enumerate(reference)
        ]
        *coefficients, level = mp.lu_solve(mp.matrix(rows), [y for _, y, _ in reference])
        if abs(level) > tolerance:  # the level never exceeds the best error
            return None
        errors = [((horner(coefficients, x) - y) * w, (x, y, w)) for x, y, w in grid]
        runs = groupby(errors, key=lambda error: error[0] > 0)
        peaks = [max((abs(error), point) for error, point in run) for _, run in runs]
        if max(peaks)[0] < abs(level) * 1.01:
            return coefficients
        while len(peaks) > terms + 1:
            peaks.pop(0 if peaks[0] < peaks[-1] else -1)
        reference = [point for _, point in peaks]


def horner(coefficients: list, x):
    total = 0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def rounded(value, precision: int) -> float:
    with mp.workprec(precision):
        return float(+value)


def parts(value, *precisions: int) -> Iterator[float]:
    """Floats that add up to the value."""
    for precision in precisions:
        yield (part := rounded(value, precision))
        value -= part


def table(name: str, comment: str, rows: dict[int, list[float]]) -> Iterator[str]:
    yield f"\n# {comment}\n{name} = {{"
    for bits, values in rows.items():
        yield from wrapped(f"    {bits}: (", list(map(repr, values)), "    ),", indent=8)
    yield "}"


def wrapped(opening: str, items: list[str], closing: str, indent: int) -> Iterator[str]:
    yield opening
    for at in range(0, len(items), 3):
        yield " " * indent + ", ".join(items[at : at + 3]) + ","
    yield closing


def lines() -> Iterator[str]:
    yield '"""Written by scripts/derive_coefficients.py. Tables go by the float type\'s width."""'
    yield "\n# fmt: off"
    yield f"ERF_SATURATES = {ERF_SATURATES}\nERFC_VANISHES = {ERFC_VANISHES}"
    for name, value in ("LN2", mp.ln2), ("LOG10_OF_2", mp.log10(2)):
        rows = {bits: [*parts(+value, p - 11, p)] for bits, p in PRECISION.items()}
        yield from table(name, "The first part times any exponent is exact.", rows)
    rows = {bits: [*parts(mp.pi / 2, p, p, p)] for bits, p in PRECISION.items()}
    yield from table("HALF_PI", "In three parts.", rows)
    yield from table("TWO_THIRDS", "In two parts.", {64: [*parts(mp.mpf(2) / 3, 53, 53)]})

    with mp.workprec(1400):
        digits = int(mp.ldexp(2 / mp.pi, 64 * 19))
    words = [f"0x{digits >> 64 * n & (1 << 64) - 1:016X}" for n in reversed(range(20))]
    yield "\n# The binary point follows the first word."
    yield from wrapped("TWO_OVER_PI = (", words, ")", indent=4)

    by_width = {bits: fits(bits) for bits in PRECISION}
    for name, fit in by_width[64].items():
        rows = {
            bits: [rounded(c, PRECISION[bits]) for c in shortest_polynomial(found[name])]
            for bits, found in by_width.items()
            if name in found
        }
        yield from table(name, fit.formula, rows)


if __name__ == "__main__":
    TARGET.write_text("\n".join(lines()) + "\n")
