"""JSCoP files that an earlier release wrote still load, and are followed."""

import json
from pathlib import Path

import islpy as isl
import pytest

import tilery
from tests.schedule.saved_kernels import ARGUMENTS, library_loops, shifted_sizes
from tests.support.oracle import assert_equal, copy_arguments

SAVED = Path(__file__).with_name("saved")


@pytest.mark.parametrize("function", ARGUMENTS, ids=lambda function: function.__name__)
def test_a_file_of_version_1_applies_to_its_kernel(function):
    files = sorted(SAVED.glob(f"{function.__name__}_[0-9]*.jscop"))
    assert {json.loads(file.read_text())["tilery"]["version"] for file in files} == {1}
    expected, actual = copy_arguments(ARGUMENTS[function]), copy_arguments(ARGUMENTS[function])
    function(*expected)
    # A file that fits no nest is a CompileError.
    tilery.njit(function, schedule=files, cache=False)(*actual)
    assert_equal(actual, expected, ulps=4 * ("sin" in function.__code__.co_names))


def test_a_parameter_that_stood_for_a_shift_keeps_its_value():
    kernel = tilery.njit(shifted_sizes, schedule=SAVED / "shifted_sizes_0.jscop")
    (scop,) = kernel.scops(*ARGUMENTS[shifted_sizes])
    (statement,) = json.loads(scop.to_jscop())["statements"]
    # The file has [p_ - i1, (i0 + p__) mod 4, p - i0], where today's p is its p_.
    expected = "[A_n0, p, k] -> { S0[i, j] -> [p - j, (i + 2k) mod 4, floor(A_n0 / 2) - i] }"
    domain = isl.Set(statement["domain"])
    given, wanted = (isl.Map(x).intersect_domain(domain) for x in (statement["schedule"], expected))
    assert given.is_equal(wanted)


def test_a_file_for_a_loop_that_the_library_no_longer_has_is_passed_over(tmp_path):
    document = json.loads((SAVED / "library_loops_1.jscop").read_text())
    document["statements"] *= 5
    path, arguments = tmp_path / "gone.jscop", ARGUMENTS[library_loops]
    path.write_text(json.dumps(document))
    assert "now has another form" in str(
        tilery.njit(library_loops, schedule=path).explain(*arguments)
    )
    line = library_loops.__code__.co_firstlineno + 2
    path.write_text(json.dumps(document | {"name": f"i@{line}"}))  # The user wrote this loop.
    with pytest.raises(tilery.CompileError, match="another version of it"):
        tilery.njit(library_loops, schedule=path)(*copy_arguments(arguments))
