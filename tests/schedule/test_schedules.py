"""`schedule=`: verbs, and files."""

import json
import random
from dataclasses import replace

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_equal, copy_arguments, options_of, thread_count
from tilery.api.kernel import Kernel
from tilery.syntax.schedules import read_schedule


def matmul(A, B, C):
    for i in range(A.shape[0]):
        for j in range(B.shape[1]):
            s = 0.0
            for k in range(A.shape[1]):
                s += A[i, k] * B[k, j]
            C[i, j] = s


def sweep(A):
    for i in range(1, A.shape[0]):
        for j in range(A.shape[1] - 1):
            A[i, j] = 0.5 * A[i - 1, j + 1] + A[i, j]


def triangle(A, x):
    for i in range(2, len(x), 2):
        t = x[i] * 2
        for j in range(i, len(x)):
            if j > i + 1:
                A[i, j] += t * A[i - 2, j]
        x[i] = t


def jacobi(A, B, steps):
    for _t in range(steps):
        for i in range(1, len(A) - 1):
            B[i] = A[i - 1] + A[i + 1]
        for i in range(1, len(A) - 1):
            A[i] = B[i - 1] - B[i + 1]


def arguments(function):
    draw = np.random.default_rng(0).random
    return {
        matmul: (draw((11, 7)), draw((7, 13)), draw((11, 13))),
        sweep: (draw((11, 13)),),
        triangle: (draw((13, 13)), draw(13)),
        jacobi: (draw(23), draw(23), 5),
    }[function]


def scheduled(function, schedule):
    return Kernel(
        function, replace(options_of(thread_threshold=0), schedule=read_schedule(schedule))
    )


def check(kernel, args=None):
    args = args or arguments(kernel.py_func)
    expected, actual = copy_arguments(args), copy_arguments(args)
    kernel.py_func(*expected)
    with thread_count(3):
        kernel(*actual)
    assert_equal(actual, expected)


def listing(kernel):
    return kernel.explain(*arguments(kernel.py_func)).detail("schedule")


def refusal(function, schedule):
    with pytest.raises(tilery.CompileError) as caught:
        tilery.njit(function, schedule=schedule, cache=False)(*arguments(function))
    return str(caught.value)


@pytest.mark.parametrize(
    ("function", "chain", "signs"),
    [
        (
            matmul,
            "tile(i, j, k, 4).reorder(k, j).parallel(i_tile).vectorize(j)",
            ["parallel(", "vector(", "for k_tile in"],
        ),
        (
            matmul,
            "parallel(i).vectorize(j).unroll(k, 3)",
            ["parallel(", "vector(", "group * 3 + 2"],
        ),
        (sweep, "skew(j, i).reorder(j, i)", ["for j_1 in", "(i=i_1, j="]),
        (sweep, "skew(j, i).tile(i, j, 3, 5).skew(i_tile, j_tile).parallel(j_tile)", ["parallel("]),
        (triangle, "reorder(j, i)", ["j=j_1"]),
        (jacobi, "parallel(i).vectorize(i)", ["parallel(", "vector("]),
    ],
)
def test_legal_chain_takes_effect_and_keeps_the_bits(function, chain, signs):
    kernel = scheduled(function, chain)
    check(kernel)
    text = listing(kernel)
    assert all(sign in text for sign in signs), text


def test_overlapping_arguments_still_meet_the_guard():
    A = np.random.default_rng(0).random((9, 9))
    check(scheduled(matmul, "reorder(k, j, i)"), (A, A, A))


@pytest.mark.parametrize("seed", range(12))
def test_random_chain_is_refused_or_keeps_the_bits(seed):
    choose = random.Random(seed)
    function = choose.choice([sweep, triangle, matmul])
    verbs = [
        "tile({}, 3)",
        "tile({}, {}, 2, 5)",
        "reorder({}, {})",
        "skew({}, {})",
        "skew({}, {}, -2)",
    ]
    chain = [*choose.sample(verbs, 2), choose.choice(["parallel({})", "unroll({}, 2)"])]
    chain = ".".join(verb.format(*choose.sample("ij", 2)) for verb in chain)
    try:
        check(scheduled(function, chain))
    except tilery.CompileError as error:
        assert "is illegal" in str(error)


def test_four_levels_of_tiles_are_accepted():
    check(scheduled(matmul, ".".join(f"tile(i, j, k, {size})" for size in (30, 14, 5, 3))))


def test_illegal_order_is_refused_with_two_iterations_and_their_element():
    line = sweep.__code__.co_firstlineno + 3
    assert (
        f"iteration (i=1, j=1) of line {line} writes A[1, 1], "
        f"and then iteration (i=2, j=0) of line {line} reads A[1, 1]"
    ) in refusal(sweep, "reorder(j, i)")


@pytest.mark.parametrize(
    ("function", "chain", "message"),
    [
        (sweep, "parallel(i)", "runs them at once, in the loop over i"),
        (sweep, "tile(i, j, 4)", "is illegal"),
        (matmul, "vectorize(k)", "(i=0, j=0, k=1)"),
        (matmul, "vectorize(i).parallel(j)", "parallel(j) cannot stand within vectorize(i)"),
        (sweep, "tile(i, k, 4)", "scheduled are: (i, j)"),
        (sweep, "skew(j, i, 999)", "too large numbers"),
        (matmul, ".".join(f"tile(i, j, k, {n})" for n in range(167, 9, -14)), "too many divisions"),
    ],
)
def test_refusals(function, chain, message):
    assert message in refusal(function, chain)


@pytest.mark.parametrize(
    "chain",
    ["tile(i)", "tile(i, 0)", "tile(i, i, 2)", "tile(4, i)", "fuse(i)", "unroll(i, 99)", "tile(i"],
)
def test_malformed_chain_is_refused_at_once(chain):
    with pytest.raises(ValueError, match=r"write \w+ as|no verb|not a chain"):
        tilery.njit(schedule=chain)


def saved(function, folder, *schedules, **changes):
    (scop,) = tilery.njit(function).scops(*arguments(function))
    path = folder / "nest.jscop"
    scop.save(path)
    document = json.loads(path.read_text()) | changes
    for statement, schedule in zip(document["statements"], schedules, strict=False):
        statement["schedule"] = schedule
    path.write_text(json.dumps(document, indent=1), "utf-8-sig", newline="\r\n")
    return path


@pytest.mark.parametrize("function", [matmul, triangle])
def test_unedited_file_loads(function, tmp_path):
    check(scheduled(function, saved(function, tmp_path)))


def test_edited_file_tiles_time(tmp_path):
    texts = [
        f"{{ S{n}[t, i] -> [floor(t/2), floor((2t + i + {n})/8), t, {n}, i] }}" for n in range(2)
    ]
    kernel = scheduled(jacobi, saved(jacobi, tmp_path, *texts))
    check(kernel)
    assert "8 * c_1" in listing(kernel)
    (scop,) = kernel.scops(*arguments(jacobi))
    assert "8o1" in json.loads(scop.to_jscop())["statements"][1]["schedule"]


@pytest.mark.parametrize(
    ("schedule", "message"),
    [
        ("{ S0[i, j] -> [j, i] }", "writes A[1, 1]"),
        ("{ S0[i, j] -> [0] }", "is illegal"),
        ("{ S0[i, j] -> [i, j] : i < 5 }", "leaves out some iterations"),
        ("{ S0[i, j] -> [i, t] }", "several times"),
        ("{ S0[i] -> [i] }", "must have 2 counters"),
        ("[m] -> { S0[i, j] -> [i + m, j] }", "m is none of the parameters"),
        ("{ S0[i, j] -> [i * j] }", "isl cannot read it"),
        ("{ S0[i, j] -> [i, 99999999999999999999999j] }", "too large numbers"),
    ],
)
def test_wrong_schedule_in_a_file(schedule, message, tmp_path):
    assert message in refusal(sweep, saved(sweep, tmp_path, schedule))


def test_file_of_another_kernel(tmp_path):
    assert "saved for another kernel, 'matmul'" in refusal(sweep, saved(matmul, tmp_path))
    path = saved(sweep, tmp_path)
    path.write_text(path.read_text("utf-8-sig").replace("MemRef_A", "MemRef_B"))
    assert "or another version of it" in refusal(sweep, path)


def test_unreadable_files(tmp_path):
    path = saved(sweep, tmp_path, tilery={"version": 2})
    cases = {
        path.read_bytes(): "format version 2, not 1",
        b"{": "line 1 column 2",
        b"[]": '"statements" is missing',
        b"[" * 500_000: "recursion",
        b" " * (2**20 + 1): "larger than 1 MiB",
    }
    for data, message in cases.items():
        path.write_bytes(data)
        with pytest.raises(ValueError, match=message):
            tilery.njit(schedule=path)


def test_a_files_content_is_part_of_the_cache_key(tmp_path):
    check(tilery.njit(sweep, schedule=saved(sweep, tmp_path)))
    with pytest.raises(tilery.CompileError, match="is illegal"):
        check(tilery.njit(sweep, schedule=saved(sweep, tmp_path, "{ S0[i, j] -> [j, i] }")))
