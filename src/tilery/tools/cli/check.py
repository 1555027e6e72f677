"""Run a script, and compare each call of a kernel with plain Python."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, Namespace

from tilery.tools.cli.reduce import seconds
from tilery.tools.cli.scripts import add_script, run_script, script_of


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--time-limit",
        type=seconds,
        metavar="SECONDS",
        help="for Python's run of one call; the default is 10",
    )
    add_script(parser)
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> None:
    from tilery.tools.checking.audit import Audit
    from tilery.tools.checking.check import title_of
    from tilery.tools.checking.trial import SECONDS

    script = script_of(options)
    audit = Audit(options.time_limit or SECONDS, _say)
    with audit.watching():
        status = run_script(script, options.arguments)
    for kernel, counts in audit.counts.items():
        found = (f"{kind.value} in {n} call{'s' * (n != 1)}" for kind, n in counts.items())
        _say(f"{title_of(kernel)} {', '.join(found)}")
    if not audit.counts:
        _say("the script called no kernel")
    if status or audit.has_faults:
        sys.exit(status or 1)


def _say(text: str) -> None:
    sys.stdout.flush()
    print(f"tilery: {text}", file=sys.stderr)
