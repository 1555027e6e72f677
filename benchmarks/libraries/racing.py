"""Times a library's headline calls in one process for each engine.

The processes take turns, so that a machine that slows down for a while slows them all.
"""

import json
import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

ROUNDS = 5


def time_headlines(
    library: str, engines: dict[str, list[str]], root: Path, work: Path
) -> dict[str, dict[str, float]]:
    """Return the best seconds of each call on each engine. Exit if an engine fails."""
    path = os.pathsep.join(filter(None, (str(root), os.environ.get("PYTHONPATH"))))
    # On some machines, Numba's OpenMP layer adds milliseconds to each call.
    environment = {"NUMBA_THREADING_LAYER": "workqueue", **os.environ, "PYTHONPATH": path}
    logs = {engine: work / f"{library}.{engine}.race.log" for engine in engines}
    with ExitStack() as stack:
        children = {
            engine: stack.enter_context(
                subprocess.Popen(
                    [*command, "-m", "benchmarks.libraries.headlines", library],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stack.enter_context(logs[engine].open("w")),
                    cwd=work,
                    env=environment,
                    text=True,
                )
            )
            for engine, command in engines.items()
        }

        def answer(engine: str):
            if not (line := children[engine].stdout.readline()):
                raise SystemExit(f"{library} failed on {engine}; see {logs[engine]}")
            return json.loads(line)

        calls, *_ = map(answer, engines)
        best = {call: dict.fromkeys(engines, float("inf")) for call in calls}
        for call in calls * ROUNDS:
            for engine, child in children.items():
                print(call, file=child.stdin, flush=True)
                best[call][engine] = min(best[call][engine], answer(engine))
    return best
