"""Runs the user's script inside this process."""

from __future__ import annotations

import os
import runpy
import sys
import traceback


def run_script(script: str, arguments: list[str]) -> str | int | None:
    """As `python` would; gives its exit status."""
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
