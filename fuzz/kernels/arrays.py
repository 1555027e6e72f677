"""Kernels made of whole-array statements. Each is tried in NumPy before it is kept."""

import numpy as np

from fuzz.kernels import data
from fuzz.kernels.copies import copy_arguments
from fuzz.kernels.grammar import Grammar

PARAMETERS = "a, b, c, i, j"
VALUES = [
    *["<array> «+;+;-;*» <operand>", "<array> * <operand> - <operand>"] * 3,
    *["<array>[<cut>]", "<array>[<cut>, <cut>]", "<array>[1:] «+;-» <array>[:-1]"] * 2,
    "<array> «//;%;<;==;>=;&;|;^» <operand>",
    "«-;abs;np.sign;np.square;np.zeros_like;np.sort;np.ravel;np.tril;np.flip;np.unique»(<array>)",
    "<array>«.T;.copy();.flatten();.reshape(-1);.reshape(2, -1);[..., None];[None];.diagonal()»",
    "<array>.astype(np.«float32;float64;int64;int16;bool_»)",
    "np.«maximum;minimum;add;logical_and»(<array>, <operand>)",
    "np.where(<array> > <operand>, <array>, <operand>)",
    "np.clip(<array>, -1, <operand>)",
    *["<array>.«sum;sum;max;min;argmax;argmin;any;all;cumsum»(«;<axis>;<axis>»)"] * 3,
    "<array> - <array>.«sum;max»(<axis>, keepdims=True)",
    "<array> @ <array>«;.T»",
    "np.«dot;outer»(<array>, <array>)",
    "<array>[«<array> > 0;[0, -1, 0];np.arange(i)»]",
    "np.«concatenate;stack»((<array>, <array>), <axis>)",
    "np.«roll;repeat»(<array>, «1;i», <axis>)",
    "np.«diff;count_nonzero;cumprod»(<array>, axis=<axis>)",
]
WRITES = [
    *["<name>[«<cut>;<cut>;...;<cut>, <cut>»] «=;=;+=;-=» <value>"] * 3,
    "<name> «+=;-=;*=» <value>",
    "<name>[«1:;:-1»] «=;+=» <name>[«1:;:-1»] * 2",
    "<name>[<array> > 1] «=;+=» i",
    "np.«add;multiply»(<array>, <operand>, out=<name>)",
    "<name> = <value>",
    "a, b = b, <value>",
]
WRAPPERS = ["", "", "", "for k in range(i): ", "for k in range(3): ", "if i > j: "]
FUNCTIONS = [
    "np.«exp;sin;tanh;arctan»(a * 0.25)",
    "np.log(b * 1.0 * b + 2)",
    "np.hypot(c * 1.0, 3)",
]
_LARGEST = 3000  # elements, and values: beyond it, whole numbers may round


class Arrays(Grammar):
    is_whole = True  # Small whole numbers leave even products of matrices no allowance.

    def __init__(self, random):
        super().__init__(random)
        self.names = ["a", "b", "c"]

    def kernel(self):
        """The body's lines and the arguments."""
        args, lines = self.arguments(), []
        length = self.pick(1, 2, 3, 4, 5)
        for attempt in range(6 * length):
            is_write = self.chance(0.35)
            line = self.fill(*WRAPPERS) + self.fill(*WRITES) if is_write else None
            line = line or f"t{attempt} = {self.value()}"
            if len(lines) < length and (_is_sound([*lines, line], args) or self.chance(0.01)):
                lines.append(line)
                self.names += [] if is_write else [f"t{attempt}"] * 2
        results = [self.names[-1], *self.random.sample(self.names, self.pick(0, 1))]
        if self.chance(0.1) and _is_sound([*lines, ending := self.fill(*FUNCTIONS)], args):
            results.append(ending)
        return [*lines, f"return {', '.join(results)}"], args

    def arguments(self):
        side = self.pick(*data.SIZES[:12])
        shape = [self.pick(side, side, 3, 6) for _ in range(self.pick(1, 1, 2, 2, 2, 3))]
        dtypes = [*data.FLOATS * 2, "i8", "i8", "i4", "i2", "u1", "?", "c16"]
        usual = self.pick(*dtypes)
        a, b, c = (
            data.array(self.random, own, self.pick(usual, self.pick(*dtypes)), whole=self.is_whole)
            for own in (shape, shape, self.pick(shape, shape[-1:], [*shape[:-1], 1]))
        )
        b = data.perhaps_overlapping(self.random, b, a)
        return a, b, c, self.pick(0, 1, 2, 3), self.pick(-2, -1, 1, 2)

    def value(self):
        return self.fill(*VALUES)

    def name(self):
        return self.pick(*self.names)

    def array(self):
        return self.fill(*["<name>"] * 8, "<name>.T", "<name>[::-1]", "(<name> + <name>)")

    def operand(self):
        return self.fill("<array>", "<array>", "«2;-1;0.5;i;True;np.float32(2);np.int8(3)»")

    def cut(self):
        return self.fill("«;;1;-2;i;j»:«;;-1;2;i;j»«;;;:2;:-1;:j»", ":", "«0;-1;i»")

    def axis(self):
        return self.pick("0", "1", "-1")


class Rounded(Arrays):
    """Has fractions, and statements that depend on inexact ones."""

    is_whole = False

    def value(self):
        inexact = ["<array>.«mean;var;std»(«;<axis>»)", "abs(<array>) ** «2;0.5;1.5»", *FUNCTIONS]
        return self.fill(*inexact) if self.chance(0.25) else super().value()


@np.errstate(all="ignore")
def _is_sound(lines, args):
    scope = dict(zip(PARAMETERS.split(", "), copy_arguments(args), strict=True))
    try:
        exec("\n".join(lines), {"np": np}, scope)
    except Exception:
        return False
    arrays = map(np.asarray, scope.values())
    return all(x.size < _LARGEST and (abs(x) < _LARGEST).all() for x in arrays)
