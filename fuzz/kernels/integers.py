"""Kernels whose Python ints go beyond 64 bits: within an expression, or under `jit` for good."""

import numpy as np

from fuzz.kernels.grammar import Grammar, indented, surrounded

PARAMETERS = "n, u, v, m, x, p, rng"
# Each takes up to 128 bits, since no operand has more than 62.
WIDE = [
    *["<small> * <small>"] * 3,
    "(<small> * <small> «+;-» <small>)",
    "(<small> * <small> «+;-» <small> * <small>)",
    "((<small> + <small>) * <small>)",
    "(<small> << «5;33;64»)",
    "(-<small> * <small>)",
    "<small> ** 2",
    "(<small> * <small> ^ <small>)",
]
# Each brings it back to 62 bits.
REDUCED = [
    *["(<wide>) % «m;m;-m;2**48;1000000007;(2**61 - 1)»"] * 3,
    "(<wide>) & «0xFFFFFFFF;(2**62 - 1);m»",
    "(<wide>) >> «66;70;100»",
    "((<wide>) >> «17;32») & 0xFFFF",
    "(<wide>) // «2**66;2**62 // 16»",
    "(<wide>) // m % 1000",
    "pow(<small>, «2;n;65537», m)",
]
FLOATED = [
    "float(<wide>)",
    "(<wide>) «*;/;+» 0.75",
    "x[i] «*;/» (1 | <wide>)",
    "math.sqrt(abs(<wide>))",
    "x[i] / math.factorial(i «+ 15;* 3»)",
    "float(math.factorial(i + 18))",
]
NARROWING = ["«u;v» = <reduced>"] * 3 + ["p[i] = <reduced>", "x[i] «=;+=» <floated>"]

GROWING = [
    *["u «*=;*=;+=» «v;m;i + 2;u % 1000 + 2»", "u, v = v, u «+;*;-» v % 10**30"] * 2,
    "u = «u << 7;-u * 3;(u % 10**15) ** 2;3 ** (5 * i);math.factorial(i);math.comb(4 * i, i)»",
    "v = «2;u % 5 + 1» ** («3;9» - i)",
    "v = (x[i].item() + 1) ** «2;0.5»\nv = int(v.real)",
    "u = int(x[i] * 10.0 ** i)",
]
EFFECTS = [
    *["x[i] «+=;*=» «1.5;u % 7;x[i - 1]»", "p[i] «+=;^=;=» «1;u % 1000;v > 0»"] * 2,
    "x «+=;*=» 0.5",
    "p[u % len(p)] += 1",
    "p[i] = u",
    "x[i] += «random;np.random;rng».random()",
    "print(i, u % 97)",
]
# These keep the function from compiling whole.
SPLITTING = ["found.append(u % 11)", "box.k += «1;u»", "box.v += x[i]", "tally += 1"]
SURROUNDINGS = [
    *["BODY"] * 2,
    "try:\n    BODY\nexcept «OverflowError;ValueError;Exception»:\n    x[0] = -1\n    u = 0",
    "try:\n    BODY\nfinally:\n    p[0] += 1",
    "for _ in range(3):\n    x[0] += 1\n    BODY\n    u %= 1000",
]


class Wide(Grammar):
    """For `njit`, which must meet no limit here."""

    def kernel(self):
        """The body's lines and the arguments."""
        body = [self.fill(*NARROWING) for _ in range(self.pick(1, 2, 3))]
        return ["for i in range(n):", *indented(body), "return u, v"], self.arguments()

    def arguments(self):
        u, v, m = (self.random.getrandbits(self.pick(3, 20, 33, 61, 61)) + 2 for _ in range(3))
        generator = np.random.default_rng(self.random.getrandbits(32))
        x, p = generator.normal(size=40), generator.integers(-(2**40), 2**40, 40)
        return self.pick(1, 5, 25, 40), u, self.pick(v, -v), m, x, p, generator

    def small(self):
        return self.fill("«u;v»", "«u;v;m»", "«i;int(p[i]);25214903917;2862933555777941757»")

    def wide(self):
        return self.fill(*WIDE)

    def reduced(self):
        return self.fill(*REDUCED)

    def floated(self):
        return self.fill(*FLOATED)


class Unbounded(Wide):
    """For `jit`. The loop has had effects by the time that it meets a limit."""

    def kernel(self):
        is_whole = self.chance(0.5)
        effects = EFFECTS if is_whole else EFFECTS + SPLITTING * 2
        tables = [GROWING, effects, *self.random.choices([GROWING, effects], k=self.pick(0, 1, 2))]
        self.random.shuffle(tables)
        statements = "\n".join(self.fill(*table) for table in tables).split("\n")
        loop = ["for i in range(n):", *indented(statements)]
        body = surrounded(self.fill(*SURROUNDINGS[: 2 if is_whole else None]), loop)
        self.definitions.append("random.seed(1)\nnp.random.seed(2)")
        if is_whole:
            return [*body, "return u, v"], self.arguments()
        start = ["global tally", "found, box = [], Box(0.0)"]
        end = "return u, v, found, box, random.random(), np.random.random()"
        return [*start, *body, end], self.arguments()
