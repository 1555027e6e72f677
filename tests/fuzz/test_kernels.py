"""The fuzzer finds planted faults, and nothing else."""

import pytest

from fuzz.kernels.cases import case_of, is_fault
from tests.support.planted import plant
from tilery.reduce.kernel.case import warm_up
from tilery.reduce.kernel.reduction import reduce_case
from tilery.tools.checking.findings import Finding, Kind
from tilery.tools.checking.trial import SECONDS


@pytest.fixture(autouse=True)
def _warm():
    warm_up()


# Seeds of short kernels, to save time. A change to the generator may call for others.
@pytest.mark.parametrize(
    ("name", "seed"),
    [
        ("simplify", 27),
        ("assume_no_broadcast", 392),
        ("inline_producers", 84),
        ("optimise_loops", 15),
        ("vectorise", 392),
    ],
)
def test_a_planted_fault_is_found_reduced_and_blamed(name, seed, monkeypatch):
    case = case_of(seed)
    assert case.finding()
    plant(monkeypatch, name)
    reduction = reduce_case(case, SECONDS)
    assert reduction.culprit == name
    assert len(reduction.case.code.splitlines()) <= 10
    assert len(reduction.case.script()) < len(case.script())


def test_a_seed_always_gives_the_same_valid_script():
    scripts = [case_of(seed).script() for seed in range(40)]
    assert len(set(scripts)) == len(scripts)
    assert scripts[:5] == [case_of(seed).script() for seed in range(5)]
    for script in scripts:
        compile(script, "case", "exec")


@pytest.mark.parametrize("seed", [7, 10, 14, 19, 24])
def test_failures_sums_joins_and_big_integers_agree(seed):
    assert case_of(seed).finding()


def test_a_limit_is_a_fault_only_where_none_is_allowed():
    limit = Finding(Kind.UNDECIDED, "compiled code has a documented limit")
    assert [is_fault(seed, limit) for seed in (0, 19, 24)] == [False, True, True]
