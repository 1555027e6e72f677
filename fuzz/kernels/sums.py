"""Kernels of `sum`, `mean`, `var` and `std`, in the cases that must give NumPy's bits."""

import math

import numpy as np

from fuzz.kernels.grammar import Grammar

PARAMETERS = "a, b, c, out"
# NumPy adds in order under 8 terms, in eight sums up to 128, and in halves beyond.
LENGTHS = [1, 2, 7, 8, 9, 15, 16, 17, 63, 127, 128, 129, 136, 255, 257, 300, 1000, 1031]
LONG = [8191, 8193, 20_000, 65_543, 131_075]  # The last are shared among threads.
_MOST_ELEMENTS = 140_000
OPERANDS = [
    *["a", "a", "a", "b", "a.T"],
    "(a «*;+;-;/» «b;b;c»)",
    "«abs;np.square;np.ravel;np.copy»(a)",
    "np.where(a > 0, a, b)",
    "(a[1:] - a[:-1])",
    "(a[::-1] * c)",
    "(a - a.«mean;sum»(<axis>, keepdims=True))",
]
BODIES = [
    *["return <reduction>"] * 4,
    "return <reduction>, <reduction>",
    "return a[a > «0;c»].<name>()",
    "a «-=;/=» <operand>.<name>()\nreturn <reduction>",
    "return (a - a.mean(<axis>, keepdims=True)) / b.«std;var»()",
    "for i in range(3):\n    out[i] = (a * (i + c)).<name>()",
    "for i in range(min(len(a), len(out))):\n    out[i] = np.<name>(a[i] * «b[i];c»)",
    "rows = np.ascontiguousarray(a)\nfor i in range(min(len(a), len(out))):\n"
    "    out[i] += np.<name>(rows[i])",
]


class Sums(Grammar):
    def __init__(self, random):
        super().__init__(random)
        self.rank = self.pick(1, 1, 2, 2, 2, 3)

    def kernel(self):
        """The body's lines and the arguments."""
        return self.fill(*BODIES).split("\n"), self.arguments()

    def arguments(self):
        shape = [_MOST_ELEMENTS + 1]
        while math.prod(shape) > _MOST_ELEMENTS:
            shape = [self.pick(*LENGTHS, *LONG * 2, 2, 3, 5) for _ in range(self.rank)]
        generator = np.random.default_rng(self.random.getrandbits(32))
        dtype, order = self.pick("f8", "f4"), self.pick("C", "F")
        a, b = (
            # Terms of many sizes make any other order of addition show.
            (generator.normal(0.3, 1, shape) * 10 ** generator.uniform(-2, 2, shape)).astype(
                dtype, own
            )
            for own in (order, self.pick(order, order, "C", "F"))
        )
        return a, b, self.pick(0.1, -1.25, 3), np.zeros(200, dtype)

    def reduction(self):
        name = self.name()
        keywords = self.fill("", "axis=<axis>", "axis=<axis>", "axis=<axis>, keepdims=True")
        keywords += ", ddof=1" * (name in ("var", "std") and self.chance(0.3))
        keywords = keywords.removeprefix(", ")
        return self.fill(f"<operand>.{name}({keywords})", f"np.{name}(<operand>, {keywords})")

    def name(self):
        return self.pick("sum", "sum", "mean", "var", "std")

    def operand(self):
        return self.fill(*OPERANDS)

    def axis(self):
        return str(self.random.randrange(-1, self.rank))
