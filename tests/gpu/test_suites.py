"""The benchmarks' kernels, unchanged."""

import pytest

from benchmarks.suites import cases_of
from tests.gpu.devices import assert_on_device

# These call library functions or NumPy's reductions.
ROUNDED = {"kernel_density", *cases_of("arrays")}
CASES = {**cases_of("loops"), **cases_of("arrays"), **cases_of("irregular")}


@pytest.mark.parametrize("name", CASES)
def test_it_runs_on_the_device_and_agrees_with_cpython(name):
    case = CASES[name]
    args = case.inputs(case.small)
    is_single = any(getattr(arg, "dtype", None) == "float32" for arg in args)
    assert_on_device(case.function, *args, rtol=(1e-5 if is_single else 1e-12) * (name in ROUNDED))
