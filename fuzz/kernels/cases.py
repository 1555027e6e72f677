"""The case that belongs to a seed."""

import ast
import warnings
from dataclasses import replace
from random import Random

from fuzz.kernels import arrays, effects, helpers, library, loops
from fuzz.kernels.grammar import indented
from tilery.options import Options, Tuning
from tilery.reduce.kernel.case import Case
from tilery.targets import named_target
from tilery.targets.cpu import host_cpu, named_cpu, runnable_models

_DEFINITIONS = {name: f"import {name}" for name in ("contextlib", "io", "math", "random")}
_DEFINITIONS |= loops.HELPERS | effects.HELPERS


def case_of(seed, target="cpu"):
    random = Random(seed)
    family, writer = _family(seed, random)
    with warnings.catch_warnings(action="ignore"):
        grammar = writer(random)
        body, args = grammar.kernel()
    body = "\n".join(indented(body))
    tree = ast.parse(f"def kernel():\n{body}")
    used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}
    given = {k: v for k, v in zip(family.PARAMETERS.split(", "), args, strict=True) if k in used}
    parts = [text for name, text in _DEFINITIONS.items() if name in used | grammar.needs]
    parts += grammar.definitions
    parts.append(f"def kernel({', '.join(given)}):\n{body}")
    tuning = Tuning(small_tiles=True, thread_threshold=1) if seed % 2 else Tuning()
    tuning = replace(tuning, inline_helpers=writer is not helpers.Helpers)
    cpu = named_cpu(random.choice(runnable_models())) if random.random() < 0.2 else host_cpu()
    fastmath = writer is loops.Reassociated
    options = Options(cpu, fastmath=fastmath, tuning=tuning, target=named_target(target))
    code, args = "\n\n".join(parts), tuple(given.values())
    return Case(code, "kernel", args, options, threads=3, splits=writer is effects.Split)


def _family(seed, random):
    """Each gets both odd and even seeds, which differ in their tuning."""
    usual = random.choice([(loops, loops.Loops)] * 2 + [(arrays, arrays.Arrays)])
    match seed % 25:
        case 3 | 8 | 13 | 18 | 23:
            return library, library.Library
        case 1 | 6 | 11:
            return effects, effects.Split
        case 4 | 9 | 14:
            return loops, helpers.Helpers
        case 16:
            return effects, effects.Drawing
        case 21:
            return loops, loops.Reassociated
    return usual
