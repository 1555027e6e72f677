"""Random functions in which values of many types meet in branches and loops."""

from random import Random

NAMES = ("p", "q", "r")
_LEAVES = (
    *("0", "1", "-1", "3", "0.0", "0.1", "2.5", "True", "n", "1 << 20"),
    *("f32[k]", "f64[k]", "i64[k]", "u8[k]", "np.inf"),
)
PARAMETERS = "n, f32, f64, i64, u8, out"


def _expression(random, depth=2):
    def operand():
        return _expression(random, depth - 1)

    if not depth or random.random() < 0.3:
        return random.choice(NAMES if random.random() < 0.55 else _LEAVES).join("()")
    return random.choice(
        [
            lambda: f"({operand()} {random.choice('+-+*')} {operand()})",
            lambda: f"({operand()} {random.choice(['//', '%'])} 3)",
            lambda: f"({operand()} / 4)",
            lambda: f"{random.choice(['min', 'max'])}({operand()}, {operand()})",
            lambda: f"({operand()} if {_condition(random)} else {operand()})",
            lambda: f"({operand()} {random.choice(['and', 'or'])} {operand()})",
            lambda: f"{random.choice(['abs', 'float', 'helper'])}({operand()})",
        ]
    )()


def _condition(random):
    comparison = (
        f"{_expression(random, 0)} {random.choice(['<', '>=', '=='])} {_expression(random, 0)}"
    )
    return random.choice([comparison, comparison, "k % 2", f"k != 1 and {comparison}"])


def _block(random, depth, in_loop, own_statements):
    lines = [
        line
        for _ in range(random.randint(1, 3))
        for line in _statement(random, depth, in_loop, own_statements)
    ]
    return [f"    {line}" for line in lines]


def _on_scalars(random):
    name, other = random.sample(NAMES, 2)
    return [
        lambda: [f"{name} = {_expression(random)}"],
        lambda: [f"{name} += {_expression(random, 1)}"],
        lambda: [f"{name}, {other} = {other}, {_expression(random, 1)}"],
        lambda: [f"out[k] = {name}"],
    ]


def _on_containers(random):
    name, other = random.sample("uvw", 2)
    sources = [other, "np.full(k + 1, 2.0)", "f64[k:]", "out[::-1]", f"{other}[k // 2 :]", "i64"]
    return [
        lambda: [f"{name} = {random.choice(sources)}"],
        lambda: [f"{name} = {random.choice([*sources, 'None', '(k, p)', '[k, 1]'])}"],
        lambda: [f"{name}, {other} = {other}, {name} if k else {other}"],
        lambda: [f"if isinstance({name}, np.ndarray): {name}[-1] += k + 1"],
        lambda: [f"if {name} is not None: p = len({name}); out[k] += {name}[0]"],
    ]


def _statement(random, depth, in_loop, own_statements):
    def block(in_loop):
        return _block(random, depth - 1, in_loop, own_statements)

    def otherwise():
        return ["else:", *block(in_loop)] if random.random() < 0.4 else []

    def loop(*head):
        return [*head, *block(True), *otherwise()]

    jump = random.choice(["break", "continue"]) if in_loop else f"return {random.choice(NAMES)}, k"
    simple = [*own_statements(random), lambda: [f"if {_condition(random)}: {jump}"]]
    compound = [
        lambda: [f"if {_condition(random)}:", *block(in_loop), *otherwise()],
        lambda: loop(f"for k in {random.choice(['range(n)', 'range(n - 1, 0, -2)', '(2, 0)'])}:"),
        lambda: loop(f"w{depth} = 0", f"while (w{depth} := w{depth} + 1) < n:"),
    ]
    return random.choice(simple + compound * 2 if depth else simple)()


def program(seed):
    """Odd seeds give containers. The variables `r` and `w` may start unbound."""
    random, containers = Random(seed), seed % 2
    starts = [f"{name} = {random.choice(_LEAVES)}" for name in NAMES]
    starts += ["u, v = f64, np.ones(2)", "w = None"] * containers
    lines = [
        f"def f({PARAMETERS}):",
        "    def helper(x):",
        "        if x > 2: return x",
        "        return 1",
        "    k = 0",
        *(f"    {line}" for line in starts[: random.choice([-1, None, None, None])]),
        *_block(random, 3, False, _on_containers if containers else _on_scalars),
        "    if n < 0: r = w = 0",
        f"    return p, q, r, k{', u, v, w' * containers}",
    ]
    return "\n".join(lines) + "\n"
