"""Structured control flow. SPIR-V leaves only the innermost construct; a flag leaves the rest."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property

from tilery.backends.vulkan.shader_module import ShaderModule
from tilery.ir.statements import Label
from tilery.ir.types import BOOL, UINT32
from tilery.spirv import Id


@dataclass
class _Construct:
    merge: Id
    label: Label | None
    # These outer labels are left from inside.
    pending_labels: set[Label] = field(default_factory=set)


class StructuredFlow:
    def __init__(self, code: ShaderModule) -> None:
        self._c = code
        self._open: list[_Construct] = []
        self._numbers: dict[Label, int] = {}

    @cached_property
    def _pending_exit(self) -> Id:
        """The variable that holds the number of the label that is being left, or 0."""
        b, word = self._c.b, self._c.type(UINT32)
        pointer = b.emit("OpTypePointer", "Function", word)
        return b.emit("OpVariable", pointer, "Function", self._c.constant(0))

    def branch(self, condition: Id, *sides: Callable[[], None]) -> None:
        c = self._c
        labels, merge = [c.b.new_id() for _ in sides], c.b.new_id()
        c.b.emit("OpSelectionMerge", merge, "None")
        c.end("OpBranchConditional", condition, *labels)
        for label, side in zip(labels, sides, strict=True):
            c.b.label(label)
            side()
            c.jump(merge)
        c.b.label(merge)

    @contextmanager
    def loop(
        self, goes_on: Callable[[], Id], advance: Callable[[], None], hint: str = "None"
    ) -> Iterator[None]:
        c = self._c
        header, test, body, following, merge = (c.b.new_id() for _ in range(5))
        c.jump(header)
        c.b.label(header)
        c.b.emit("OpLoopMerge", merge, following, hint)
        c.jump(test)
        c.b.label(test)
        c.end("OpBranchConditional", goes_on(), body, merge)
        c.b.label(body)
        with self._within(_Construct(merge, None)):
            yield
            c.jump(following)
            c.b.label(following)
            advance()
            c.jump(header)

    @contextmanager
    def labelled(self, label: Label) -> Iterator[None]:
        c = self._c
        body, merge = c.b.new_id(), c.b.new_id()
        c.b.emit("OpSelectionMerge", merge, "None")
        c.end("OpSwitch", c.constant(0), body)
        c.b.label(body)
        with self._within(_Construct(merge, label)):
            yield
            c.jump(merge)

    def leave(self, label: Label) -> None:
        c, innermost = self._c, self._open[-1]
        if innermost.label is not label:
            number = self._numbers.setdefault(label, len(self._numbers) + 1)
            c.b.emit("OpStore", self._pending_exit, c.constant(number))
            innermost.pending_labels.add(label)
        c.jump(innermost.merge)

    @contextmanager
    def _within(self, construct: _Construct) -> Iterator[None]:
        c = self._c
        self._open.append(construct)
        yield
        self._open.pop()
        c.b.label(construct.merge)
        if not construct.pending_labels:
            return
        outer, number = self._open[-1], c.op("Load", UINT32, self._pending_exit)
        with c.when(c.op("INotEqual", BOOL, number, c.constant(0))):
            if outer.label in construct.pending_labels:
                arrived = c.op("IEqual", BOOL, number, c.constant(self._numbers[outer.label]))
                number = c.select(UINT32, arrived, c.constant(0), number)
                c.b.emit("OpStore", self._pending_exit, number)
            c.jump(outer.merge)
        outer.pending_labels |= construct.pending_labels - {outer.label}
