"""Code that is given as LLVM's own IR, and that the CPU's back end inlines."""

from __future__ import annotations

from dataclasses import dataclass, field

from tilery.ir.types import Type


@dataclass(frozen=True)
class Snippet:
    """An LLVM module that defines one function. Snippets of one name are the same code.

    The function takes machine scalars, with a bool as one bit and a float16 as its bits. It returns
    nothing, its one result, or a struct of several.
    """

    name: str
    text: str = field(compare=False, repr=False)
    results: tuple[Type, ...] = field(compare=False, repr=False)
