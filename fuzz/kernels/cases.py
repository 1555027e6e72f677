"""The case that belongs to a seed."""

import ast
import warnings
from random import Random

from fuzz.kernels import arrays, library, loops
from fuzz.kernels.grammar import indented
from tilery.cpu import host_cpu, named_cpu, runnable_models
from tilery.options import Options, Tuning
from tilery.reduce.kernel.case import Case


def case_of(seed, target="cpu"):
    random = Random(seed)
    family, writer = random.choice([(loops, loops.Loops)] * 2 + [(arrays, arrays.Arrays)])
    if seed % 5 == 3:
        family, writer = library, library.Library
    with warnings.catch_warnings(action="ignore"):
        body, args = writer(random).kernel()
    body = "\n".join(indented(body))
    used = {node.id for node in ast.walk(ast.parse(f"if 1:\n{body}")) if isinstance(node, ast.Name)}
    given = {k: v for k, v in zip(family.PARAMETERS.split(", "), args, strict=True) if k in used}
    parts = ["import math"] * ("math" in used)
    parts += [text for name, text in loops.HELPERS.items() if name in used]
    parts.append(f"def kernel({', '.join(given)}):\n{body}")
    tuning = Tuning(small_tiles=True, thread_threshold=1) if seed % 2 else Tuning()
    cpu = named_cpu(random.choice(runnable_models())) if random.random() < 0.2 else host_cpu()
    options = Options(cpu, tuning=tuning, target=target)
    return Case("\n\n".join(parts), "kernel", tuple(given.values()), options, threads=3)
