"""Random Python functions that pass temporaries between loops and rebind arrays in time loops."""

import linecache
import random

import numpy as np

HEADER = "def f(steps, a, b, r):"


def define(source):
    """The function, with its source where the frontend looks for it."""
    name = f"<random program {abs(hash(source))}>"
    linecache.cache[name] = len(source), None, source.splitlines(keepends=True), name
    names = {"np": np, "__name__": __name__}
    exec(compile(source, name, "exec"), names)
    return names["f"]


def random_arguments(rng):
    """Two matrices and a row of small whole numbers, so that sums are exact in any order."""
    n, m = rng.choice([(4, 4), (4, 4), (5, 3), (3, 9), (1, 4), (4, 1), (0, 3), (2, 2)])
    pool = np.random.default_rng(rng.randrange(1000)).integers(-3, 4, (3 * n + 3, m)).astype(float)
    a, apart = pool[:n], pool[n : 2 * n]
    b = rng.choice([apart] * 6 + [a, pool[1 : n + 1], apart[:1], pool[n:]])
    return rng.randrange(5), a, b, rng.choice([pool[-1]] * 5 + [pool[0]])


def indented(lines):
    return [f"    {line}" for line in lines]


class Program:
    """Subclasses say how one statement is spelt."""

    prologue = ()

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.count = 0

    def source(self):
        matrices, columns = ["a", "b"], []
        body = [*self.prologue, *self.statements(matrices, columns, self.rng.randint(1, 4))]
        if self.rng.random() < 0.5:
            body += self.time_loop(matrices, columns)
            body += self.statements(matrices, columns, self.rng.randint(0, 1))
        results = {matrices[-1], self.rng.choice(matrices[-1:] * 3 + matrices + columns)}
        return (
            "\n".join([HEADER, *indented([*body, f"return {', '.join(sorted(results))}"])]) + "\n"
        )

    def fresh(self):
        self.count += 1
        return f"t{self.count}"

    def statements(self, matrices, columns, count):
        return [line for _ in range(count) for line in self.statement(matrices, columns)]

    def time_loop(self, matrices, columns):
        rng = self.rng
        carried = [self.fresh() for _ in range(rng.randint(1, 3))]
        before = [f"{name} = {rng.choice(matrices)}" for name in carried]
        visible = [*matrices[:2], *carried, *carried]
        body = self.statements(visible, list(columns), rng.randint(1, 3))
        rebinding = rng.choice([[*carried[1:], visible[-1]], [*carried[1:], carried[0]]])
        body.append(f"{', '.join(carried)} = {', '.join(rebinding)}")
        if rng.random() < 0.3:
            body.insert(rng.choice([0, len(body)]), "if t == 2: break")
        matrices += carried
        if rng.random() < 0.2:
            return [*before, "t = 0", "while t < steps:", *indented(["t += 1", *body])]
        if rng.random() < 0.2:
            body = ["t += 1", *body, "if t >= steps: break"]
            return [*before, "t = 0", "while True:", *indented(body)]
        return [*before, "for t in range(steps):", *indented(body)]

    def pick(self, names):
        return self.rng.choice(names[-2:] if self.rng.random() < 0.6 else names)

    def expression(self, leaf, depth=2):
        if depth == 0 or self.rng.random() < 0.25:
            return leaf()
        form = self.rng.choice(["({} + {})", "({} - {})", "({} - {})", "({} + {} * 2)", "({} / 2)"])
        return form.format(*(self.expression(leaf, depth - 1) for _ in range(2)))


class LoopProgram(Program):
    # This proves most subscripts, and only loops that cannot fail are moved.
    prologue = ("n, m = a.shape", "assert len(b) >= n and b.shape[1] >= m and len(r) >= m")

    def statement(self, matrices, columns):
        rng = self.rng

        def leaf():
            at = rng.choice(["i, j"] * 18 + ["i - 1, j", "i, j - 1", "i, 0", "0, j"] * 2 + ["j, i"])
            leaves = [f"{self.pick(matrices)}[{at}]"] * 6 + ["r[j]", "i"]
            return rng.choice(leaves + [f"{name}[i]" for name in columns[-1:]] * 4)

        value = self.expression(leaf)
        rows, cells = "for i in range(n):", "    for j in range(m):"
        match rng.choice(["new", "new", "new", "update", "sum"]):
            case "new":
                matrices.append(name := self.fresh())
                return [
                    f"{name} = np.empty((n, m))",
                    rows,
                    cells,
                    f"        {name}[i, j] = {value}",
                ]
            case "update":
                rows = rng.choice([rows, rows, "for i in range(1, n):"])
                return [rows, cells, f"        {self.pick(matrices)}[i, j] = {value}"]
        columns.append(name := self.fresh())
        total = ["    s = 0.0", cells, f"        s += {value}", f"    {name}[i] = s"]
        return [f"{name} = np.empty(n)", rows, *total]


class ArrayProgram(Program):
    def statement(self, matrices, columns):
        rng = self.rng

        def leaf():
            matrix = self.pick(matrices)
            leaves = [matrix] * 10 + [f"{matrix}[::-1]", f"{matrix}.T", f"{matrix}[:, :1]", "r"]
            leaves += [f"{matrix}.sum(axis=0)", f"{matrix}.max(axis=1, keepdims=True)"]
            return rng.choice(leaves + [f"{name}[:, None]" for name in columns[-1:]] * 4)

        def shifted():
            return f"{self.pick(matrices)}[{rng.choice(['1:', ':-1'])}]"

        value = f"{self.pick(matrices)} - {self.expression(leaf)}"
        match rng.choice(["new", "new", "new", "update", "assign", "stencil", "sum"]):
            case "new":
                matrices.append(name := self.fresh())
                return [f"{name} = {value}"]
            case "update":
                return [f"{self.pick(matrices)} += {value}"]
            case "assign":
                return [f"{self.pick(matrices)}[...] = {value}"]
            case "stencil":
                return [f"{shifted()} = {self.expression(shifted)}"]
        columns.append(name := self.fresh())
        return [f"{name} = ({value}).sum(axis=1)"]
