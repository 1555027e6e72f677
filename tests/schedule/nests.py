"""Hypothesis strategies that write loop nests as source text."""

import itertools
import linecache
import math

import numpy as np
from hypothesis import strategies as st

MARGIN = 3  # no subscript is shifted further
_numbers = itertools.count()


def define(lines):
    """The function `kernel(n, m, A, B, C, x, y)` with this body."""
    source = "def kernel(n, m, A, B, C, x, y):\n" + "".join(f"    {line}\n" for line in lines)
    name = f"<nest {next(_numbers)}>"
    linecache.cache[name] = (len(source), None, source.splitlines(keepends=True), name)
    scope = {"np": np, "math": math}
    exec(compile(source, name, "exec"), scope)
    return scope["kernel"]


def arguments(n, m, dtype=np.float64, order="C"):
    rng = np.random.default_rng([n, m])
    side = max(n, m) + 2 * MARGIN

    def array(*shape):
        values = rng.integers(-9, 9, shape) if np.dtype(dtype).kind == "i" else rng.random(shape)
        return values.astype(dtype, order=order)

    return n, m, array(side, side), array(side, side), array(side, side), array(side), array(side)


def indented(lines):
    return [f"    {line}" for line in lines]


def pick(draw, *options):
    return draw(st.sampled_from(options))


def loop_header(draw, counter, outer):
    size = pick(draw, "n", "m")
    ranges = [size, size, size, f"1, {size}", f"{size} - 1, -1, -1", f"0, {size}, 2"]
    for other in outer:
        ranges += other, f"{other} + 1, {size}", f"{other} + 1"
    return f"for {counter} in range({pick(draw, *ranges)}):"


def subscript(draw, counter):
    return counter + pick(draw, "", "", "", " + 1", " + 2", " - 1", f" + {MARGIN}")


def element(draw, counters, arrays="AABCxy"):
    name = pick(draw, *arrays)
    order = draw(st.permutations([*counters, *counters[-1:], "0"]))
    if len(counters) > 1 and draw(st.integers(0, 2)):
        order = draw(st.permutations(counters))
    return f"{name}[{', '.join(subscript(draw, c) for c in order[: 1 + name.isupper()])}]"


def value(draw, counters, scalars=(), arrays="AABCxy"):
    terms = [
        pick(draw, *scalars) if scalars and draw(st.booleans()) else element(draw, counters, arrays)
        for _ in range(3)
    ]
    return pick(draw, "{0} + {1}", "{0} * {1}", "{0} - {1} * {2}", "min({0}, {1} + {2})").format(
        *terms
    )


def block(draw, counters, scalars, depth):
    lines, scalars = [], list(scalars)
    for _ in range(draw(st.integers(1, 2))):
        kinds = ["loop"] * 4 * (len(counters) < depth)
        kinds += ["store", "update", "update", "scalar", "affine if", "data if"] * bool(counters)
        kind = pick(draw, *kinds)
        if kind == "loop":
            counter = "ijk"[len(counters)]
            lines.append(loop_header(draw, counter, counters))
            lines += indented(block(draw, [*counters, counter], scalars, depth))
        elif kind == "scalar":
            name = pick(draw, "s", "t")
            operator = pick(draw, "=", "+=") if name in scalars else "="
            lines.append(f"{name} {operator} {value(draw, counters, scalars)}")
            scalars.append(name)
        else:
            operator = "=" if kind == "store" else pick(draw, "+=", "-=")
            line = f"{element(draw, counters)} {operator} {value(draw, counters, scalars)}"
            if kind == "affine if":
                a, b = pick(draw, *counters), pick(draw, *counters, "2", "m - 2")
                lines += f"if {a} {pick(draw, '<', '>=', '==', '!=')} {b}:", *indented([line])
            elif kind == "data if":
                lines += (
                    f"if {element(draw, counters)} > {element(draw, counters)}:",
                    *indented([line]),
                )
            else:
                lines.append(line)
    return lines


@st.composite
def any_nest(draw):
    """Triangular bounds, shifted subscripts, conditions and scalars, in any arrangement."""
    return ["s = x[0]", *block(draw, [], ["s"], draw(st.integers(1, 3))), "return s"]


@st.composite
def contraction(draw):
    """Three loops in any order around one update, perhaps of an array that it also reads."""
    order = draw(st.permutations("ijk"))
    left = pick(draw, "A[i, k]", "A[k, i]", "C[i, k]", "(A[i, k + 1] - x[i])")
    right = pick(draw, "B[k, j]", "B[j, k]", "C[k, j]", "C[j, k]", "(B[k, j] * y[k])")
    update = pick(draw, "{0} += {1} * {2}", "{0} = min({0}, {1} + {2})", "{0} -= {1} * {2} * {2}")
    headers = [loop_header(draw, counter, order[:n]) for n, counter in enumerate(order)]
    if order[2] == "k" and draw(st.booleans()):
        inner = [headers[2], *indented([update.format("s", left, right)])]
        inner = [f"s = {pick(draw, 'C[i, j]', 'x[j]')}", *inner, "C[i, j] = s + s"]
    else:
        condition = pick(draw, "True", "True", "i != j", "j < i + 2", "k <= j")
        target = pick(draw, "C[i, j]", "C[j, i]")
        inner = [f"if {condition}:", *indented([update.format(target, left, right)])]
        inner = [headers[2], *indented(inner)]
    return [headers[0], *indented([headers[1], *indented(inner)])]


def neighbours(draw, arrays):
    shifts = st.integers(0, MARGIN)
    taps = [f"{pick(draw, *arrays)}[i + {draw(shifts)}, j + {draw(shifts)}]" for _ in range(3)]
    return "min({}, {}) - {}".format(*taps)


def sweep(draw, target, sources):
    rows = pick(draw, "n", "1, n", "n - 1")
    columns = pick(draw, "m", "m", "2, m", "i")
    line = f"{target}[i + {draw(st.integers(0, 2))}, j + 1] = {neighbours(draw, sources)}"
    return [f"for i in range({rows}):", f"    for j in range({columns}):", f"        {line}"]


@st.composite
def stencil(draw):
    """A time loop around sweeps, in place or not, and boundary conditions."""
    stages = []
    for _ in range(draw(st.integers(1, 3))):
        target = pick(draw, *"ABC")
        in_place = draw(st.integers(0, 3)) == 0
        stages += sweep(draw, target, [name for name in "ABC" if in_place or name != target])
        if draw(st.integers(0, 2)) == 0:
            rows = pick(draw, ("0", "1"), ("n", "n - 1"), ("2", "2"))
            stages += (
                "for j in range(m):",
                "    {0}[{1}, j] = {0}[{2}, j] + y[j]".format(target, *rows),
            )
    return [f"for t in range({pick(draw, '7', 'm')}):", *indented(stages)]


@st.composite
def pipeline(draw):
    """Sweeps that hand temporaries on to each other."""
    lines = ["T = np.zeros_like(A)", "U = np.zeros_like(A)"]
    lines += sweep(draw, "T", "AB") + sweep(draw, pick(draw, *"UUT"), "TTA")
    return lines + sweep(draw, pick(draw, *"CCA"), "TUU")
