"""Work on DWARF debug expressions in LLVM or MLIR text."""

from __future__ import annotations

import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from tilery.dwarf import ParseError, simplify_text


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    summary = "shorten every debug expression in a file, and keep all other text as it is"
    simplify = actions.add_parser("simplify", help=summary, description=summary)
    simplify.add_argument(
        "file", metavar="FILE", help="an .ll or .mlir file, or a list of expressions; - is stdin"
    )
    simplify.add_argument(
        "-o", "--output", metavar="OUT", default="-", help="by default, standard output"
    )
    simplify.add_argument(
        "--max-rewrites", metavar="N", type=_count, help="at most so many in each expression"
    )
    simplify.set_defaults(run=_simplify)


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number of 0 or more")
    return int(text)


def _simplify(options: Namespace) -> None:
    data = sys.stdin.buffer.read() if options.file == "-" else Path(options.file).read_bytes()
    if b"\0" in data:
        sys.exit(f"{options.file}: error: this is not UTF-8 text (for bitcode, run llvm-dis first)")
    try:
        text = simplify_text(data.decode(errors="surrogateescape"), options.max_rewrites)
    except ParseError as error:
        sys.exit(f"{options.file}:{error.line}:{error.column}: error: {error.message}")
    result = text.encode(errors="surrogateescape")
    if options.output == "-":
        sys.stdout.buffer.write(result)
    else:
        Path(options.output).write_bytes(result)
