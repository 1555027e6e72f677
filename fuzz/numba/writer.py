"""Writes a random function that Numba compiles, and whose result it defines.

Numba's typing context says which operations exist. No shift or cast is out of range, and no result
that may differ in its last bits, such as a logarithm, goes into further operations. Signed sums and
products do overflow. Numba tells LLVM that they never do, so a rare fault may be Numba's own.
"""

import math
import operator
from functools import cache
from typing import NamedTuple

import numpy as np

from fuzz.kernels.grammar import indented
from numba import types
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target

TYPES = [types.boolean, *sorted(types.number_domain, key=str)]
LENGTH = 5
HEADER = "import cmath\nimport math\n\nimport numpy as np\n"

_BINARY = {
    **{"+": operator.add, "-": operator.sub, "*": operator.mul, "/": operator.truediv},
    **{"//": operator.floordiv, "%": operator.mod},
    **{"&": operator.and_, "|": operator.or_, "^": operator.xor},
    **{"<": operator.lt, ">=": operator.ge, "==": operator.eq, "!=": operator.ne},
}
_UNARY = {"-": operator.neg, "+": operator.pos, "~": operator.invert, "not ": operator.not_}
_EXACT = {
    **{"abs({})": abs, "float({})": float, "bool({})": bool, "complex({})": complex},
    **{"math.sqrt({})": math.sqrt, "math.fabs({})": math.fabs, "math.isnan({})": math.isnan},
    **{"math.degrees({})": math.degrees, "min({}, {})": min, "max({}, {})": max},
    **{"complex({}, {})": complex, "math.copysign({}, {})": math.copysign},
}
_WHOLE = {"int": int, "round": round, "math.floor": math.floor, "math.ceil": math.ceil}
_ROUNDED = ["exp", "log", "log1p", "log2", "sin", "tanh", "acos", "acosh", "erf", "lgamma"]
_LITERALS = [
    "0",
    "1",
    "2",
    "-3",
    "255",
    "2**40 + 1",
    "1 << 63",
    "0.1",
    "-2.5",
    "1e10",
    "True",
    "2j",
]


class Term(NamedTuple):
    text: str
    type: types.Type


@cache
def _context():
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context


@cache
def signature_of(function, *args):
    """Return the signature that Numba picks for a call, or None if it refuses that."""
    try:
        return _context().resolve_function_type(_context().resolve_value_type(function), args, {})
    except NumbaError:
        return None


def result_type(function, *args):
    signature = signature_of(function, *args)
    return signature and types.unliteral(signature.return_type)


def _unified(*given):
    return _context().unify_types(*given)


def _is_real(type_):
    return not isinstance(type_, types.Complex)


class Writer:
    def __init__(self, random):
        self.random = random
        self.arrays = {f"a{n}": random.choice(TYPES) for n in range(4)}
        self.numbers = {f"x{n}": random.choice(TYPES) for n in range(3)}
        self.variables = dict(self.numbers)
        self.counter = None
        self.helpers = []

    def arguments(self):
        arrays = [self.data(type_) for type_ in self.arrays.values()]
        return (*arrays, *(self.data(type_)[0] for type_ in self.numbers.values()))

    def data(self, type_):
        dtype, choice = np.dtype(str(type_)), self.random.choice
        if dtype.kind in "iu":
            limits = np.iinfo(dtype)
            pool = [0, 1, 2, 3, 7, 100, limits.max, limits.max // 3, limits.min, limits.min // 50]
        elif dtype.kind == "f":
            pool = [0.1, 1.0, -1.0, 2.5, -7.3, 1e-3, 123456.789] * 2 + [0.0, -0.0, np.inf, np.nan]
        else:
            pool = [1 + 2j, -0.3 + 0.1j, 2, -4j] if dtype.kind == "c" else [True, False]
        return np.array([choice(pool) for _ in range(LENGTH)], dtype)

    def leaf(self):
        choice = self.random.choice
        match self.random.randrange(5):
            case 0:
                text = choice(_LITERALS)
                return Term(f"({text})", _context().resolve_value_type(eval(text)))
            case 1 | 2 if self.arrays:
                name = choice(list(self.arrays))
                index = self.counter or self.random.randrange(LENGTH)
                return Term(f"{name}[{index}]", self.arrays[name])
        return Term(*choice(list(self.variables.items())))

    def term(self, depth=2, accepts=lambda type_: True):
        while True:
            found = self._operation(depth - 1) if depth else self.leaf()
            if found and found.type and accepts(found.type):
                return found
            depth = self.random.randrange(3)

    def _operation(self, depth):
        choice, x, y = self.random.choice, self.term(depth), self.term(depth)
        if not any(name in x.text for name in (*self.arrays, *self.variables)):
            return x  # CPython would fold it, and so give it another type.
        match self.random.randrange(13):
            case 0:
                sign = choice(list(_UNARY))
                return Term(f"({sign}{x.text})", result_type(_UNARY[sign], x.type))
            case 1 | 2:
                form = choice(list(_EXACT))
                given = (x.type, y.type)[: form.count("{}")]
                is_exact = all(map(_is_real, given))
                return Term(
                    form.format(x.text, y.text), is_exact and result_type(_EXACT[form], *given)
                )
            case 3:
                return self.cast(x, choice(TYPES))
            case 4 if _is_real(x.type):
                name, small = choice(list(_WHOLE)), self.small(x)
                if x.type in (types.int64, types.uint64):  # As a float, it might be out of range.
                    small = Term(f"({x.text} >> 2)", x.type)
                return Term(f"{name}({small.text})", result_type(_WHOLE[name], small.type))
            case 5 if result_type(operator.and_, y.type, types.int64):
                sign = choice(["<<", ">>"])
                type_ = result_type(operator.lshift, x.type, types.int64)
                return Term(f"({x.text} {sign} ({y.text} & 31))", type_)
            case 6 if _is_real(x.type):
                if isinstance(x.type, types.Integer):
                    x = Term(f"np.{x.type}({x.text} & 1023)", x.type)
                exponents = ["2", "3", "5", "0"] + ["-2"] * isinstance(x.type, types.Float)
                if isinstance(y.type, types.Integer):
                    exponents += [f"(({y.text} & 3) - 1)"] * 3
                type_ = result_type(operator.pow, x.type, types.int64)
                return Term(f"({x.text} ** {choice(exponents)})", type_)
            case 7:
                text = choice(
                    [
                        f"({x.text} if {self.term(0).text} else {y.text})",
                        f"({x.text} or {y.text})",
                    ]
                )
                return Term(text, _unified(x.type, y.type))
        sign = choice(list(_BINARY))
        return Term(f"({x.text} {sign} {y.text})", result_type(_BINARY[sign], x.type, y.type))

    def small(self, x):
        """Return a number that any integer type can hold, if it is a float."""
        if not isinstance(x.type, types.Float):
            return x
        return Term(f"({x.text} if 0 <= {x.text} < 127 else np.{x.type}(2.5))", x.type)

    def convertible(self, x, type_):
        """Return the text of a number that may be converted to a type."""
        if not _is_real(x.type) and _is_real(type_):
            x = Term(f"{x.text}.real", x.type.underlying_float)
        return (self.small(x) if isinstance(type_, types.Integer) else x).text

    def cast(self, x, type_):
        return Term(
            f"np.{type_}({self.convertible(x, type_)})".replace(
                "bool(", "bool_(", type_ == types.bool
            ),
            type_,
        )

    def statement(self):
        """Return the lines of a statement that assigns a new variable, or an element."""
        name, x, y = f"v{len(self.variables)}", self.term(), self.term(1)
        match self.random.randrange(7):
            case 0:
                lines = [f"{name} = {x.text}", f"if {self.term(1).text}:", f"    {name} = {y.text}"]
                type_ = _unified(x.type, y.type)
            case 1 | 2:
                lines, type_ = self.loop(name, y)
            case 3:
                array, dtype = self.random.choice(list(self.arrays.items()))
                return [f"{array}[{self.random.randrange(LENGTH)}] = {self.convertible(x, dtype)}"]
            case 4:
                lines, type_ = self.call(name, x, y)
            case 5:
                lines = [f"{name} = [{x.text}, {y.text}][{self.random.randrange(2)}]"]
                type_ = _unified(x.type, y.type)
            case _:
                lines, type_ = [f"{name} = {x.text}"], x.type
        self.variables[name] = type_
        return lines

    def loop(self, name, start):
        bound = self.random.choice([types.int64, types.int32, types.uint8, types.int16])
        self.counter = f"i{name}"
        self.variables[self.counter] = result_type(range, bound).dtype
        step, sign = self.term(), self.random.choice("+-*")
        form, function = self.random.choice(
            [(f"{{0}} {sign}= {{1}}", _BINARY[sign]), ("{0} = {1}", None)]
            + [("{0} = max({0}, {1})", max)] * all(_is_real(x.type) for x in (start, step))
        )
        body = [form.format(name, step.text)]
        if self.random.random() < 0.5:
            ending = self.random.choice(["break", "continue", "pass"])
            body = [f"if {self.term(1).text}:", *indented([*body, ending])]
        head = f"for {self.counter} in range(np.{bound}(len(a0))):"
        del self.variables[self.counter]
        self.counter, type_ = None, start.type
        for _ in range(3):
            type_ = _unified(
                type_, result_type(function, type_, step.type) if function else step.type
            )
        return [f"{name} = {start.text}", head, *indented(body)], type_

    def call(self, name, x, y):
        """Return a call of a new helper, which has two returns and is passed a constant."""
        outer = self.variables, self.arrays
        self.variables, self.arrays = {"p0": x.type, "p1": y.type}, {}
        first, second = self.term(1), self.term(1)
        self.variables, self.arrays = outer
        results, type_, options = [first.text, second.text], _unified(first.type, second.type), ""
        if (way := self.random.randrange(3)) < 2:
            type_ = self.random.choice(TYPES[1:])  # Numba fails on a float literal for a bool.
            results = [self.convertible(result, type_) for result in (first, second)]
            signature = f"{type_}({x.type}, {y.type}, int8)".replace("bool", "boolean")
            options = f"('{signature}')" if way else f"(locals={{'r': types.{type_}}})"
        body = [
            "if k > 0:",
            f"    r = {results[0]}",
            "    return r",
            f"r = {results[1]}",
            "return r",
        ]
        self.helpers += [
            f"@jit{options or '()'}",
            f"def of_{name}(p0, p1, k):",
            *indented(body),
            "",
        ]
        return [f"{name} = of_{name}({x.text}, {y.text}, {self.random.randrange(2)})"], type_

    def rounded(self):
        x, y = (self.term(0, _is_real).text for _ in range(2))
        calls = [f"math.{name}({x})" for name in _ROUNDED]
        calls += [f"math.{name}({x}, {y})" for name in ("hypot", "atan2")]
        return self.random.choice([*calls, f"np.float32({x}) ** 0.5", f"cmath.sqrt({x})"])

    def source(self):
        """Return a module that needs `jit` and `types`. It gives exact and rounded numbers."""
        body = [line for _ in range(self.random.randint(4, 9)) for line in self.statement()]
        made = [name for name in self.variables if name not in self.numbers]
        exact = "".join(f"{text}, " for text in (*made, self.term().text))
        body.append(f"return ({exact}), ({self.rounded()}, {self.rounded()})")
        head = f"def kernel({', '.join((*self.arrays, *self.numbers))}):"
        return "\n".join([HEADER, *self.helpers, "@jit", head, *indented(body), ""])
