"""Runs Python source in a process of its own."""

import os
import subprocess
import sys
from textwrap import dedent

PRELUDE = "import os, sys, threading\nimport numpy as np\nimport tilery\n"


def run_script(folder, source, *args, check=True, **environment):
    """Returns the finished process. The script is rewritten only if it has changed."""
    path, text = folder / "script.py", PRELUDE + dedent(source)
    if not path.exists() or path.read_text() != text:
        path.write_text(text)
    return run_command(sys.executable, path, *args, cwd=folder, check=check, **environment)


def run_command(*command, cwd, check=True, **environment):
    env = os.environ | {name: str(value) for name, value in environment.items()}
    result = subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=300)
    assert not check or result.returncode == 0, result.stdout + result.stderr
    return result
