"""The libraries, and which of their own tests are run."""

from typing import NamedTuple


class Suite(NamedTuple):
    version: str
    tests: tuple[str, ...]  # These are pytest's arguments.
    cases: int = 0  # So many cases of each parametrised test are run, or all for 0.
    needs: tuple[str, ...] = ()


def _files(pattern: str, names: str) -> tuple[str, ...]:
    return tuple(map(pattern.format, names.split()))


_NUMBAGG = _files("numbagg/test/test_{}.py", "funcs moving moving_exp matrix_functions grouped")
SUITES = {
    "resampy": Suite("0.4.3", ("tests",), needs=("scipy",)),
    "librosa": Suite("0.11.0", _files("tests/test_{}.py", "dtw sequence")),
    "quantecon": Suite("0.11.4", ("quantecon", "-m", "not slow"), needs=("pandas",)),
    "stumpy": Suite("1.14.1", _files("tests/test_{}.py", "stump aamp"), 1, ("pandas", "polars")),
    "numbagg": Suite(
        "0.10.0",
        (*_NUMBAGG, "--skip-slow"),
        2,
        ("bottleneck", "hypothesis", "pandas", "tabulate", "xarray"),
    ),
    "pynndescent": Suite("0.8.2", _files("pynndescent/tests/test_{}.py", "distances utils"), 4),
}
# Each of these has a function of its name in `examples.py`.
EXAMPLES = {
    "sparse": "0.19.3",
    "umap_learn": "0.6.1",
    "xarray_spatial": "0.5.3",
    "tslearn": "0.11.0",
    "ranx": "0.3.21",
    "numpy_groupies": "0.18.0",
    "datashader": "0.19.1",
}
