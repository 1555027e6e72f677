"""Nests that fail on their data, part of the way through, at sizes for lanes, tiles and threads."""

import re

import numpy as np

from fuzz.kernels import data, loops
from fuzz.kernels.grammar import indented

PARAMETERS = f"{loops.PARAMETERS}, Z, K"  # A few elements of these two make a hazard fail.
_HUGE = 3e38
# `Z` and `K` stand for an element of each. A hazard fails on the values that are listed with it.
HAZARDS = {
    "c / float(Z)": [0],
    "«7 //;7 %;7 /» int(K)": [0],
    "«x;y»[K]": [10**6, -(10**6)],
    "(3, 1, 2, 5)[K]": [10**6],
    "math.sqrt(Z)": [-1],
    "math.fmod(3, Z)": [0],
    "«int;round;math.floor»(Z)": [np.nan, np.inf],
    "(math.«log;acosh»(Z) > 0.0)": [0, -1],
    "(math.exp(Z) > 0.0)": [_HUGE],
    "(1 << int(K) % 9 - 1)": [0],
}
# These fail only under `np.errstate`.
FLOAT_HAZARDS = {
    "c / Z": [0],
    "np.sqrt(Z)": [-1],
    "(np.float32(Z) * 9)": [_HUGE],
    "(Z - Z)": [np.inf],
    "(7 // K)": [0],
}
STATEMENTS = [
    *["<element> «=;+=» <real> «+;*» <hazard>"] * 5,
    "«s;t» += <hazard>",
    "<vector>[<trapped_index>] «=;+=» <real>",
    "<table>[<index>] = int(<trapped_index>) * 10**«3;12»",
    "if <trapped> < 0:\n    raise «ValueError;KeyError»(f'at {<counter>}')",
    "assert <trapped> «>;!=» 0",
]
ARRAY_STATEMENTS = [
    "<matrix>[:n, :m] «=;+=» x[K[:n, :m]] * c",
    "x[K[<row>, :m]] «=;+=» y[:m]",
    "np.add.at(x, K[<row>], c)",
    "<matrix>[:n, :m] «=;+=;*=» <matrix>[:n, :m] / Z[:n, :m]",
    "<matrix>[:n, :m] «=;+=;*=» <matrix>[:n, :m] * c",
    "<matrix>[:n] += x[K[<row>, 0]]",
]
ERRSTATES = [
    *["all='raise', under='ignore'"] * 4,
    "divide='raise'",
    "invalid='raise'",
    "over='raise'",
]


class Failing(loops.Loops):
    def __init__(self, random):
        super().__init__(random)
        self.is_plain = True
        self.is_flat = self.chance(0.3)  # One long loop runs over vectors.
        self.hazards = HAZARDS
        self.traps = []  # Each is an array's name and a value.
        if self.chance(0.2):
            self.hazards = self.pick(FLOAT_HAZARDS, HAZARDS | FLOAT_HAZARDS)
            self.definitions.append(f"np.seterr({self.pick(*ERRSTATES)})")
        self.sizes = [33, 67, 130, 130, 210]

    def kernel(self):
        """The body's lines and the arguments."""
        shapes = [self.nests] * 3 + [self.contraction, self.stencil, self.stencil, self.statements]
        body = self.nests() if self.is_flat else self.pick(*shapes)()
        return ["s, t, h = 0.0, 1.5, 0", *body, "return s, t, h"], self.arguments()

    def arguments(self):
        random = self.random
        n, m = self.pick(*self.sizes), self.pick(*self.sizes)
        if self.is_flat:
            n = m = self.pick(70, 1003, 20_011)
        side, real = max(n, m) + loops.MARGIN + 1, self.pick(*data.FLOATS)
        shape = (side,) if self.is_flat else (side, side)
        a, b, c = (data.array(random, shape, real) for _ in range(3))
        x, y = (data.array(random, (side,), real) for _ in range(2))
        p, q = (data.array(random, (side,), dtype, whole=True) for dtype in ("i4", "i8"))
        generator = np.random.default_rng(random.getrandbits(32))
        z, k = (generator.random(shape) + 1.5).astype(real), generator.integers(1, 4, shape)
        traps = self.traps * 2 + [("Z", -1), ("Z", 0), ("K", 10**6)]
        for name, value in random.choices(traps, k=self.pick(1, 2, 3, 6)):
            place = [random.randrange(min(n, m)) for _ in shape]
            # A single loop walks the diagonal.
            for own in place, [max(place)] * len(shape):
                (z if name == "Z" else k)[tuple(own)] = value
        return n, m, self.pick(0.5, -1.25, 2), a, b, c, x, y, p, q, z, k

    def nests(self):
        lines = []
        while not any(re.search(r"[ZK]\[", line) for line in lines):
            lines = self.loop(2 - self.is_flat)
        return lines + (self.loop(2 - self.is_flat) if self.chance(0.2) else [])

    def statement(self):
        self.budget = self.pick(0, 1, 2)
        return self.fill(*STATEMENTS).split("\n") if self.chance(0.6) else super().statement()

    def contraction(self):
        self.sizes = [17, 33, 45]
        headers = [
            f"for {k} in range({self.pick('n', 'm')}):" for k in self.random.sample("ijk", 3)
        ]
        self.counters = list("ijk")
        body = [self.fill("C[i, j] += «A[i, k] * <hazard>;<hazard> * B[k, j];A[i, k] * B[k, j]»")]
        self.counters.pop()
        if headers[2].startswith("for k") and self.chance(0.6):
            inner = [headers.pop(), *indented([body[0].replace("C[i, j]", "t", 1)])]
            body = ["t = 0.0", *inner, self.fill("C[i, j] = t «+;*» <hazard>")]
        for header in reversed(headers):
            body = [header, *indented(body)]
        return body

    def stencil(self):
        """A time loop in which a value drifts until its root or its reciprocal fails."""
        self.sizes = [19, 33, 67]
        self.counters = list("ij")
        lines = ["A[...] = abs(A) % 1 + 3", "B[...] = abs(B) % 1 + 3"]
        lines.append(self.fill("for _ in range(«3;9»):"))
        for target, source in self.pick(["BA", "AB"], ["AA"], ["BA", "CB", "AC"]):
            taps = f"{source}[i - 1, j] + {source}[i + 1, j] + {source}[i, j - 1]"
            hazard = self.fill(f"math.sqrt({source}[i, j + 1])", "<hazard>", "0.5")
            store = f"{target}[i, j] = ({taps}) * 0.3 - 0.3 * {hazard} - 0.1"
            nest = ["for i in range(1, n):", "    for j in range(1, m):", f"        {store}"]
            lines += indented(nest)
        return lines

    def statements(self):
        lines = [self.fill(*ARRAY_STATEMENTS) for _ in range(self.pick(2, 3))]
        return ["for i in range(0, n, 16):", *indented(lines)]

    def row(self):
        return self.pick("i", "i + 1", ":n")

    def element(self):
        return self.fill("«A;B;C;x;y»[<index>]") if self.is_flat else super().element()

    def hazard(self):
        template = self.pick(*self.hazards)
        self.traps += [("Z" if "Z" in template else "K", v) for v in self.hazards[template]]
        text = self.fill(template)
        return text.replace("Z", self.trapped()).replace("K", self.trapped_index())

    def trapped(self):
        return f"Z[{self._place()}]"

    def trapped_index(self):
        return f"K[{self._place()}]"

    def _place(self):
        if self.is_flat or len(self.counters) == 1:
            return ", ".join([self.counters[0]] * (2 - self.is_flat))
        return ", ".join(self.random.sample(self.counters, 2))


class Handled(Failing):
    """For `jit`. A handler sees the variables as the failure left them."""

    def kernel(self):
        (start, *body, end), args = super().kernel()
        handler = ["except Exception as error:", "    return s, t, h, type(error).__name__"]
        return [start, "try:", *indented(body), *handler, end], args
