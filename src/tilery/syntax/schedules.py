"""Reads what `schedule=` is given: a chain of verbs, or JSCoP files."""

from __future__ import annotations

import ast
import json
import os
import re
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

FORMAT_VERSION = 1
MAX_BYTES = 1 << 20  # This bounds a file.
MAX_CHARACTERS = 4000  # This bounds a chain, and each set or map.
MAX_VERBS = 32
MAX_NUMBER = 1 << 16
MAX_UNROLL = 64


class Action(StrEnum):
    TILE = "tile"
    REORDER = "reorder"
    SKEW = "skew"
    PARALLEL = "parallel"
    VECTORIZE = "vectorize"
    UNROLL = "unroll"


_USAGE = {
    Action.TILE: "tile(i, j, 32) or tile(i, j, 32, 64)",
    Action.REORDER: "reorder(j, i)",
    Action.SKEW: "skew(j, i) or skew(j, i, 2)",
    Action.PARALLEL: "parallel(i)",
    Action.VECTORIZE: "vectorize(j)",
    Action.UNROLL: f"unroll(k, 4), up to {MAX_UNROLL}",
}
# Not `^`, with which a short text stands for a number that fills the memory.
_ISL_TEXT = re.compile(r"[\w\s\[\]{}(),:;<>=+\-*/%'|&!]*", re.ASCII)


@dataclass(frozen=True)
class Verb:
    action: Action
    loops: tuple[str, ...]
    numbers: tuple[int, ...]

    def __str__(self) -> str:
        return f"{self.action}({', '.join(map(str, (*self.loops, *self.numbers)))})"


@dataclass(frozen=True)
class JscopStatement:
    """A statement of a JSCoP file, in isl's notation."""

    domain: str
    schedule: str
    accesses: tuple[tuple[str, str], ...]  # Each is "read" or "write", and a relation.


@dataclass(frozen=True)
class JscopFile:
    """A JSCoP file."""

    kernel: str | None  # This is None if another tool wrote the file.
    loop: str  # Tilery writes the counter and line of the outermost loop, as in "i@12".
    statements: tuple[JscopStatement, ...]
    file: str = field(repr=False, compare=False)  # The cache's key is the content alone.

    def __str__(self) -> str:
        return self.file


UserSchedule = tuple[Verb | JscopFile, ...]  # All of its parts are of one kind.


def read_schedule(given: object) -> UserSchedule:
    """Return the verbs or the files that `schedule=` names.

    Raise TypeError, ValueError or OSError if they cannot be read.
    """
    if isinstance(given, str) and "(" in given and not given.endswith((".jscop", ".json")):
        return read_verbs(given)
    paths: Sequence[Any] = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(path, str | os.PathLike) for path in paths):
        raise TypeError(f"schedule must be a chain of verbs, a path or a list of paths: {given!r}")
    return tuple(map(_read_file, paths))


def read_verbs(text: str) -> tuple[Verb, ...]:
    if len(text) > MAX_CHARACTERS or text.count("(") > MAX_VERBS:
        raise ValueError(
            f"a schedule has at most {MAX_VERBS} verbs, in {MAX_CHARACTERS} characters"
        )
    malformed = ValueError(f"{text!r} is not a chain of verbs like 'tile(i, j, 32).vectorize(j)'")
    try:
        with warnings.catch_warnings(action="ignore"):
            node = ast.parse(f"({text}\n)", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise malformed from None
    verbs: list[Verb] = []
    while True:
        match node:
            case ast.Call(ast.Name(name), arguments, []):
                return (_verb(name, arguments), *reversed(verbs))
            case ast.Call(ast.Attribute(before, name), arguments, []):
                verbs.append(_verb(name, arguments))
                node = before
            case _:
                raise malformed


def _verb(name: str, arguments: list[ast.expr]) -> Verb:
    if name not in _USAGE:
        raise ValueError(f"there is no verb {name!r}; choose from {', '.join(_USAGE)}")
    action = Action(name)
    loops = tuple(argument.id for argument in arguments if isinstance(argument, ast.Name))
    numbers = tuple(map(_number, arguments[len(loops) :]))
    sizes = numbers * len(loops) if action is Action.TILE and len(numbers) == 1 else numbers
    fits = {
        Action.TILE: len(loops) == len(sizes) > 0 and min(sizes) > 0,
        Action.REORDER: len(loops) > 1 and not numbers,
        Action.SKEW: len(loops) == 2 and len(numbers) <= 1,
        Action.UNROLL: len(loops) == len(numbers) == 1 and 0 < numbers[0] <= MAX_UNROLL,
    }.get(action, len(loops) == 1 and not numbers)
    if not fits or 0 in numbers or len(set(loops)) < len(loops):
        raise ValueError(f"write {name} as {_USAGE[action]}")
    return Verb(action, loops, sizes)


def _number(node: ast.expr) -> int:
    """Return the value of an integer literal, or else 0, which no verb takes."""
    match node:
        case ast.UnaryOp(ast.USub(), ast.Constant() as positive):
            return -_number(positive)
        case ast.Constant(int(value)) if value > MAX_NUMBER:
            raise ValueError(f"a number in a schedule is at most {MAX_NUMBER}")
        case ast.Constant(int(value)):
            return int(value)
    return 0


def _read_file(path: str | os.PathLike[str]) -> JscopFile:
    with open(path, "rb") as file:
        return read_jscop(file.read(MAX_BYTES + 1), os.fspath(path))


def read_jscop(data: bytes, file: str) -> JscopFile:
    try:
        if len(data) > MAX_BYTES:
            raise ValueError(f"it is larger than {MAX_BYTES >> 20} MiB")
        document = json.loads(data)
        statements = _field(document, "statements", list)
        kernel, loop = None, str(document.get("name", ""))
        if "tilery" in document:
            if (version := _field(document["tilery"], "version", int)) != FORMAT_VERSION:
                raise ValueError(f"it has format version {version}, not {FORMAT_VERSION}")
            kernel = _field(document["tilery"], "kernel", str)
        return JscopFile(kernel, loop, tuple(map(_statement, statements)), file)
    except (ValueError, RecursionError) as error:
        raise ValueError(f"cannot read {file} as JSCoP: {error}") from None


def _statement(given: object) -> JscopStatement:
    accesses = tuple(
        (_field(access, "kind", str), _isl_text(access, "relation"))
        for access in _field(given, "accesses", list)
    )
    return JscopStatement(_isl_text(given, "domain"), _isl_text(given, "schedule"), accesses)


def _isl_text(holder: object, key: str) -> str:
    text: str = _field(holder, key, str)
    if len(text) > MAX_CHARACTERS:
        raise ValueError(f"a {key} is longer than {MAX_CHARACTERS} characters")
    if not _ISL_TEXT.fullmatch(text):
        raise ValueError(f"the {key} {text!r} has a character that isl's notation lacks")
    return text


def _field(holder: object, key: str, kind: type) -> Any:
    if not isinstance(holder, dict) or type(holder.get(key)) is not kind:
        raise ValueError(f'"{key}" is missing, or is no {kind.__name__}')
    return holder[key]
