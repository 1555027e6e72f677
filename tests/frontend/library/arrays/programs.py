"""Hypothesis strategies for small array programs and their arguments.

Values are small whole numbers, so that sums are exact in any order. A program is run by NumPy as
it is drawn, which tells what may come next. Most steps that fail are drawn again; a few are kept.
"""

import warnings

import numpy as np
from hypothesis import strategies as st

from tests.frontend.library.arrays.snippets import grid
from tests.support.oracle import copy_arguments

DTYPES = ["f8", "f8", "f4", "i8", "i4", "i1", "u1", "?", "c16", ">f8"]
LENGTHS = [3, 4, 2, 6, 1, 0, 9]
BOUNDS = ["", "", "1", "-1", "2", "-2", "5", "-7", "i", "j"]
STEPS = ["", "", "", ":2", ":-1", ":-2", ":j"]
NUMBERS = ["2", "-1", "0.5", "i", "True", "200", "np.float32(2)", "np.int8(3)"]

# {x} and {y} are arrays, {o} is an array or a number, {s} a subscript and {k} an axis of {x}.
VIEWS = [
    *["{x}[{s}]"] * 6,
    "{x}.T",
    "np.flip({x}, {k})",
    "{x}.swapaxes(0, {k})",
    "{x}.reshape(-1)",
    "{x}.reshape(2, -1)",
    "{x}.reshape(-1, 3, 1)",
    "{x}.reshape({x}.shape[::-1])",
    "{x}.reshape({y}.shape)",
    "{x}.ravel()",
    "{x}.diagonal(j)",
    "{x}.real",
]
COMPUTATIONS = [
    *(f"{{x}} {op} {{o}}" for op in ("+", "+", "-", "*", "*", "//", "%", "<", "==", "&", "|")),
    "{o} - {x}",
    "{x} + {y} * 2",
    "{x}[{s}] + {x}[{s}]",
    "{x}[1:] - {x}[:-1]",
    "{x}[..., None] * {y}",
    "-{x}",
    "{x} ** 2",
    "np.maximum({x}, {o})",
    "np.where({x} > 0, {y}, {o})",
    "np.clip({x}, -1, {o})",
    "{x}.astype(np.float32)",
    "{x}.copy()",
    *(f"{{x}}.{name}({{k}})" for name in ("sum", "sum", "max", "min", "argmax", "any", "cumsum")),
    "{x}.sum()",
    "{x}.max()",
    "{x}.argmin()",
    "{x} - {x}.max({k}, keepdims=True)",
    "{x}.sum((0, -1), keepdims=True)",
    "np.count_nonzero({x}, {k})",
    "{x} @ {y}",
    "{x} @ {x}.T",
    "np.dot({x}, {y})",
    "{x}[{x} > 0]",
    "{x}[{y} > 0]",
    "{x}[[0, -1, 0]]",
    "{x}[..., np.arange(i)]",
    "np.concatenate(({x}, {y}), {k})",
    "np.stack(({x}, {y}), {k})",
    "np.roll({x}, j, {k})",
    "np.roll({x}, 1, {k})",
    "np.diff({x}, axis={k})",
    "np.triu({x})",
    "{x}.flat[j::2]",
    "np.r_[{x}, {y}]",
]
WRITES = [
    *["{x}[{s}] = {o}"] * 2,
    *["{x}[{s}] = {x}[{s}]"] * 2,
    "{x}[{s}] += {x}[{s}]",
    "{x}[{s}] -= {o}",
    "{x}[1:] = {x}[:-1] * 2",
    "{x}[:-1] += {x}[1:]",
    "{x}[...] = {x}.T",
    "{x} += {o}",
    "{x} *= {o}",
    "{x} -= {x}.sum({k}, keepdims=True)",
    "{x}[{x} > 1] = i",
    "{x}[{y} > 1] += 1",
    "{x}[[0, 0]] += 1",
    "{x}.flat[j::2] += 1",
    "np.add({y}, {o}, out={x})",
    "for _ in range(i): {x}[1:] += {x}[:-1]",
    "for _ in range(i): {x} = {x} + {o}",
    "for _ in range(i): {x}, {y} = {y}, {x} - 1",
    "if i > j: {x} = {x}[{s}]",
]


@st.composite
def arrays(draw, shape):
    """Of some of the shape's last axes, now and then of other lengths, in any layout."""
    own = shape[draw(st.sampled_from([0, 0, 0, 1, 2])) :]
    own = [draw(st.sampled_from([n] * 8 + [1, 1, 5])) for n in own]
    order = draw(st.permutations(range(len(own)))) if draw(st.booleans()) else range(len(own))
    steps = [draw(st.sampled_from([1, 1, 1, 1, 2, -1])) for _ in own]
    memory = [own[axis] * abs(steps[axis]) for axis in order]
    base = grid(*memory, dtype=draw(st.sampled_from(DTYPES)), seed=draw(st.integers(0, 3)))
    return base.transpose(np.argsort(order))[(*(slice(None, None, s) for s in steps), ...)]


@st.composite
def arguments(draw):
    shape = draw(st.lists(st.sampled_from(LENGTHS), min_size=1, max_size=3))
    a, b = draw(arrays(shape)), draw(arrays(shape))
    overlapping = [a, a.T, *([a[::-1], a[1:]] if a.ndim else [])]
    c = draw(st.sampled_from(overlapping) | arrays(shape))
    return {"a": a, "b": b, "c": c, "i": draw(st.integers(0, 3)), "j": draw(st.integers(-2, 2))}


@st.composite
def subscripts(draw, rank):
    def item():
        kind = draw(st.sampled_from(["slice"] * 5 + ["0", "-1", "i", ":"]))
        start, stop, step = (draw(st.sampled_from(parts)) for parts in (BOUNDS, BOUNDS, STEPS))
        return f"{start}:{stop}{step}" if kind == "slice" else kind

    items = [item() for _ in range(draw(st.integers(min(rank, 1), rank)))]
    extra = draw(st.sampled_from([[], [], [], ["None"], ["..."]]))
    place = draw(st.integers(0, len(items)))
    return ", ".join([*items[:place], *extra, *items[place:]]) or "()"


class _Blanks(dict):
    def __init__(self, draw, scope):
        names = [name for name, value in scope.items() if isinstance(value, np.ndarray)][::-1]
        x, y = draw(st.sampled_from(names)), draw(st.sampled_from(names))
        rank = scope[x].ndim
        numbers = [name for name, value in scope.items() if isinstance(value, np.generic)]
        operand = draw(st.sampled_from(names) | st.sampled_from(NUMBERS + numbers))
        super().__init__(x=x, y=y, o=operand, k=draw(st.integers(-1, max(rank - 1, 0))))
        self._subscript = lambda: draw(subscripts(rank))

    def __missing__(self, key):
        return self._subscript()


def _run(statements, given):
    scope = dict(zip(given, copy_arguments(tuple(given.values())), strict=True))
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            exec("\n".join(statements), {"np": np}, scope)
        except Exception:
            return None
    return scope


@st.composite
def programs(draw):
    """The text of a snippet, and its arguments."""
    given, statements, results = draw(arguments()), [], []
    scope, length = _run([], given), draw(st.integers(2, 6))
    for attempt in range(4 * length):
        templates = draw(st.sampled_from([COMPUTATIONS, COMPUTATIONS, VIEWS, WRITES]))
        text = draw(st.sampled_from(templates)).format_map(_Blanks(draw, scope))
        text = text if templates is WRITES else f"t{attempt} = {text}"
        after = _run([*statements, text], given)
        if after is None and draw(st.integers(0, 11)) != 7:
            continue
        statements.append(text)
        results += [f"t{attempt}"] * (templates is not WRITES)
        if (scope := after) is None or len(statements) == length:
            break
    kept = [name for name in results if name == results[-1] or draw(st.integers(0, 3)) == 1]
    return "\n".join([*statements, f"({''.join(f'{name}, ' for name in kept)})"]), given
