"""Parses, prints, evaluates and simplifies DWARF expressions, as LLVM and MLIR write them."""

from tilery.dwarf.evaluation import EvaluationError, evaluate
from tilery.dwarf.files import simplify_text
from tilery.dwarf.operators import Expression, Operator
from tilery.dwarf.patterns import PATTERNS
from tilery.dwarf.rewriter import Match, Pattern, Rewriter
from tilery.dwarf.simplification import simplify
from tilery.dwarf.syntax import ParseError, parse, to_llvm, to_mlir

__all__ = [
    "PATTERNS",
    "EvaluationError",
    "Expression",
    "Match",
    "Operator",
    "ParseError",
    "Pattern",
    "Rewriter",
    "evaluate",
    "parse",
    "simplify",
    "simplify_text",
    "to_llvm",
    "to_mlir",
]
