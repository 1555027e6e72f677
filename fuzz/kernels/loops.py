"""Kernels made of loops, branches and single numbers."""

import numpy as np

from fuzz.kernels import data
from fuzz.kernels.grammar import Grammar, indented

MARGIN = 3  # no subscript is shifted further
PARAMETERS = "n, m, c, A, B, C, x, y, p, q"  # floats, but for the sizes and `p` and `q`
HELPERS = {
    "clamp": "def clamp(v, low=0):\n    if v < low:\n        return low\n    return v",
    "both": "def both(u, v):\n    return u + v, u - v",
    "depth": "def depth(k):\n    return 0 if k <= 0 else 1 + depth(k // 2)",
}

REALS = [
    *["<real> «+;+;-;*» <real>", "(<real> «+;-» <real>) * <real>"] * 5,
    "«min;max»(<real>, <real>)",
    "«min;max»(<real>, <real>)",
    "(<real> if <condition> else <real>)",
    "<real> / «2;3.0;(abs(<real>) + 1)»",
    "(<real> «//;%» «2;-1.5»)",
    "«abs;-;float;np.float32;np.floor;np.rint;np.sign;clamp»(<real>)",
    "math.sqrt(abs(<real>))",
    "math.copysign(<real>, <whole>)",
    "<real> * <whole>",
    "sum(<vector>[<index>] * v for v in «(1, 2.5);range(3);y[:m];x[:3]»)",
]
WHOLES = [
    *["(<whole> «+;+;-;*;&;|;^» <whole>)"] * 4,
    "(<whole> «//;%» «2;3;7;8;-3;(<whole> | 1)»)",
    "(<whole> «<<;>>» «1;3;(<counter> & 7)»)",
    "«min;max»(<whole>, <whole>)",
    "(<whole> if <condition> else <whole>)",
    "«abs;-;~;int;np.int64;clamp»(<whole>)",
    "np.«uint8;int8;int16;int32;uint32»(<table>[<index>])",
    "int(<condition>)",
    "«int;round;math.floor;math.ceil»(<element>)",
    "«depth(<counter>);math.gcd(<counter>, 6);(3, 1, 2)[<counter> % 3];len(x[<counter>:])»",
]
CONDITIONS = [
    *["<real> «<;>;<=;>=;!=» <real>", "<whole> «<;>;==;!=» <whole>"] * 2,
    *["<counter> «<;>=;==;!=;>» «<counter>;0;2;m - 1;n - 2»"] * 2,
    "0 < <counter> < «n;m» - 1",
    "(<condition> «and;or» <condition>)",
    "«(not <whole> % 2);math.isnan(<real>);(<whole> in (0, 2))»",
]
STORES = [
    *["<element> «=;=;+=;+=;-=;*=» <real>"] * 8,
    *["«s;t» «=;+=;+=» <real>"] * 3,
    *["<table>[<index>] «=;+=;^=» <whole>", "h «=;+=;^=» <whole>"] * 2,
    "s = «min;max»(s, <real>)",
    "h = «min;max»(h, <whole>)",
    "<vector>[<table>[<index>] % 3] += <real>",
    "s, t = «t, <real>;both(s, <real>)»",
]
RARITIES = [
    "if <condition>:\n    «break;continue;continue;return s, h;raise ValueError('no')»",
    "if <element> > s:\n    s, h = <element>, <counter>",
    "w = <counter>\nwhile w > 0 and <condition>:\n    w «-= 1;//= 2»\n    <store>\nh += w",
    "z = 0\nif <condition>:\n    z = <real>\n<element> = z",
    "w = np.«zeros;ones»(3)\nw[<counter> % 3] = <real>\ns += w[0] - w[2]",
    "items = [v «+;*» <real> for v in x[:3] if v > 0]\nitems.append(<real>)\nt += items[0]",
    "for w, v in «enumerate(x[:m]);zip(range(n), y);((1, s), (2, t))»:\n    y[w] += v * <real>",
    "<matrix>[<counter>, :m] «=;+=» <matrix>[<counter>, «:m;1:m + 1»] * <real>",
    "f = lambda v: v + <real>\n<element> = f(<real>)",
    "if (w := <whole>) > 1:\n    h += w",
    "x[«n + m;2 * <counter>;int(h)»] = <real>",
]


class Loops(Grammar):
    def __init__(self, random):
        super().__init__(random)
        self.counters = []
        self.budget = 0  # operations left for the statement at hand
        self.is_plain = self.chance(0.45)  # such nests are those that get reordered

    def kernel(self):
        """The body's lines and the arguments."""
        body = self.pick(self.nests, self.nests, self.nests, self.contraction, self.stencil)()
        start = self.fill("s, t, h = «0.0;0.0;0;c;x[0]», «1.5;y[1]», «0;0;p[0]»")
        return [start, *body, "return s, t, h"], self.arguments()

    def arguments(self):
        random = self.random
        n, m = self.pick(*data.SIZES), self.pick(*data.SIZES[:-1])
        side = max(n, m) + MARGIN + 1
        real, whole = self.pick(*data.FLOATS), self.pick(*data.INTEGERS)
        if self.chance(0.15):
            real = self.pick("i8", "i4")
        shapes = [(side, side)] * 3 + [(side,)] * 2
        a, b, c, x, y = (data.array(random, shape, real) for shape in shapes)
        p, q = (data.array(random, (side,), t) for t in (whole, self.pick(whole, whole, "i8")))
        b, y = data.perhaps_overlapping(random, b, a), data.perhaps_overlapping(random, y, x)
        return n, m, self.pick(0.5, -1.25, 2, 0.1), a, b, c, x, y, p, q

    def nests(self):
        depth = self.pick(1, 1, 2, 2, 3)
        return [line for _ in range(self.pick(1, 1, 2)) for line in self.loop(depth)]

    def loop(self, depth):
        header = self.header("ijk"[len(self.counters)])
        body = []
        for place in range(self.pick(1, 1, 2, 3)):
            is_loop = depth > 1 and self.chance(0.3 if place else 0.75)
            body += self.loop(depth - 1) if is_loop else self.statement()
        self.counters.pop()
        return [header, *indented(body)]

    def header(self, counter):
        ranges = ["«n;m»"] * 6 + ["1, «n;m»", "«n;m» - 1, -1, -1", "0, n, «2;3»", "3"]
        if self.counters:
            ranges += "<counter>", "<counter> + 1, «n;m»", "<counter> + 1"
        text = f"for {counter} in range({self.fill(*ranges)}):"
        self.counters.append(counter)
        return text

    def statement(self):
        self.budget = self.pick(1, 2, 3)
        if not self.is_plain and self.chance(0.25):
            return self.fill(*RARITIES).split("\n")
        branch = "if <condition>:\n    <store>"
        return self.fill(*["<store>"] * 5, branch, f"{branch}\nelse:\n    <store>").split("\n")

    def contraction(self):
        first, second, third = map(self.header, self.random.sample("ijk", 3))
        left = self.fill("«A;A;C»[«i, k;k, i»]", "A[i, k]", "(A[i, k + 1] - x[i])")
        right = self.fill("«B;B;C»[«k, j;j, k»]", "B[k, j]", "(B[k, j] * y[k])")
        update = self.pick("{0} += {1} * {2}", "{0} = min({0}, {1} + {2})", "{0} -= c * {1} * {2}")
        if self.counters.pop() == "k" and self.chance(0.6):
            inner = ["t = " + self.pick("0", "C[i, j]", "x[j]"), third]
            inner += *indented([update.format("t", left, right)]), "C[i, j] = t", *self.statement()
        else:
            guard = self.pick("", "", "", "if i != j: ", "if k <= j: ", "if A[i, k] > 0: ")
            inner = [third, *indented([guard + update.format("C[i, j]", left, right)])]
        return [first, *indented([second, *indented(inner)])]

    def stencil(self):
        stages = []
        for _ in range(self.pick(1, 2, 2)):
            target, source = self.pick("AB", "BA", "AA", "CA", "BC", "xy", "yx", "xx")
            axes = "ij" if target.isupper() else "i"
            headers = [self.header(counter) for counter in axes]
            self.counters.clear()
            place = ", ".join(f"{axis}«;; + 1; + 1; + 2; - 1»" for axis in axes)
            tap = f"{source}[{place}]"
            stage = [self.fill(f"{target}[{place}] = ({tap} + {tap}) * «c;2» - {tap}")]
            for header in reversed(headers):
                stage = [header, *indented(stage)]
            stages += stage
        if self.chance(0.2):
            stages.append(self.pick("A, B = B, A", "x, y = y, x", "A[0, :] = A[1, :]", "x[0] = s"))
        return [self.fill("for _ in range(«1;5;m»):"), *indented(stages)]

    def _grown(self, leaves, branches):
        self.budget -= 1
        return self.fill(*(branches if self.budget >= 0 else leaves))

    def store(self):
        return self.fill(*STORES[: 11 if self.is_plain else None])

    def real(self):
        leaves = ["<element>"] * 6 + ["s", "t", "c", "«2;0.5;-1.0;0»"]
        return self._grown(leaves, REALS[: 12 if self.is_plain else None])

    def whole(self):
        return self._grown(["<table>[<index>]"] * 3 + ["<counter>", "h", "«1;3;100;n»"], WHOLES)

    def condition(self):
        return self._grown(CONDITIONS[:7], CONDITIONS)

    def element(self):
        if len(self.counters) > 1 and self.chance(0.5):
            row, column = self.random.sample(self.counters, 2)
            return self.fill(f"<matrix>[{row}<shift>, {column}<shift>]")
        return self.fill("<matrix>[<index>, <index>]", "<vector>[<index>]", "<vector>[<index>]")

    def index(self):
        usual = [self.counters[-1] + "<shift>", "<counter><shift>"] * 4
        return self.fill(*usual, "0", "«n - <counter>;<counter> // 2;<counter> % 3;-1»")

    def shift(self):
        return self.pick("", "", "", "", " + 1", " - 1", " + 2", f" + {MARGIN}")

    def counter(self):
        return self.pick(*self.counters)

    def matrix(self):
        return self.pick(*"AABC")

    def vector(self):
        return self.pick(*"xy")

    def table(self):
        return self.pick(*"pq")


class Reassociated(Loops):
    """For `fastmath`. Its values are moderate, since another order may overflow elsewhere."""

    def __init__(self, random):
        super().__init__(random)
        self.is_plain = True

    def arguments(self):
        n, m, c, *arrays = super().arguments()
        for array in arrays:
            array[...] = np.nan_to_num(array, posinf=1, neginf=-1).clip(-2, 2)
        return n, m, c, *arrays
