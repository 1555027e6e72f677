"""The program that belongs to a seed."""

import gc
import re
import warnings
from functools import partial
from itertools import count
from random import Random

from fuzz.programs.judging import Endless, judge, limited
from fuzz.programs.templates import DEFINITIONS
from fuzz.programs.writer import Writer
from tilery.options import Options, Tuning
from tilery.reduce.kernel.case import Case, run_script
from tilery.targets.cpu import host_cpu
from tilery.tools.checking.child import limit_time
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.trial import in_child

_BATCH = 50  # So many programs share a process.
_COMPILE_SECONDS = 30
_MAX_CHARACTERS = 650
_FIRST_PASSES = 3  # To save time, most programs get only so many.
_FILES = (f"<program {number}>" for number in count())
# These show that a program is ill-typed, which is not what it is written for.
_MISTAKES = (Endless, AttributeError, NameError, RecursionError, TypeError)


class Program(Case):
    """Its code defines `kernel`, and makes the arguments too."""

    def script(self):
        imports, compiled = self._decoration()
        imports += [
            "import numpy as np",
            "import tilery",
            "from fuzz.programs.judging import judge",
        ]
        end = f'compiled = {compiled}\n\nif __name__ == "__main__":\n    print(judge(globals()))\n'
        return "\n".join([*imports, self.code, end])

    def finding_of(self, script, seconds, *, must_return=False):
        work = partial(_judge_script, script)
        return in_child(work, seconds + _COMPILE_SECONDS, Kind.HANG, Kind.CRASH)


def case_of(seed):
    random = Random(seed)
    splits, may_fail = seed % 4 == 3, random.random() < 0.25
    while True:
        own = "\n".join(Writer(random, overflows=splits).program())
        if len(own) <= _MAX_CHARACTERS and _is_usable(code := _with_definitions(own), may_fail):
            break
    limit = None if seed % 3 == 0 else _FIRST_PASSES
    tuning = Tuning(verify=True, inline_helpers=seed % 5 != 0, pass_limit=limit)
    return Program(code, "kernel", (), Options(host_cpu(), tuning=tuning), splits=splits)


def judged(seeds):
    """Yield the case and the finding of each seed. If a batch dies, each of it runs on its own."""
    for start in range(0, len(seeds), _BATCH):
        cases = list(map(case_of, seeds[start : start + _BATCH]))
        found = in_child(partial(_judge_batch, cases), _COMPILE_SECONDS, Kind.HANG, Kind.CRASH)
        if isinstance(found, Finding):
            death, found = found, [case.finding() for case in cases]
            if not any(finding.is_fault for finding in found):
                found[0] = Finding(death.kind, f"only with the seeds after it: {death.detail}")
        yield from zip(cases, found, strict=True)


def _judge_batch(cases):
    findings = []
    for case in cases:
        limit_time(_COMPILE_SECONDS)
        findings.append(_judge_script(case.script()))
        gc.freeze()  # The collections of later programs need not visit its objects.
    return findings


def _judge_script(script):
    return judge(run_script(script, next(_FILES)))


def _with_definitions(code):
    for name, text in reversed(DEFINITIONS.items()):
        if re.search(rf"\b{name}\b", code):
            code = f"{text}\n{code}"
    return code


def _is_usable(code, may_fail):
    """Return whether Python soon ends on each input, and raises only where that is wanted."""
    with warnings.catch_warnings(action="ignore"):
        scope = run_script(f"import numpy as np\n{code}")
        for make in scope["INPUTS"]:
            try:
                limited(scope["kernel"])(*make())
            except _MISTAKES:
                return False
            except Exception:
                if not may_fail and make is scope["first"]:
                    return False
    return True
