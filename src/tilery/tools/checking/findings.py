"""Lists what a comparison of compiled code with Python can find."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

WRONG_VALUE = "value"  # This is the symptom when neither side raises.


class Kind(Enum):
    SAME = "agrees with Python"
    TOO_LARGE = "is too large to interpret"
    UNDECIDED = "cannot be compared"
    REFUSED = "does not compile"
    DIFFERENT = "differs from Python"
    BROKEN = "breaks the compiler"
    CRASH = "crashes"
    HANG = "hangs"


@dataclass(frozen=True)
class Finding:
    kind: Kind
    detail: str = ""
    symptom: str = ""  # A reduction must keep this, as well as the kind.

    @property
    def is_fault(self) -> bool:
        return self.kind in (Kind.DIFFERENT, Kind.BROKEN, Kind.CRASH, Kind.HANG)

    def is_like(self, other: Finding) -> bool:
        return (self.kind, self.symptom) == (other.kind, other.symptom)

    def __bool__(self) -> bool:
        """Return whether the two runs were compared and agree."""
        return self.kind is Kind.SAME

    def __str__(self) -> str:
        return f"{self.kind.value}: {self.detail}" if self.detail else self.kind.value
