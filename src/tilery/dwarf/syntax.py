"""Reads and writes expressions in LLVM's and in MLIR's syntax."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NoReturn

from tilery.dwarf.operators import ARITY, WORD, Expression, Operator

COMMENT = r"(?:;|//)[^\r\n]*"
LLVM_PREFIX = "!DIExpression"
MLIR_PREFIX = "#llvm.di_expression"

_TOKEN = re.compile(rf"(?:[\s\ufeff]|{COMMENT})*+([!#-]?[\w.]+|.|)")
_OPERATOR = re.compile(r"DW_OP_\w+", re.ASCII)
_NAMED_OPERAND = re.compile(r"DW_(?!OP_)\w+", re.ASCII)
_NUMBER = re.compile(r"(?P<minus>-?)(?:u?0x(?P<hex>[0-9a-fA-F]+)|(?P<decimal>[0-9]+))")
_LINE_END = re.compile(r"\r\n?|\n")


class ParseError(ValueError):
    """The expression is malformed. Lines and columns count from 1, columns in characters."""

    def __init__(self, message: str, line: int, column: int) -> None:
        super().__init__(message, line, column)
        self.message, self.line, self.column = message, line, column

    def __str__(self) -> str:
        return f"{self.line}:{self.column}: {self.message}"


def parse(text: str) -> Expression:
    """Parse one expression, in either syntax. Raise ParseError if it is malformed."""
    reader = Reader(text, 0)
    if reader.accept(LLVM_PREFIX):
        expression = reader.llvm()
    else:
        reader.expect(MLIR_PREFIX, f"'{LLVM_PREFIX}' or '{MLIR_PREFIX}'")
        expression = reader.mlir()
    reader.expect("", "the end of the text")
    return expression


def to_llvm(expression: Iterable[Operator]) -> str:
    words = (str(word) for item in expression for word in (item.name, *item.operands))
    return f"{LLVM_PREFIX}({', '.join(words)})"


def to_mlir(expression: Iterable[Operator]) -> str:
    operators = ", ".join(
        f"{item.name}({', '.join(map(str, item.operands))})" if item.operands else item.name
        for item in expression
    )
    return f"{MLIR_PREFIX}<[{operators}]>" if operators else f"{MLIR_PREFIX}<>"


class Reader:
    """Reads from a place within a text. `end` is where the last token that it took ends."""

    def __init__(self, text: str, position: int) -> None:
        self._text = text
        self._start, self._token = position, ""
        self._advance()

    def llvm(self) -> Expression:
        """Parse what follows LLVM's prefix: `(DW_OP_plus_uconst, 8, DW_OP_deref)`."""
        self.expect("(")
        if self.accept(")"):
            return ()
        found = []
        more = True
        while more:
            start = self._start
            # LLVM prints an expression that it finds invalid as bare numbers.
            name = str(self._number()) if self._token[:1].isdigit() else self._operator_name()
            operands: list[int | str] = []
            while (more := self.accept(",")) and not self._token.startswith("DW_OP_"):
                operands.append(self._operand(name, len(operands), negative=False))
            if not more:
                self.expect(")", "',' or ')'")
            found.append(self._operator(name, operands, start))
        return tuple(found)

    def mlir(self) -> Expression:
        """Parse what follows MLIR's prefix: `<[DW_OP_plus_uconst(8), DW_OP_deref]>`."""
        self.expect("<")
        found: list[Operator] = []
        if self.accept("[") and not self.accept("]"):
            while not found or self.accept(","):
                found.append(self._mlir_operator())
            self.expect("]", "',' or ']'")
        self.expect(">")
        return tuple(found)

    def accept(self, token: str) -> bool:
        if found := self._token == token:
            self._advance()
        return found

    def expect(self, token: str, description: str = "") -> None:
        if not self.accept(token):
            self._unexpected(description or f"'{token}'")

    def _mlir_operator(self) -> Operator:
        start, name = self._start, self._operator_name()
        operands: list[int | str] = []
        if self.accept("("):
            while not operands or self.accept(","):
                operands.append(self._operand(name, len(operands), negative=True))
            self.expect(")", "',' or ')'")
        return self._operator(name, operands, start)

    def _operator_name(self) -> str:
        if not _OPERATOR.fullmatch(self._token):
            self._unexpected("an operator (DW_OP_...)")
        return self._advance()

    def _operator(self, name: str, operands: list[int | str], start: int) -> Operator:
        if (arity := ARITY.get(name, len(operands))) != len(operands):
            plural = "s" * (arity != 1)
            self._fail(f"{name} takes {arity} operand{plural}, not {len(operands)}", start)
        return Operator(name, tuple(operands))

    def _operand(self, name: str, index: int, *, negative: bool) -> int | str:
        may_be_named = name not in ARITY or (name, index) == ("DW_OP_LLVM_convert", 1)
        if may_be_named and _NAMED_OPERAND.fullmatch(self._token):
            return self._advance()
        if self._token.startswith("-") and not negative:
            self._unexpected("an unsigned number (LLVM writes -n as 2**64 - n)")
        if index >= ARITY.get(name, index + 1) and not _NUMBER.fullmatch(self._token):
            self._unexpected("an operator (DW_OP_...)")
        return self._number()

    def _number(self) -> int:
        if not (match := _NUMBER.fullmatch(self._token)):
            self._unexpected("a number")
        # No 64-bit number has as many as 21 digits.
        digits = (match["hex"] or match["decimal"]).lstrip("0")[:21]
        value = int(digits or "0", 16 if match["hex"] else 10)
        if value > (WORD // 2 if match["minus"] else WORD - 1):
            self._fail("this number does not fit 64 bits", self._start)
        self._advance()
        return -value % WORD if match["minus"] else value

    def _advance(self) -> str:
        taken = self._token
        self.end = self._start + len(taken)
        match = _TOKEN.match(self._text, self.end)
        assert match
        self._start, self._token = match.start(1), match[1]
        return taken

    def _unexpected(self, wanted: str) -> NoReturn:
        if not self._token:
            self._fail(f"expected {wanted}, but the text ends", self.end)
        self._fail(f"expected {wanted}, not {self._token[:40]!r}", self._start)

    def _fail(self, message: str, position: int) -> NoReturn:
        lines = _LINE_END.split(self._text[:position].removeprefix("\ufeff"))
        raise ParseError(message, len(lines), len(lines[-1]) + 1)
