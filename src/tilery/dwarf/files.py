"""Finds the expressions within LLVM or MLIR text, and rewrites them in place."""

from __future__ import annotations

import re

from tilery.dwarf.simplification import simplify
from tilery.dwarf.syntax import COMMENT, LLVM_PREFIX, MLIR_PREFIX, Reader, to_llvm, to_mlir

_LANDMARK = re.compile(
    rf"""
    "(?:[^"\\\r\n]|\\.)*+"? | {COMMENT}
    | (?P<llvm>{LLVM_PREFIX}(?![-\w.$]))
    | (?P<mlir>
        \#llvm[.<]di_expression(?![\w.$])
        | (?=<\s*+\[\s*+DW_OP_)  # within another attribute, MLIR leaves the prefix out
    )
    """,
    re.VERBOSE,
)


def simplify_text(text: str, max_rewrites: int | None = None) -> str:
    """Simplify every expression outside strings and comments. All else stays as it is."""
    pieces = []
    copied = position = 0
    while landmark := _LANDMARK.search(text, position):
        position = landmark.end()
        if not landmark.lastgroup:
            continue
        reader = Reader(text, position)
        is_llvm = landmark.lastgroup == "llvm"
        old = reader.llvm() if is_llvm else reader.mlir()
        if (new := simplify(old, max_rewrites)) != old:
            prefix, show = (LLVM_PREFIX, to_llvm) if is_llvm else (MLIR_PREFIX, to_mlir)
            pieces += [text[copied:position], show(new).removeprefix(prefix)]
            copied = reader.end
        position = reader.end
    return "".join([*pieces, text[copied:]])
