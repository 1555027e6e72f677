"""A case's script makes the same kernel again."""

from dataclasses import replace

import pytest

from tilery.options import Options, Tuning
from tilery.reduce.kernel.case import Case
from tilery.targets.cpu import host_cpu
from tilery.types import signatures_of


@pytest.mark.parametrize("splits", [False, True])
@pytest.mark.parametrize("tuning", [Tuning(), Tuning(small_tiles=True)])
def test_the_script_keeps_the_options(splits, tuning):
    options = Options(host_cpu(), fastmath=True, tuning=tuning, signatures=signatures_of("f8(f8)"))
    options = replace(options, undo=splits)  # as a decorated function has them
    case = Case("def f(x):\n    return x", "f", (1.0,), options, splits=splits)
    scope = {"__name__": "case"}
    exec(case.script(), scope)
    assert scope["compiled"].options == options
