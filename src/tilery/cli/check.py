"""Run a script, and compare each call of a kernel with plain Python."""

from __future__ import annotations

import os
import sys
from argparse import REMAINDER, ArgumentParser, Namespace

from tilery.cli.reduce import seconds
from tilery.cli.scripts import run_script


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help="for Python's run of one call; the default is 10",
    )
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=REMAINDER, help="for the script")
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> None:
    from tilery.checking.audit import Audit
    from tilery.checking.trial import SECONDS

    if not os.path.isfile(options.script):
        sys.exit(f"tilery: there is no file '{options.script}'")
    audit = Audit(options.time_limit or SECONDS, _say)
    with audit.watching():
        status = run_script(os.path.abspath(options.script), options.arguments)
    for kernel, counts in audit.counts.items():
        found = (f"{kind.value} in {n} call{'s' * (n != 1)}" for kind, n in counts.items())
        _say(f"{kernel.py_func.__qualname__} {', '.join(found)}")
    if not audit.counts:
        _say("the script called no kernel")
    if status or audit.has_faults:
        sys.exit(status or 1)


def _say(text: str) -> None:
    sys.stdout.flush()
    print(f"tilery: {text}", file=sys.stderr)
