"""Run a script in gdb, with every kernel compiled for debugging."""

from __future__ import annotations

import os
import shutil
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from tilery.tools.cli.scripts import add_script, script_of

_EXTENSION = Path(__file__).parents[1] / "gdb" / "extension.py"
_SETTINGS = (
    "set breakpoint pending on",  # A kernel's lines appear only once it is compiled.
    "set print thread-events off",
)


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "-ex", action="append", default=[], metavar="COMMAND", help="a gdb command to begin with"
    )
    parser.add_argument("--batch", action="store_true", help="exit after those commands")
    add_script(parser)
    parser.set_defaults(run=_run)


def _run(options: Namespace) -> None:
    if not (gdb := shutil.which("gdb")):
        sys.exit("tilery: gdb is not installed (on Debian and Ubuntu: apt install gdb)")
    script = script_of(options)
    command = [gdb, "--quiet", "-ix", str(_EXTENSION), *["--batch"] * options.batch]
    command += [word for setting in _SETTINGS for word in ("-iex", setting)]
    command += [word for given in options.ex for word in ("-ex", given)]
    command += ["--args", sys.executable, script, *options.arguments]
    os.execve(gdb, command, os.environ | {"TILERY_DEBUG": "1"})
