"""The `tilery` command. Each module here adds one subcommand."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from importlib.metadata import version

from tilery.cli import cache


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="tilery", description="Tools for the Tilery compiler.")
    parser.add_argument("--version", action="version", version=f"tilery {version('tilery')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    cache.configure(commands.add_parser("cache", help=cache.__doc__, description=cache.__doc__))
    options = parser.parse_args(argv)
    try:
        options.run(options)
    except OSError as error:
        parser.exit(1, f"tilery: {error}\n")
    return 0
