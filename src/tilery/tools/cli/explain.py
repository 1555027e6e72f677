"""Run a script, and report what the optimiser did to each kernel that it called."""

from __future__ import annotations

import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

from tilery.tools.cli.scripts import add_script, run_script, script_of


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON, and nothing else")
    parser.add_argument("--html", type=Path, metavar="FILE", help="write a page instead")
    parser.add_argument(
        "--show",
        action="append",
        default=[],
        metavar="DETAIL",
        help="add scop, dependences, schedule, loops, ir, ir:PASS, llvm, assembly or shader",
    )
    add_script(parser)
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> None:
    from tilery.tools.recording import Recording
    from tilery.tools.report.details import check_name

    script = script_of(options)
    page = options.html and options.html.absolute()  # The script may change the directory.
    if page and page.exists() and page.samefile(script):
        sys.exit("tilery: the page would overwrite the script")
    if page and not page.parent.is_dir():
        sys.exit(f"tilery: there is no folder '{page.parent}'")
    try:
        for what in options.show:
            check_name(what)
        with Recording() as recording, _output_to_stderr() if options.json else nullcontext():
            status = run_script(script, options.arguments)
        report = recording.report()
        if page:
            page.write_text(report.to_html(*options.show), "utf-8", "backslashreplace")
        if options.json:
            print(report.to_json(*options.show))
        elif not page:
            print(report, *map(report.detail, options.show), sep="\n\n")
    except ValueError as error:
        sys.exit(f"tilery: {error}")
    if status:
        sys.exit(status)


@contextmanager
def _output_to_stderr() -> Iterator[None]:
    """Send standard output to standard error, also that of native code and child processes."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
