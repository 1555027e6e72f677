"""What the parts of one split function share."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field

from tilery.fallback.ledger import Ledger
from tilery.options import Options


@dataclass(eq=False)
class Scope:
    options: Options
    cache: bool
    is_followed: bool  # The function has no decorator, so only what is hot is compiled.
    ledger: Ledger
    # This is the work of the regions that were left to the interpreter since they were not hot yet.
    cold_work: int = 0
    gain: int = 0  # This is the work that compiled code has done, or will do once it is hot.
    offers: list[Offer] = field(default_factory=list)
    rebuild: Callable[[], None] = lambda: None  # This drops the offers that have been closed.
    # The function has been passed other libraries' arrays of these classes.
    foreign_classes: set[type] = field(default_factory=set)
    meets_device_arrays: bool = False  # The interpreter would fetch their elements one by one.

    @property
    def has_device(self) -> bool:
        return self.options.target.has_device


class Offer:
    """A place where the residual function asks for compiled code, until that is closed for good."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.is_open = True
        self.misses = 0
        self.patience = 256  # It is closed after so many misses in a row.
        scope.offers.append(self)

    def miss(self, turns: int = 1) -> None:
        self.misses += turns
        if self.misses >= self.patience and self.is_open:
            # Those in the same loop are about to follow, and one new function does for them all.
            for offer in self.scope.offers:
                offer.is_open &= 2 * offer.misses < offer.patience
            self.scope.rebuild()
