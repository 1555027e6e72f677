"""Loops that do more than compute: they draw random numbers, or are parts of a `jit` function."""

import numpy as np

from fuzz.kernels import loops
from fuzz.kernels.grammar import indented, surrounded

PARAMETERS = f"{loops.PARAMETERS}, rng"
HELPERS = {
    "Box": "class Box:\n    def __init__(self, v):\n        self.v, self.k = v, 0\n\n"
    "    def bump(self):\n        self.k += 1",
    "tally": "tally = 0",
}

REAL_DRAWS = [
    "«random;np.random;rng».«random();uniform(-1, <element>);uniform(c, 3)»",
    "random.«gauss;normalvariate»(<element>, 2)",
    "random.«expovariate(1.5);choice(x);choice((0.5, 2.0))»",
    "«np.random;rng».«normal(s, 2);standard_normal();exponential(2.0);lognormal(0, 0.5)»",
    "«np.random;rng».«gamma(0.5);beta(2, 3);standard_t(4);binomial(9, 0.3);wald(1, 2)»",
    "«np.random;rng».«choice(x);permutation(y)[0];normal(y)[1];random(2)[1]»",
    "np.random.«rand();randn();rand(2, 2)[1, 0];choice(x, 2, replace=False)[1]»",
    "rng.«beta(0.5, 2);gamma(<counter> + 0.5);standard_exponential();random(dtype=np.float32)»",
]
WHOLE_DRAWS = [
    "random.«randint(-3, n);randrange(<counter> + 1);randrange(1, 40, 3);randint(0, 2**40)»",
    "«np.random.randint;rng.integers»(«m + 1;-2, 5;0, 2**40;9, dtype=np.int32»)",
    "«np.random;rng».«poisson(2.5);poisson(<counter> + 12);choice(n + 1)»",
]
DRAWING_STATEMENTS = [
    "«random;np.random;rng».shuffle(«x;y;p;x[:m]»)",
    "«random;np.random».seed(<counter>)",
    "<vector>[:m] «=;+=» «np.random;rng».«random(m);normal(size=m);uniform(0, c, m)»",
]

PLACES = "«box.v;box.v;state['v'];state['box'].v;cells[1];tally;u»"
# The first six compile. With the rest the loop stays in the interpreter, and inner ones may not.
SPLIT_STATEMENTS = [
    f"{PLACES} «=;+=;+=» <real>",
    f"{PLACES} «=;+=;+=» <real>",
    "box.k «+=;^=» <whole>",
    "«found.append(<real>);nudge(<real>)»",
    "print(«<counter>, <real>;f\"{<real>:.2f} {h}\";'%s' % <whole>;<vector>[:2], end=' '»)",
    "if <condition>:\n    found.append({'at': <counter>, 's': s})\n    «break;raise KeyError(h)»",
    "«box.bump();state[<counter>] = <real>;found.append(str(<whole>))»",
    "try:\n    <store>\n    h += 1 // <whole>\nexcept ZeroDivisionError:\n    <store>",
    "z = <real>\nt += z\ndel z",
]
# `BODY` stands for the loops.
SURROUNDINGS = [
    "BODY",
    "BODY\nelse:\n    found.append('else')",
    "try:\n    BODY\nexcept (ValueError, KeyError, IndexError):\n    return s, t, h, u, vars(box)",
    "try:\n    BODY\nfinally:\n    found.append((s, h))",
    "for key in {'a': 1, 'b': 2}:\n    BODY\n    found.append((key, t))",
    "BODY\nbig = np.tile(x, 70)\nbig = big * s - big[::-1]\nbig += c\nfound.append(big)",
]
START = """\
global tally
tally, u, found, cells, box = «0;0.5», «0;c», [], [1.0, 2.0], Box(«0;0.0;x[0]»)
state = {'v': «1;y[0]», 'box': «box;Box(c);Box(c)»}
def nudge(v):
    nonlocal u
    u -= v"""


class Loops(loops.Loops):
    def arguments(self):
        return *super().arguments(), np.random.default_rng(self.random.getrandbits(32))


class Drawing(Loops):
    def kernel(self):
        body, args = super().kernel()
        body[-1] += ", random.random(), np.random.random(), rng.random()"  # where each stream is
        seed = self.random.getrandbits(16)
        return [f"random.seed({seed})", f"np.random.seed({seed})", *body], args

    def statement(self):
        return [self.fill(*DRAWING_STATEMENTS)] if self.chance(0.1) else super().statement()

    def real(self):
        return self.fill(*REAL_DRAWS) if self.chance(0.2) else super().real()

    def whole(self):
        return self.fill(*WHOLE_DRAWS) if self.chance(0.2) else super().whole()


class Split(Loops):
    def kernel(self):
        (start, *nests, end), args = super().kernel()
        body = surrounded(self.pick(*SURROUNDINGS), nests)
        capture = "with contextlib.redirect_stdout(io.StringIO()) as printed:"
        end += ", u, tally, found, cells, box, state, printed.getvalue()"
        return [*self.fill(START).split("\n"), start, capture, *indented(body), end], args

    def statement(self):
        if self.chance(0.6):
            return super().statement()
        self.budget = self.pick(0, 1, 2)
        return self.fill(*SPLIT_STATEMENTS[:6] * 3, *SPLIT_STATEMENTS[6:]).split("\n")

    def real(self):
        return self.fill(PLACES) if self.counters and self.chance(0.1) else super().real()
