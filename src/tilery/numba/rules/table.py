"""The one object through which the frontend asks for Numba's rules."""

from __future__ import annotations

from tilery.frontend.core.rules import Rules


class NumbaRules(Rules):
    """Each other file of this package registers some of its rules."""


RULES = NumbaRules()
