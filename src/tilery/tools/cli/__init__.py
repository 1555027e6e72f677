"""Implements the `tilery` command. Each module here adds one subcommand."""

from __future__ import annotations

import argparse
from collections.abc import Sequence
from typing import Any, NoReturn

from tilery import __version__
from tilery.tools.cli import cache, check, devices, dwarf, explain, gdb, numba, reduce

COMMANDS = {
    "cache": cache,
    "check": check,
    "devices": devices,
    "dwarf": dwarf,
    "explain": explain,
    "gdb": gdb,
    "numba": numba,
    "reduce": reduce,
}


class _Parser(argparse.ArgumentParser):
    """Reports its own subcommand's misuse, with the exit status `usage_status` if that is set."""

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> tuple[Any, list[str]]:
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return options, unknown

    def error(self, message: str) -> NoReturn:
        text = f"{self.format_usage()}{self.prog}: error: {message}\n"
        self.exit(self.get_default("usage_status") or 2, text)


def main(argv: Sequence[str] | None = None) -> int:
    parser = _Parser(prog="tilery", description="Tools for the Tilery compiler.")
    parser.add_argument("--version", action="version", version=f"tilery {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, command in COMMANDS.items():
        about = command.__doc__
        command.configure(commands.add_parser(name, help=about, description=about))
    options = parser.parse_args(argv)
    try:
        options.run(options)
    except OSError as error:
        parser.exit(1, f"tilery: {error}\n")
    return 0
