"""Says whose rules a function's source follows."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Dialect:
    """A set of rules. It only names them, so that a cached call imports no part of the compiler."""

    name: str
    module: str  # Its `RULES` is an instance of `frontend.core.rules.Rules`.
    obeys_errstate: bool = True


PYTHON = Dialect("python", "tilery.frontend.core.rules")
