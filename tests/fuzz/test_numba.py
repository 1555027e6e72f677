"""The fuzzer of Numba's dialect finds a planted fault, and nothing else."""

import pytest

from fuzz.numba.cases import case_of
from tilery.numba.rules import RULES


@pytest.mark.parametrize("seed", [1, 3, 5])
def test_a_random_function_agrees_with_numba(seed):
    assert case_of(seed).difference() is None


def test_pythons_operators_are_found_out(monkeypatch):
    monkeypatch.setattr(RULES, "rules_for", lambda function: ())
    assert any(case_of(seed).difference() for seed in (1, 3, 5))
