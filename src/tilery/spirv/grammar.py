"""What operands each instruction takes, from the table in grammar.txt.

A kind of operand is the name of an enumeration, or one of:

    type, result   the result's type and id
    id, fixed      an id; `fixed` is a scope or memory semantics, so a constant
    word, string   literals
    number, case   literals as wide as the result's type, and as a switch's selector
    extended       an instruction of an extended set, whose own operands follow
    opcode         likewise, an instruction of the core

`a+b` is a pair, `a?` may be left out and `a*` repeats.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from importlib.resources import files
from typing import NamedTuple


class Entry(NamedTuple):
    """Describes an instruction, or a choice in an enumeration."""

    name: str
    number: int
    category: str
    operands: tuple[str, ...]


@dataclass
class Table:
    is_mask: bool
    by_name: dict[str, Entry] = field(default_factory=dict)
    by_number: dict[int, Entry] = field(default_factory=dict)

    def entries(self, word: int) -> list[Entry]:
        """Return what the word chooses. Raise KeyError if the grammar has no such choice."""
        if self.is_mask and word:
            return [self.by_number[1 << bit] for bit in range(32) if word >> bit & 1]
        return [self.by_number[word]]


def _load() -> tuple[dict[str, Table], dict[str, Table]]:
    sets: dict[str, Table] = {}
    enumerations: dict[str, Table] = {}
    for line in files(__package__).joinpath("grammar.txt").read_text("utf-8").splitlines():
        if line.startswith("["):
            section, title = line.strip("[]").split()
            table = Table(is_mask=section == "bits")
            (sets if section == "instructions" else enumerations)[title] = table
        elif not line.startswith("#"):
            aliases, number, category, *operands = line.split()
            names = aliases.split(",")
            entry = Entry(names[0], int(number), category, tuple(operands))
            table.by_name.update(dict.fromkeys(names, entry))
            table.by_number.setdefault(entry.number, entry)
    return sets, enumerations


EXTENDED_SETS, ENUMERATIONS = _load()
CORE = EXTENDED_SETS.pop("core")

TERMINATORS = frozenset(
    {
        "OpBranch",
        "OpBranchConditional",
        "OpSwitch",
        "OpReturn",
        "OpReturnValue",
        "OpKill",
        "OpUnreachable",
        "OpTerminateInvocation",
        "OpIgnoreIntersectionKHR",
        "OpTerminateRayKHR",
        "OpEmitMeshTasksEXT",
        "OpAbortKHR",
    }
)
MERGES = frozenset({"OpSelectionMerge", "OpLoopMerge"})
LINES = frozenset({"OpLine", "OpNoLine"})


def enumerant(kind: str, name: str) -> int:
    """Return a choice's number. For example, `enumerant("StorageClass", "Function")` is 7."""
    return ENUMERATIONS[kind].by_name[name].number


FUNCTION_STORAGE = enumerant("StorageClass", "Function")


class Operands:
    """Gives the kinds of an instruction's operands in turn, as some depend on earlier ones."""

    def __init__(self, op: str, extended_set: str = "") -> None:
        self._extended = EXTENDED_SETS.get(extended_set)
        self._pending: list[str] = []
        self._expect(CORE.by_name[op].operands)

    def next(self) -> str | None:
        if not self._pending:
            return None
        kind = self._pending[-1] if self._pending[-1].endswith("*") else self._pending.pop()
        first, *rest = kind.rstrip("?*").split("+")
        self._pending += rest
        return first

    def table(self, kind: str) -> Table | None:
        """Return the table of names for an operand of this kind, if it has names."""
        return {"opcode": CORE, "extended": self._extended}.get(kind, ENUMERATIONS.get(kind))

    def choose(self, kind: str, entries: list[Entry]) -> None:
        """Expect the operands that these choices bring."""
        if kind == "extended":
            self._pending.clear()
        for entry in reversed(entries):
            self._expect(entry.operands)

    @property
    def missing(self) -> list[str]:
        return [kind for kind in reversed(self._pending) if kind[-1] not in "?*"]

    def _expect(self, kinds: tuple[str, ...]) -> None:
        self._pending += [kind for kind in reversed(kinds) if kind not in ("type", "result")]
