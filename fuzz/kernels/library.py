"""Kernels that make one call of any NumPy function that compiles, with arguments NumPy takes."""

import inspect
from functools import cache

import numpy as np

from fuzz.kernels import data
from fuzz.kernels.copies import copy_arguments
from fuzz.kernels.grammar import Grammar
from tilery.frontend.core.registry import FUNCTIONS
from tilery.frontend.library.scalars.ufuncs import RULES

PARAMETERS = "a, b, c, i, j, x"
# What a parameter of each name may be given. Any other gets `<operand>`.
_GIVEN = {
    "axis axis1 axis2 source destination": "«0;1;-1;-2;None;(0, -1)»",
    "axes": "«0;1;2;(1, 0);(2, 0, 1);(0, -1)»",
    "shape dimensions dims reps window_shape pad_width": "«i;2;(i, 2);(2, 1, 3);(-1, 2);b.shape»",
    "dtype to from_": "«np.float64;np.float32;np.int64;np.int16;bool;complex»",
    "order": "«'C';'F';'K'»",
    "casting": "«'safe';'same_kind';'unsafe'»",
    "mode": "«'edge';'wrap';'reflect';'symmetric';'clip';'full';'same';'valid'»",
    "indexing side": "«'ij';'xy';'left';'right'»",
    "subscripts": "«'...i,...i';'i,j';'ij,jk';'ij->j';'ii';'...,...';'i...->...';'ij,j->i'»",
    "n ndmin ddof": "«0;1;2»",
    "k offset shift decimals obj": "«0;1;-1;2;i;j»",
    "N M num minlength repeats bins": "«1;2;3;i;[1, 2];<operand>»",
    "indices_or_sections": "«1;2;3;i;[1, 2];np.ravel(<operand>)»",
    "indices ind": "«i;j;[0, -1];np.zeros(a.shape, np.intp);<operand>»",
    "q": "«0;0.25;1;[0.5, 0.75]»",
    "ord": "«1;2;-1;0;np.inf;-np.inf;'fro'»",
    "range": "(«0;-2;j», «3;4.5»)",
    "arrays tup keys choicelist multi_index": "(<operand>, <operand>)",
    "condlist": "(a > 0, b > 1)",
    "where condition mask": "«a;b;c» > «0;1»",
    "dst": "«a;b;c»",
    "xp": "np.unique(b.real)",
    "initial": "«i;x;np.int8(3)»",
    "step": "«1;2;-1;0.5;j»",
    "copy endpoint retstep sparse increasing deg equal_nan keepdims rowvar bias density optimize "
    "return_index return_inverse return_counts invert right": "«True;False»",
}
GIVEN = {name: template for names, template in _GIVEN.items() for name in names.split()}
# With these, NumPy leaves the result open, or defines it only for input of a special form.
SKIPPED_FUNCTIONS = {"empty", "empty_like", "ndenumerate"}
SKIPPED_PARAMETERS = {"out", "kind", "stable", "sorter", "assume_unique"}
CALLS = {
    "np.bincount": "np.bincount(abs(a)«;, b», minlength=i)",
    "np.argsort": "np.argsort(<operand>, «0;-1;None», stable=True)",
    "np.partition": "np.partition(<operand>, j, «0;None»)[j]",
    "np.argpartition": "np.ravel(a)[np.argpartition(a, j, None)[j]]",
    "np.searchsorted": "np.searchsorted(np.sort(a, None), <operand>, «'left';'right'»)",
    "np.linalg.solve": "np.linalg.solve(np.eye(3) * 20 + a, <operand>)",
    "np.linalg.qr": "np.linalg.qr(<operand>, «'reduced';'complete';'r';'raw'»)",
    "np.linalg.tensorinv": "np.linalg.tensorinv(<operand>, «1;2»)",
    "np.linalg.inv": "np.linalg.inv(np.eye(3) * 20 + a)",
    "np.linalg.det": "np.linalg.det(np.eye(3) * 20 + a)",
}
_UFUNCS = {1: lambda x, out=None, dtype=None: 0, 2: lambda x1, x2, out=None, dtype=None: 0}
_ATTEMPTS = 60


@cache
def signatures():
    """The parameters of each function, by its name in a kernel."""
    found = {}
    for prefix, module in ("np", np), ("np.linalg", np.linalg):
        for name in sorted(set(module.__all__) - SKIPPED_FUNCTIONS):
            function = vars(module).get(name)
            if isinstance(function, np.ufunc) and function in RULES:
                found[f"np.{name}"] = inspect.signature(_UFUNCS[function.nin])
            for overload in FUNCTIONS.get(function, ()) if callable(function) else ():
                if getattr(overload.implementation, "__module__", "").endswith("definitions"):
                    whole = inspect.signature(overload.implementation)
                    own = list(whole.parameters.values())[1:]
                    found[f"{prefix}.{name}"] = whole.replace(parameters=own)
    return found


class Library(Grammar):
    def kernel(self):
        """The body's lines and the arguments."""
        while True:
            name = self.pick(*signatures())
            for _ in range(_ATTEMPTS):
                args = self.arguments()
                call = self.fill(CALLS[name]) if name in CALLS else self.call(name)
                may_hang = "linalg" in name and any(np.isinf(x).any() for x in args)  # In an SVD.
                if not may_hang and _is_taken(call, args):
                    return [f"return {call}"], args

    def call(self, name):
        given, parameters = [], signatures()[name].parameters
        for parameter in parameters.values():
            template = GIVEN.get(parameter.name, "<operand>")
            if parameter.kind is parameter.VAR_POSITIONAL:
                given += [self.operand() for _ in range(self.pick(0, 1, 2, 2))]
            elif parameter.default is parameter.empty:
                given.append(self.fill(template))
            elif parameter.name not in SKIPPED_PARAMETERS and self.chance(0.35):
                given.append(f"{parameter.name}={self.fill(template)}")
        listed = ", ".join(sorted(given, key=lambda text: "=" in text))
        if "out" in parameters and self.chance(0.15):
            return f"{name}({listed}, out=np.ones_like({name}({listed})))"
        return f"{name}({listed})"

    def arguments(self):
        shape = [self.pick(3, 3, 3, 2, 4, 1, 0, 9) for _ in range(self.pick(1, 2, 2, 3))]
        a, b, c = (self.array(shape[self.pick(0, 0, 0, 1, -1) :]) for _ in range(3))
        return a, b, c, self.pick(0, 1, 2, 3), self.pick(-2, -1, 1, 2), self.pick(0.5, -1.25, 2.0)

    def array(self, shape):
        dtype = self.pick(*data.FLOATS, *data.INTEGERS, "?", "c16", "c8")
        if not shape:
            return data.array(self.random, [1], dtype, whole=True).reshape(()).copy()
        return data.array(self.random, shape, dtype, whole=self.chance(0.7))

    def operand(self):
        others = "«i;j;x;2;True;np.float32(2);np.int8(3);[1, 2, 3];(i, x)»"
        return self.fill("«a;b;c»", "«a;b;c»", others)


@np.errstate(all="ignore")
def _is_taken(call, args):
    scope = dict(zip(PARAMETERS.split(", "), copy_arguments(args), strict=True))
    try:
        eval(call, {"np": np}, scope)
    except Exception:
        return False
    return True
