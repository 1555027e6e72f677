"""Kernels in which a variable's type depends on the path, and is then used where the type tells."""

from fuzz.kernels import data
from fuzz.kernels.grammar import Grammar

PARAMETERS = "n, k, a, b, out"
JOINS = [
    *["for i in range(n):\n    V «+=;+=;*=;-=;=» <item>"] * 3,
    "for i in range(n):\n    if <item> > «0;3;9»:\n        V «+=;=» <item>",
    "for i in range(n):\n    V = «min;max»(V, <item>)",
    "for i in range(n):\n    V = V * «0.5;2» + <item>\n    out[i] = V",
    "for i in range(n):\n    out[i] = <use>\n    V += <item>",
    "for i in range(n):\n    u, v = v, u + <item>",
    "if n > «0;2»:\n    V = «a[0];b[1];<number>»",
    "V = «a[1];b[0]» if k > «0;1» else V",
    "V = «V or a[0];V and b[0];sum(a[:n]);sum(w * 2 for w in b[:n]);max(V, a[0])»",
]
USES = [
    *["V «/;//;%» «n;k;0;u;v»"] * 3,
    "«1;2.5;k» «/;//;%» V",
    "V «+;*;-» «0.1;300;-1;k;u;v;a[0];b[0];2**40;1e300»",
    "V * V * V",
    "V ** «2;k»",
    "«-;abs;int;float;round;bool;math.sqrt;math.floor;np.sqrt;np.negative»(V)",
    "(V «==;<;>=» «0.1;v;16777217;-1»)",
    "«min;max»(V, <number>)",
    "(a[:2] * V)[1]",
]
ENDINGS = [
    *["return <use>", "return <use>, u, v"] * 3,
    "V = <use>\nreturn <use>",
    "print(u, <use>)",
    "return b * V",
    "a[0] = V",
    "return isinstance(V, «int;float;np.floating»), V",
]


class Joins(Grammar):
    def kernel(self):
        """The body's lines and the arguments."""
        templates = [["u, v = <number>, <number>"], *[JOINS] * self.pick(1, 1, 2), ENDINGS]
        text = "\n".join(self.fill(*own).replace("V", self.pick(*"uuv")) for own in templates)
        dtypes = [*data.FLOATS * 2, *data.INTEGERS]
        a, b = (data.array(self.random, [20], self.pick(*dtypes)) for _ in range(2))
        out = data.array(self.random, [20], "f8")
        return text.split("\n"), (self.pick(0, 0, 0, 1, 3, 20), self.pick(0, 1, 2), a, b, out)

    def number(self):
        return self.pick("0", "0", "0.0", "0.0", "1", "0.1", "-1", "k", "False", "300")

    def item(self):
        return self.fill("a[i]", "a[i]", "b[i]", "a[i] * b[i]", "«i;0.5»")

    def use(self):
        return self.fill(*USES)
