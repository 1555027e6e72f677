"""Run a script or a module so that `import numba` gives Tilery, in its child processes too."""

from __future__ import annotations

import os
import sys
from argparse import REMAINDER, ArgumentParser, Namespace


def configure(parser: ArgumentParser) -> None:
    parser.usage = "%(prog)s (script | -m module | -c code) [argument ...]"
    parser.add_argument("-m", nargs=REMAINDER, dest="module", help="run a module, as python does")
    parser.add_argument("-c", nargs=REMAINDER, dest="code", help="run code, as python does")
    parser.add_argument("command", nargs=REMAINDER, help="a script, and its arguments")
    parser.set_defaults(run=_run, error=parser.error)


def _run(options: Namespace) -> None:
    from tilery.numba.installation import STAND_IN

    # `argparse` hands over what follows a `--` apart from the rest.
    if options.module or options.code:
        flag = ["-m", *options.module] if options.module else ["-c", *options.code]
    elif options.command:
        flag = []
    else:
        options.error("give a script, -m and a module, or -c and code")
    path = os.pathsep.join(filter(None, (STAND_IN, os.environ.get("PYTHONPATH"))))
    command = [sys.executable, *flag, *options.command]
    os.execve(sys.executable, command, os.environ | {"PYTHONPATH": path})
