"""Schedules go both ways between Tilery and Polly."""

import json
import subprocess

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_equal
from tests.support.programs import tool

SOURCE = """
void sweep(long n, long m, double A[n][m]) {
  for (long i = 1; i < n; i++)
    for (long j = 0; j < m - 1; j++)
      A[i][j] = A[i - 1][j + 1] + A[i][j];
}
"""
CANONICAL = (
    "mem2reg,simplifycfg,instcombine<no-verify-fixpoint>,loop(loop-rotate,indvars),simplifycfg"
)


def sweep(A):
    for i in range(1, A.shape[0]):
        for j in range(A.shape[1] - 1):
            A[i, j] = A[i - 1, j + 1] + A[i, j]


def polly(folder, passes):
    command = [tool("opt-19"), "-polly-process-unprofitable", "-disable-output", "nest.ll"]
    command.append(f"-passes=function({CANONICAL},scop({passes}))")
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=60)


def export(source, folder):
    flags = ["-O1", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o", "nest.ll"]
    command = [tool("clang-19"), *flags, "-x", "c", "-"]
    subprocess.run(command, input=source, cwd=folder, text=True, check=True, timeout=60)
    polly(folder, "polly-export-jscop")
    (path,) = folder.glob("*.jscop")
    return path


@pytest.fixture
def exported(tmp_path):
    return export(SOURCE, tmp_path)


def give(path, *schedules):
    document = json.loads(path.read_text())
    for statement, schedule in zip(document["statements"], schedules, strict=True):
        statement["schedule"] = schedule
    path.write_text(json.dumps(document))


def test_tilery_reads_what_polly_exports(exported):
    A = np.random.default_rng(0).random((9, 11))
    expected, actual = A.copy(), A.copy()
    kernel = tilery.njit(sweep, schedule=exported, cache=False)
    sweep(expected), kernel(actual)
    assert_equal(actual, expected)
    assert "scheduled: follows" in str(kernel.explain(A))


def test_polly_accepts_what_tilery_wrote(exported):
    kernel = tilery.njit(sweep, schedule="skew(j, i).tile(i, j, 32)")
    (scop,) = kernel.scops(np.ones((9, 11)))
    give(exported, json.loads(scop.to_jscop())["statements"][0]["schedule"])
    done = polly(exported.parent, "polly-import-jscop,print<polly-ast>")
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("for (") == 4 and "32 * c" in done.stdout


def test_both_refuse_the_same_illegal_order(exported):
    give(exported, "[p_0, p_1] -> { Stmt[i0, i1] -> [i1, i0] }")
    assert "changes the dependences" in polly(exported.parent, "polly-import-jscop").stderr
    with pytest.raises(tilery.CompileError, match="is illegal"):
        tilery.njit(sweep, schedule=exported)(np.ones((9, 11)))


SIBLINGS = """
void siblings(double A[restrict 9][11], double B[restrict 9][11]) {
  for (long i = 1; i < 9; i++)
    for (long j = 0; j < 10; j++)
      A[i][j] = A[i - 1][j + 1] + A[i][j];
  for (long i = 0; i < 9; i++)
    for (long j = 0; j < 11; j++)
      B[i][j] = 2 * A[i][j];
}
"""
PAIR = """
void pair(double *restrict A, double *restrict B) {
  for (long t = 0; t < 3; t++) {
    for (long i = 1; i < 90; i++) {
      A[i] = A[i - 1] + 1;
      B[i] = B[i] * 2;
    }
    for (long i = 0; i < 90; i++)
      B[i] += A[i];
  }
}
"""


def siblings(A, B):
    for i in range(1, A.shape[0]):
        for j in range(A.shape[1] - 1):
            A[i, j] = A[i - 1, j + 1] + A[i, j]
    for i in range(A.shape[0]):
        for j in range(A.shape[1]):
            B[i, j] = 2 * A[i, j]


def pair(A, B):
    for _t in range(3):
        for i in range(1, len(A)):
            A[i] = A[i - 1] + 1
            B[i] = B[i] * 2
        for i in range(len(A)):
            B[i] += A[i]


def assert_follows(function, path, shape):
    expected = tuple(np.random.default_rng(0).random((2, *shape)))
    actual = tuple(x.copy() for x in expected)
    kernel = tilery.njit(function, schedule=path, cache=False)
    function(*expected), kernel(*actual)
    assert_equal(actual, expected)
    assert "scheduled: follows" in str(kernel.explain(*actual))


def test_a_file_may_span_neighbouring_nests_and_interleave_them(tmp_path):
    path = export(SIBLINGS, tmp_path)
    assert_follows(siblings, path, (9, 11))
    give(path, "{ S[i, j] -> [i + 1, 0, j] }", "{ S[i, j] -> [i, 1, -j] }")
    assert_follows(siblings, path, (9, 11))
    give(path, "{ S[i, j] -> [i + 1, 1, j] }", "{ S[i, j] -> [i, 0, j] }")
    with pytest.raises(tilery.CompileError, match=r"(?s)is illegal.*writes A.*reads A"):
        tilery.njit(siblings, schedule=path)(np.ones((9, 11)), np.ones((9, 11)))


def test_a_file_may_divide_a_loop_into_more_statements(tmp_path):
    path = export(PAIR, tmp_path)
    assert len(json.loads(path.read_text())["statements"]) == 3
    assert_follows(pair, path, (90,))


def test_a_file_may_have_a_loop_whose_temporary_was_removed(tmp_path):
    source = """void f(double *A, double *B, double *t) {
        for (long i = 0; i < 20; i++) t[i] = A[i] * 2;
        for (long i = 0; i < 20; i++) B[i] = t[i] + 1;
    }"""

    def f(A, B):
        t = np.empty(len(A))
        for i in range(len(A)):
            t[i] = A[i] * 2
        for i in range(len(A)):
            B[i] = t[i] + 1

    assert_follows(f, export(source, tmp_path), (20,))
