"""Kernels whose helpers are compiled once and called, in loops and from several places."""

from fuzz.kernels.grammar import indented
from fuzz.kernels.loops import PARAMETERS, Loops

OF_NUMBERS = [
    "return u «+;*;-» v",
    "if u «<;>» v:\n    return «u;0;v - 1»\nreturn «u * v;1.5»",
    "for _ in range(3):\n    u = u * 0.5 + v\nreturn u",
    "return u / «v;(abs(v) + 1)»",
    "return math.sqrt(«u;abs(u);abs(u)») + v",
    "if u > «2;50»:\n    raise ValueError('no')\nreturn v",
]
OF_ROWS = [
    "for j in range(len(u)):\n    u[j] «=;+=» v[j«;; - 1; + 1»] * w",
    "u «+=;*=;-=» v * w",
    "u[«0;-1;1;4»] = v[0] + w",
    "u[:] = v[::-1] + w",
    "for j in range(1, len(u)):\n    u[j] = u[j - 1] + v[j]",
    "u[...] = np.sort(v) * w",
]
ROWS = ["<matrix>[<counter><shift>]"] * 3 + ["<matrix>[:, <counter>]", "<matrix>[0]", "<vector>"]


class Helpers(Loops):
    def __init__(self, random):
        super().__init__(random)
        self.is_plain = self.chance(0.7)
        self._define("number", "u, v", self.fill(*OF_NUMBERS).split("\n"))
        self._define("outer", "u, v", [self.fill("return number(u, «v;2») - number(«v;0.5», u)")])
        self._define("update", "u, v, w", self.fill(*OF_ROWS).split("\n"))
        self._define("scaled", "u, w", [self.fill("return «u * w;u;u[::-1];u.copy()»")])

    def kernel(self):
        body, args = super().kernel() if self.chance(0.3) else self._calling_kernel()
        if self.chance(0.6):
            return body, args
        self._define("whole", PARAMETERS, body)
        changed = PARAMETERS.replace("n, m, c", self.pick("n, m, c", "m, n, c", "2, m, 0.5"))
        return [f"return whole({PARAMETERS}), whole({changed})"], args

    def statement(self):
        if self.chance(0.3):
            return super().statement()
        self.budget = 1
        calls = ["<element> = «number;outer»(<real>, <real>)", "update(<row>, <row>, <real>)"] * 3
        calls += "s += number(<real>, <counter>)", "<element> = scaled(<row>, <real>)[<counter>]"
        return [self.fill(*calls)]

    def row(self):
        return self.fill(*ROWS)

    def _calling_kernel(self):
        return ["s, t, h = 0.0, 1.5, 0", *self.loop(self.pick(1, 1, 2)), "return s, t, h"], (
            self.arguments()
        )

    def _define(self, name, parameters, body):
        self.definitions.append("\n".join([f"def {name}({parameters}):", *indented(body)]))
