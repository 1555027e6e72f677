"""Takes the user's script as an argument of a command, and runs it inside this process."""

from __future__ import annotations

import os
import runpy
import sys
import traceback
from argparse import REMAINDER, ArgumentParser, Namespace


def add_script(parser: ArgumentParser) -> None:
    parser.add_argument("script")
    parser.add_argument("arguments", nargs=REMAINDER, help="for the script")


def script_of(options: Namespace) -> str:
    """Return the script's absolute path, since it may change the directory."""
    if not os.path.isfile(options.script):
        sys.exit(f"tilery: there is no file '{options.script}'")
    return os.path.abspath(str(options.script))


def run_script(script: str, arguments: list[str]) -> str | int | None:
    """Run the script as `python` would, and return its exit status."""
    sys.argv[:] = [script, *arguments]
    sys.path.insert(0, os.path.dirname(script))
    try:
        runpy.run_path(script, run_name="__main__")
    except SystemExit as stop:
        return stop.code
    except (Exception, KeyboardInterrupt) as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_code.co_filename != script:
            frames = frames.tb_next
        traceback.print_exception(type(error), error, frames)
        return 1
    return 0
