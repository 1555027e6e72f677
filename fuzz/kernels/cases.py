"""The case that belongs to a seed."""

import ast
import warnings
from dataclasses import replace
from random import Random

from fuzz.kernels import arrays, effects, failures, helpers, integers, joins, library, loops, sums
from fuzz.kernels.grammar import indented
from tilery.options import Options, Tuning
from tilery.reduce.kernel.case import Case
from tilery.targets import named_target
from tilery.targets.cpu import host_cpu, named_cpu, runnable_models
from tilery.tools.checking.findings import Kind

_DEFINITIONS = {name: f"import {name}" for name in ("contextlib", "io", "math", "random")}
_DEFINITIONS |= loops.HELPERS | effects.HELPERS
_UNDER_JIT = (effects.Split, failures.Handled, integers.Unbounded)
# Nothing in these may be refused, or meet a limit of compiled code.
_WITHOUT_LIMITS = (*_UNDER_JIT, integers.Wide, sums.Sums)


def is_fault(seed, finding):
    """Whether the finding for a seed breaks a promise."""
    is_unanswered = finding.kind is Kind.REFUSED or "documented limit" in finding.detail
    return finding.is_fault or (is_unanswered and _family(seed, Random(seed))[1] in _WITHOUT_LIMITS)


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
    return Case(code, "kernel", args, options, threads=3, splits=writer in _UNDER_JIT)


def _family(seed, random):
    """Each gets both odd and even seeds, which differ in their tuning."""
    usual = random.choice([(loops, loops.Loops)] * 2 + [(arrays, arrays.Arrays)])
    match seed % 25:
        case 3 | 8 | 13 | 18:
            return library, library.Library
        case 1 | 6 | 11:
            return effects, effects.Split
        case 4 | 9:
            return loops, helpers.Helpers
        case 16:
            return effects, effects.Drawing
        case 21:
            return loops, loops.Reassociated
        case 23:
            return arrays, arrays.Rounded
        case 7 | 12:
            return failures, random.choice([failures.Failing] * 3 + [failures.Handled])
        case 10 | 20:
            return sums, sums.Sums
        case 14 | 22:
            return joins, joins.Joins
        case 19:
            return integers, integers.Wide
        case 24:
            return integers, integers.Unbounded
    return usual
