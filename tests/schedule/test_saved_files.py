"""JSCoP files that an earlier release wrote still load, and are followed."""

import json
from pathlib import Path

import pytest

import tilery
from tests.schedule.saved_kernels import ARGUMENTS
from tests.support.oracle import assert_equal, copy_arguments

SAVED = Path(__file__).with_name("saved")


@pytest.mark.parametrize("function", ARGUMENTS, ids=lambda function: function.__name__)
def test_a_file_of_version_1_applies_to_its_kernel(function):
    files = sorted(SAVED.glob(f"{function.__name__}_?.jscop"))
    assert {json.loads(file.read_text())["tilery"]["version"] for file in files} == {1}
    expected, actual = copy_arguments(ARGUMENTS[function]), copy_arguments(ARGUMENTS[function])
    function(*expected)
    # A file that fits no nest is a CompileError.
    tilery.njit(function, schedule=files, cache=False)(*actual)
    assert_equal(actual, expected, ulps=4 * ("sin" in function.__code__.co_names))
