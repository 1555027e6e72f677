"""The search for loops that may be interchanged."""

from benchmarks.case import rand
from tests.schedule.probes import remarks
from tilery.ir.printer import show
from tilery.polyhedral import hyperplanes
from tilery.polyhedral.dependences import Dependences
from tilery.polyhedral.scop import Scop


def band(function, max_skew=0):
    (scop,) = (
        x.detail for x in remarks(function, rand(4, 4), rand(4, 4)) if type(x.detail) is Scop
    )
    found = hyperplanes.permutable_band(Dependences(scop), scop.statements[0], max_skew)
    return [([show(x.values[stmt]) for stmt in scop.statements], x.parallel) for x in found]


def shifted(A, B):
    for i in range(1, len(A)):
        for j in range(A.shape[1]):
            A[i, j] += A[i - 1, j]
        for k in range(A.shape[1] - 1):
            B[i, k] = A[i, k + 1] + B[i - 1, k]


def slanted(A, B):
    for i in range(1, len(A)):
        for j in range(1, A.shape[1] - 1):
            A[i, j] = A[i - 1, j + 1] + A[i, j - 1]


def test_a_statement_is_shifted_to_make_a_loop_parallel():
    assert band(shifted) == [(["i", "i"], False), (["j", "k + 1"], True)]


def test_a_loop_is_skewed_only_on_request():
    assert band(slanted) == [(["i"], False)]
    assert band(slanted, max_skew=1) == [(["i"], False), (["j + i"], False)]


def test_the_search_gives_up_after_its_trials(monkeypatch):
    monkeypatch.setattr(hyperplanes, "MAX_TRIALS", 2)
    assert band(shifted) == []
