"""The judge of recorded cases. CPython's `test` package may be missing, so these are our own."""

import pickle

import pytest

from fuzz.cpython.recording import Case
from fuzz.cpython.replay import Verdict, judge


@pytest.mark.parametrize(
    ("statement", "operands", "verdict"),
    [
        ("result = {0}.pop({1})", ([1, 2], 0), Verdict.AGREES),
        ("result = {0}.pop({1})", ([1, 2], 5), Verdict.AGREES),
        ("result = {0}.pop({1})", ([1, 2], 1 << 70), Verdict.AGREES),
        ("result = reversed({0})", ([1, 2],), Verdict.AGREES),
        ("result = {0}[:{1}]", ([1, 2], 1 << 70), Verdict.LIMIT),
        ("result = eval({0})", ("1",), Verdict.REFUSED),
        ("result = hash({0})", (float("nan"),), Verdict.DIFFERS),  # CPython hashes its address.
    ],
)
def test_verdicts(statement, operands, verdict):
    assert judge(Case(statement, pickle.dumps(operands)))[0] is verdict
