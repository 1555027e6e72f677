"""Times the working tree beside another revision: each kernel's first result, and its run time.

Each revision has a process of its own, and they take turns. The command fails if a suite has become
more than 5% slower.
"""

import argparse
import compileall
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks.suites import SUITES, cases_of

ROOT = Path(__file__).parent.parent
TOLERATED_SLOWDOWN = 1.05


def serve() -> None:
    """Answer each line of input with seconds, using whichever Tilery is on the path."""
    from benchmarks.engines import ENGINES
    from benchmarks.measure import take_turn, timed

    for line in sys.stdin:
        match line.split():
            case ["first", suite, name]:
                case, inputs = cases_of(suite)[name], None
                run = ENGINES["tilery"](case.function)
                print(timed(run, case.inputs(case.small))[0], flush=True)
            case ["run"]:
                inputs = inputs or case.inputs(case.large)
                print(take_turn(run, inputs)[0], flush=True)


@contextmanager
def worker(checkout: Path) -> Iterator[subprocess.Popen]:
    compileall.compile_dir(checkout / "src", quiet=1)
    command = [sys.executable, "-c", "from benchmarks.revisions import serve; serve()"]
    with tempfile.TemporaryDirectory() as cache:
        changes = {"PYTHONPATH": str(checkout / "src"), "TILERY_CACHE_DIR": cache}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen(command, cwd=ROOT, env=os.environ | changes, **pipes) as process:
            yield process


def ask(process: subprocess.Popen, request: str) -> float:
    print(request, file=process.stdin, flush=True)
    return float(process.stdout.readline() or sys.exit(f"a revision failed on: {request}"))


def compare(workers: list[subprocess.Popen], suite: str, names: list[str], repeats: int) -> bool:
    """Print one suite's figures. Return whether it has kept its speed."""
    print(f"{suite:28}{'first result s':>18}{'run ms':>22}\n{'':28}", end="")
    print(f"{'then':>9}{'now':>9}{'then':>11}{'now':>11}{'now/then':>10}")
    firsts, ratios = [], []
    for name in names:
        firsts.append([ask(process, f"first {suite} {name}") for process in workers])
        line = f"{name:28}{firsts[-1][0]:9.2f}{firsts[-1][1]:9.2f}"
        if turns := [[ask(process, "run") for process in workers] for _ in range(repeats)]:
            then, now = map(min, zip(*turns, strict=True))
            ratios.append(now / then)
            line += f"{then * 1e3:11.4g}{now * 1e3:11.4g}{now / then:10.2f}"
        print(line, flush=True)
    then, now = map(statistics.median, zip(*firsts, strict=True))
    print(f"median first result: {then:.2f} s then, {now:.2f} s now, ratio {now / then:.2f}")
    if not ratios:
        return True
    mean = statistics.geometric_mean(ratios)
    print(f"run time: ratio {mean:.3f} as a geometric mean, {max(ratios):.2f} at worst\n")
    return mean <= TOLERATED_SLOWDOWN


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.revisions", description=__doc__)
    parser.add_argument("revision", help="a git revision, or a folder that holds a checkout")
    parser.add_argument("--suites", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--only", nargs="+", metavar="CASE", default=[])
    parser.add_argument("--repeats", type=int, default=5, help="0 times first results alone")
    options = parser.parse_args()
    if unknown := set(options.only).difference(*map(cases_of, options.suites)):
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    with tempfile.TemporaryDirectory() as folder:
        other = Path(options.revision).resolve()
        if not (other / "src" / "tilery").is_dir():
            other, command = Path(folder), ["git", "archive", "--end-of-options", options.revision]
            archive = subprocess.run([*command, "src"], cwd=ROOT, stdout=subprocess.PIPE)
            if archive.returncode:
                parser.error(f"{options.revision} is neither a checkout nor a revision")
            subprocess.run(["tar", "-x", "-C", other], input=archive.stdout, check=True)
        with worker(other) as then, worker(ROOT) as now:
            kept = True
            for suite in options.suites:
                if names := [name for name in cases_of(suite) if name in (options.only or [name])]:
                    kept &= compare([then, now], suite, names, options.repeats)
    return int(not kept)


if __name__ == "__main__":
    sys.exit(main())
