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


@pytest.fixture
def exported(tmp_path):
    flags = ["-O1", "-Xclang", "-disable-llvm-passes", "-S", "-emit-llvm", "-o", "nest.ll"]
    command = [tool("clang-19"), *flags, "-x", "c", "-"]
    subprocess.run(command, input=SOURCE, cwd=tmp_path, text=True, check=True, timeout=60)
    polly(tmp_path, "polly-export-jscop")
    (path,) = tmp_path.glob("*.jscop")
    return path


def give(path, schedule):
    document = json.loads(path.read_text())
    document["statements"][0]["schedule"] = schedule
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
