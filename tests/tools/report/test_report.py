"""What `kernel.explain` says."""

import json

import numpy as np
import pytest

import tilery
from tilery.tools.report.spaces import planes


def notes(function, *args, **options):
    """By label: the notes, with lines counted from the `def`."""
    kernel = function if hasattr(function, "explain") else tilery.njit(function, **options)
    (found,) = json.loads(kernel.explain(*args).to_json())["kernels"]
    by_label = {}
    for note in found["notes"]:
        by_label.setdefault(note["label"], []).append(note | {"line": note["line"] - found["line"]})
    return by_label


def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            for k in range(A.shape[1]):
                C[i, j] += A[i, k] * B[k, j]


def sweep(A):
    for i in range(1, A.shape[0]):
        for j in range(1, A.shape[1]):
            A[i, j] = A[i - 1, j] + A[i, j - 1]


def shift(x, y, offset):
    for i in range(len(x)):
        x[i] = y[i + offset]


def every_other(x):
    for i in range(3, len(x), 2):
        x[i] += x[i - 2]


def scatter(x, where):
    for i in range(len(where)):
        x[where[i]] = i


def total(x):
    s = 0.0
    for value in x:
        s += value
    return s


def search(x):
    for i in range(len(x)):
        if x[i] > 0:
            print(i)


def square():
    return np.ones((9, 9))


def test_each_thing_is_said_once_beside_its_loop():
    found = notes(matmul, square(), square(), square())
    assert [note["line"] for note in found["vectorised"]] == [2]
    assert [note["line"] for note in found["threaded"]] == [1]
    assert "this call stays on one thread" in found["threaded"][0]["text"]
    assert found["tiled for registers"]
    assert "every iteration updates C[i, j]" in found["kept in order"][0]["text"]


def test_explaining_does_not_run_the_kernel():
    A = square()
    text = str(tilery.njit(sweep).explain(A=A))
    assert "| " + " " * 12 + "A[i, j] = A[i - 1, j] + A[i, j - 1]" in text
    assert (A == 1).all()


@pytest.mark.parametrize(
    ("arguments", "failing"),
    [
        (lambda x: (x[:4], x[4:], 1), []),
        (lambda x: (x[:4], x[2:], 1), ["x and y do not overlap"]),
        (lambda x: (x[:4], x[4:], -1), ["subscripts are in range: -1 < offset"]),
    ],
)
def test_guard_is_tried_on_the_arguments(arguments, failing):
    (guard,) = notes(shift, *arguments(np.zeros(12)))["guard"]
    assert [part["text"] for part in guard["assumptions"] if not part["holds"]] == failing
    assert guard["good"] is (not failing)
    assert bool(guard["advice"]) is bool(failing)


def test_recurrence_is_blamed_in_the_sources_own_values():
    (note,) = notes(every_other, np.zeros(9))["kept in order"]
    assert "writes x[i] (line" in note["text"] and "reads x[i - 2] (line" in note["text"]
    assert note["text"].endswith("(i=3) and (i=5) share x[3]")


def test_advice_fits_the_obstacle():
    x = np.zeros(9)
    assert "prange" in notes(scatter, x, np.arange(9))["kept in order"][0]["advice"]
    assert "fastmath=True" in notes(total, x)["kept in order"][0]["advice"]
    assert "kept in order" not in notes(total, x, fastmath=True)
    (note,) = notes(search, x)["left as written"]
    assert "calls back into Python" in note["text"] and "print" in note["advice"]


def test_temporaries_are_named_by_their_text():
    def norm(x, y):
        return np.sqrt(x * x + y)

    texts = [note["text"] for note in notes(norm, np.ones(4), np.ones(4))["fused"]]
    assert texts == [
        "the temporary array x * x + y is computed where it is read, with 1 more inside it"
    ]


def test_split_function_shows_both_kinds_of_loop():
    @tilery.jit(cache=False)
    def mixed(x):
        seen = {}
        for i in range(len(x)):
            x[i] *= 2
        for i in range(2):
            seen[i] = pytest.approx(x[i])
        return seen

    x = np.ones(9)
    assert notes(mixed, x)["not yet reached"][0]["line"] == 2
    with pytest.warns(tilery.FallbackWarning):
        mixed(x)
    found = notes(mixed, x)
    assert [note["line"] for note in found["vectorised"]] == [2]
    assert [note["line"] for note in found["interpreted"]] == [0, 4]
    assert (x == 2).all()


def test_details():
    report = tilery.njit(sweep).explain(square())
    assert "read A[i - 1, j]" in report.detail("scop")
    assert "carried by j, distance (i: 0, j: 1)" in report.detail("dependences")
    assert "parallel(" in report.detail("schedule") and "(i=" in report.detail("schedule")
    assert "else IndexError" in report.detail("ir:frontend")
    assert report.detail("ir:simplify#2") != report.detail("loops")
    assert "fadd" in report.detail("llvm")
    assert "add" in report.detail("assembly")
    with pytest.raises(ValueError, match="did you mean 'simplify'"):
        report.detail("ir:simplfy")
    with pytest.raises(ValueError, match="there is no detail 'mlir'"):
        report.detail("mlir")


def test_bad_arguments_fail_as_a_call_would():
    with pytest.raises(tilery.CompileError, match="argument 'A' is of type object"):
        tilery.njit(sweep).explain(object())
    with pytest.raises(TypeError, match="missing 1 required"):
        tilery.njit(sweep).explain()


def test_drawn_order_is_a_tiled_one_that_follows_the_arrows():
    (section,) = tilery.njit(sweep).explain(square()).sections
    (plane,) = planes(section.compilations[0])
    assert {(b[0] - a[0], b[1] - a[1]) for a, b in plane.arrows} == {(0, 1), (1, 0)}
    assert sorted(plane.order) == plane.points != list(plane.order)
    assert all(plane.order[a] < plane.order[b] for a, b in plane.arrows)
    assert len(set(plane.tiles.values())) > 1
