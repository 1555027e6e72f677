"""Run published libraries on Numba and on `tilery.numba`, with empty caches, and compare.

Then race their headline calls, warm. The libraries are installed into this environment, so
`make libraries` uses a throw-away one.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

from benchmarks.libraries.racing import time_headlines
from benchmarks.libraries.table import EXAMPLES, SUITES, Suite

ROOT = Path(__file__).resolve().parents[2]
ENGINES = {"numba": [sys.executable], "tilery": [sys.executable, "-m", "tilery", "numba"]}
PYTEST = (
    *("-m", "pytest", "-p", "benchmarks.libraries.plugin", "-o", "addopts=", "-q", "--tb=short"),
    *("--timeout=300", "--continue-on-collection-errors"),
)


def pip(*arguments: object) -> None:
    quiet = "--quiet", "--disable-pip-version-check"
    subprocess.run([sys.executable, "-m", "pip", *quiet, *map(str, arguments)], check=True)


def fetch(name: str, suite: Suite, work: Path) -> Path:
    """Install a library, and return the folder of its source, which has its tests."""
    folder, wanted = work / f"{name}-{suite.version}", f"{name}=={suite.version}"
    pip("install", wanted, "pytest", "pytest-timeout", *suite.needs)
    if not folder.exists():
        pip("download", "--no-deps", "--no-binary", name, "--dest", work, wanted)
        shutil.unpack_archive(f"{folder}.tar.gz", work)
    return folder


def run(engine: str, arguments: list[str], folder: Path, log: Path, **variables: str) -> float:
    """Run Python on an engine with an empty cache, and return the seconds that it took."""
    with tempfile.TemporaryDirectory() as cache, log.open("w") as output:
        path = filter(None, (str(folder), str(ROOT), os.environ.get("PYTHONPATH")))
        variables |= {"TILERY_CACHE_DIR": cache, "NUMBA_CACHE_DIR": cache}
        environment = os.environ | variables | {"PYTHONPATH": os.pathsep.join(path)}
        start = time.perf_counter()
        command = [*ENGINES[engine], *arguments]
        subprocess.run(command, cwd=folder, env=environment, stdout=output, stderr=output)
        return time.perf_counter() - start


def compare_tests(name: str, work: Path) -> bool:
    """Return whether every test that passes on Numba passes on Tilery."""
    suite = SUITES[name]
    folder, passed, seconds = fetch(name, suite, work), {}, {}
    for engine in ENGINES:
        record, log = work / f"{name}.{engine}.passed", work / f"{name}.{engine}.log"
        record.write_text("")
        settings = {"LIBRARY_CASES": str(suite.cases), "LIBRARY_RECORD": str(record)}
        seconds[engine] = run(engine, [*PYTEST, *suite.tests], folder, log, **settings)
        passed[engine] = set(record.read_text(encoding="utf-8").splitlines())
    wanted, missed = passed["numba"], sorted(passed["numba"] - passed["tilery"])
    report(name, f"{len(wanted) - len(missed)} of {len(wanted)} tests", seconds)
    for case in missed:
        print(f"    fails: {case}")
    return bool(wanted) and not missed


def compare_example(name: str, work: Path) -> bool:
    """Return whether an example gives Numba's arrays, but for rounding."""
    pip("install", f"{name}=={EXAMPLES[name]}")
    results, seconds = {}, {}
    for engine in ENGINES:
        saved, log = work / f"{name}.{engine}.npz", work / f"{name}.{engine}.log"
        saved.unlink(missing_ok=True)
        arguments = ["-m", "benchmarks.libraries.examples", name, str(saved)]
        seconds[engine] = run(engine, arguments, work, log)
        results[engine] = list(np.load(saved).values()) if saved.exists() else None
    is_same = None not in results.values() and all(map(is_close, *results.values()))
    report(name, "the same result" if is_same else "ANOTHER RESULT, OR NONE", seconds)
    return is_same


def race(name: str, work: Path) -> list[float]:
    """Return how many times as fast as on Numba each of a library's headline calls is."""
    pip("install", f"{name}=={SUITES[name].version}", *SUITES[name].needs)
    ratios = []
    for call, seconds in time_headlines(name, ENGINES, ROOT, work).items():
        ours, theirs = seconds["tilery"], seconds["numba"]
        ratios.append(theirs / ours)
        times = f"{ours * 1e3:.3g} ms, Numba {theirs * 1e3:.3g} ms"
        print(f"{name}: {call} is {ratios[-1]:.2f}x in {times}", flush=True)
    return ratios


def is_close(a: np.ndarray, b: np.ndarray) -> bool:
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    if a.dtype.kind != "f":
        return np.array_equal(a, b)
    tolerance = 100 * np.finfo(a.dtype).eps
    return np.allclose(a, b, tolerance, tolerance, equal_nan=True)


def report(name: str, outcome: str, seconds: dict[str, float]) -> None:
    times = f"{seconds['tilery']:.0f} s, Numba {seconds['numba']:.0f} s"
    print(f"{name}: {outcome} in {times}", flush=True)


def main() -> None:
    names = [*SUITES, *EXAMPLES]
    parser = argparse.ArgumentParser(prog="python -m benchmarks.libraries", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names, metavar="LIBRARY")
    parser.add_argument(
        "--work", type=Path, default=ROOT / "build/libraries", help="for sources and logs"
    )
    parser.add_argument("--skip", choices=("tests", "race"), help="leave out one half")
    options = parser.parse_args()
    work = options.work.resolve()
    work.mkdir(parents=True, exist_ok=True)
    compare = dict.fromkeys(SUITES, compare_tests) | dict.fromkeys(EXAMPLES, compare_example)
    tested = () if options.skip == "tests" else options.only
    failed = [name for name in tested if not compare[name](name, work)]
    raced = () if options.skip == "race" else filter(SUITES.__contains__, options.only)
    if ratios := [ratio for name in raced for ratio in race(name, work)]:
        mean, least = geometric_mean(ratios), min(ratios)
        print(f"{len(ratios)} calls: {mean:.2f}x Numba as a geometric mean, {least:.2f}x at least")
    if failed:
        sys.exit(f"{', '.join(failed)} did not match Numba; the logs are in {work}")


if __name__ == "__main__":
    main()
