"""The places where a dialect may depart from Python. The frontend asks `b.rules` at each.

They hold only in the user's source. The library, compiled subset and all, has Python's rules.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cache
from importlib import import_module
from typing import Any, TypeVar

from tilery.abi.patches import without_patches
from tilery.dialect import Dialect
from tilery.errors import InternalError
from tilery.frontend.core.values import Value

F = TypeVar("F", bound=Callable[..., Any])
Rule = Callable[..., Value | None]


class Rules:
    """Python's rules. Another dialect overrides its methods, and replaces functions."""

    def __init__(self) -> None:
        self._functions: dict[object, Rule] = {}

    def replaces(self, *functions: object) -> Callable[[F], F]:
        """Register `rule(b, *args, **kwargs)` for functions or operators, ahead of the registry.

        The rule gets one type of each union at a time, and returns None to leave the call to the
        registry. Whatever it calls has Python's rules.
        """

        def register(rule: F) -> F:
            for function in functions:
                if self._functions.setdefault(function, rule) is not rule:
                    raise InternalError(f"{function} has a rule already")
            return rule

        return register

    def rule_for(self, function: object) -> Rule | None:
        """Return what replaces a function, if anything does."""
        return self._functions.get(function) if isinstance(function, Hashable) else None


RULES = Rules()


@cache
def rules_of(dialect: Dialect) -> Rules:
    with without_patches():
        rules: Rules = import_module(dialect.module).RULES
    return rules
