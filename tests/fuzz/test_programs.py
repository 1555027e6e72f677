"""The fuzzer of whole programs finds each kind of fault, and nothing else."""

import pytest

from fuzz.programs.cases import case_of, judged
from fuzz.programs.judging import judge


def test_a_seed_always_gives_the_same_script():
    scripts = [case_of(seed).script() for seed in range(40)]
    assert len(set(scripts)) == len(scripts)
    assert scripts[:5] == [case_of(seed).script() for seed in range(5)]


def test_some_programs_agree():
    assert [str(finding) for _, finding in judged(range(6)) if finding.is_fault] == []


KEPT = []


@pytest.mark.parametrize(
    ("wrong", "symptom"),
    [
        (lambda rows: [rows[0], 1], ""),
        (lambda rows: [list(rows[0]), 1], "value"),
        (lambda rows: [rows[0], True], "value"),
        (lambda rows: rows.append(0) or [rows[0], 1], "value"),
        (lambda rows: rows[1], "IndexError, not no error"),
        (lambda rows: KEPT.append(rows) or [rows[0], 1], "references"),
    ],
)
def test_identities_types_changes_errors_and_references_are_compared(wrong, symptom):
    scope = {"kernel": lambda rows: [rows[0], 1], "compiled": wrong, "INPUTS": [lambda: [[[0]]]]}
    assert judge(scope).symptom == symptom
