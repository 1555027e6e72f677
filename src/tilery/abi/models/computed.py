"""Objects that Python makes as they leave compiled code, such as exceptions and their messages."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tilery.abi.models.records import RecordSig


@dataclass(frozen=True)
class Computed:
    """It stands for `function(argument)`, and is that by the time that Python sees it."""

    function: Callable[[Any], object]
    argument: object


class ComputedSig(RecordSig):
    cls = Computed
    fields = ("function", "argument")

    @classmethod
    def make(cls, *fields: Any) -> object:
        function, argument = fields
        return function(argument)
