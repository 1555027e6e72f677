"""Indexes functions, blocks, definitions and uses by their positions among the instructions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from tilery.spirv.flow import FlowGraph
from tilery.spirv.grammar import LINES, MERGES, TERMINATORS
from tilery.spirv.module import NO_ID, Id, Instruction, Module


class Use(NamedTuple):
    position: int
    operand: int | None  # This is None for a use as the result's type.


@dataclass(frozen=True, eq=False)
class Block:
    label: Id
    span: range  # This runs from the label to the terminator.
    terminator: Instruction
    merge: Instruction | None  # Only the header of a selection or a loop has one.
    merge_position: int  # Without a merge, this is the terminator's position.

    @property
    def end(self) -> int:
        return self.span[-1]

    @property
    def body(self) -> range:
        """Return the positions of the code, without the label, merge and terminator."""
        return range(self.span.start + 1, self.merge_position)

    @property
    def successors(self) -> list[Id]:
        ids = self.terminator.ids()
        if self.terminator.op in ("OpBranchConditional", "OpSwitch"):
            return list(dict.fromkeys(ids[1:]))
        return ids if self.terminator.op == "OpBranch" else []

    @property
    def has_equal_targets(self) -> bool:
        return self.terminator.op == "OpBranchConditional" and len(self.successors) == 1

    @property
    def merge_label(self) -> Id:
        return Id(self.merge.operands[0]) if self.merge else NO_ID

    @property
    def continue_label(self) -> Id:
        return Id(self.merge.operands[1]) if self.merge and self.is_loop else NO_ID

    @property
    def is_loop(self) -> bool:
        return self.merge is not None and self.merge.op == "OpLoopMerge"


@dataclass(eq=False)
class Function:
    id: Id
    span: range  # This runs from OpFunction to OpFunctionEnd.
    parameters: list[Id] = field(default_factory=list)
    blocks: dict[Id, Block] = field(default_factory=dict)  # These are keyed by label, in order.

    @property
    def entry(self) -> Block:
        return next(iter(self.blocks.values()))

    @cached_property
    def flow(self) -> FlowGraph:
        return FlowGraph({label: block.successors for label, block in self.blocks.items()})

    @cached_property
    def structure(self) -> FlowGraph:
        """Return the flow graph, with edges from each header to its merge and continue target."""
        return FlowGraph(
            {
                label: [*block.successors, *(block.merge.ids() if block.merge else ())]
                for label, block in self.blocks.items()
            }
        )


class Index:
    def __init__(self, module: Module) -> None:
        self.module = module
        self.instructions = module.instructions
        self.positions = {it.result: at for at, it in enumerate(self.instructions) if it.result}
        self.functions: dict[Id, Function] = {}
        self.function_at: list[Function | None] = [None] * len(self.instructions)
        self.block_at: list[Block | None] = [None] * len(self.instructions)
        start = 0
        for position, instruction in enumerate(self.instructions):
            if instruction.op == "OpFunction":
                start = position
            elif instruction.op == "OpFunctionEnd":
                self._add_function(range(start, position + 1))

    def definition(self, value: int) -> Instruction | None:
        position = self.positions.get(Id(value))
        return None if position is None else self.instructions[position]

    def type_of(self, value: int) -> Id:
        """Return a value's type, or NO_ID for what is no value: a type, label or function."""
        definition = self.definition(value)
        return definition.type if definition and definition.op != "OpFunction" else NO_ID

    def uses(self, value: int) -> Sequence[Use]:
        return self._uses.get(value, ())

    @cached_property
    def _uses(self) -> dict[int, list[Use]]:
        uses = defaultdict(list)
        for position, instruction in enumerate(self.instructions):
            if instruction.type:
                uses[int(instruction.type)].append(Use(position, None))
            for slot, operand in enumerate(instruction.operands):
                if type(operand) is Id:
                    uses[operand].append(Use(position, slot))
        return uses

    def _add_function(self, span: range) -> None:
        function = Function(self.instructions[span.start].result, span)
        self.functions[function.id] = function
        self.function_at[span.start : span.stop] = [function] * len(span)
        start = 0
        for position in span:
            instruction = self.instructions[position]
            if instruction.op == "OpFunctionParameter":
                function.parameters.append(instruction.result)
            elif instruction.op == "OpLabel":
                start = position
            elif instruction.op in TERMINATORS:
                block = self._block(range(start, position + 1))
                function.blocks[block.label] = block
                self.block_at[start : position + 1] = [block] * len(block.span)

    def _block(self, span: range) -> Block:
        label, terminator = self.instructions[span.start].result, self.instructions[span[-1]]
        before = next(at for at in reversed(span[:-1]) if self.instructions[at].op not in LINES)
        if self.instructions[before].op in MERGES:
            return Block(label, span, terminator, self.instructions[before], before)
        return Block(label, span, terminator, None, span[-1])
