"""Finds how a function's selections and loops nest."""

from __future__ import annotations

from tilery.spirv import Block, Function, Id


class Constructs:
    def __init__(self, function: Function) -> None:
        self._function = function
        headers = [block for block in function.blocks.values() if block.merge]
        self.merges = {header.merge_label for header in headers}
        self.continues = {header.continue_label for header in headers if header.is_loop}
        self.loop_exits = self.continues | {it.merge_label for it in headers if it.is_loop}
        # This maps each structurally reachable block to its innermost construct's header.
        self.around: dict[Id, Block | None] = {}
        dominators = function.structure.dominators
        for label in dominators.preorder:
            parent = function.blocks.get(dominators.parent[label])
            if parent and parent.merge and parent.merge_label != label:
                self.around[label] = parent
            else:
                self.around[label] = self.around[parent.label] if parent else None

    def count_plain_successors(self, block: Block) -> int:
        """Count the successors that neither break out of a loop nor continue it."""
        return sum(label not in self.loop_exits for label in block.successors)

    def has_early_exit(self, header: Block) -> bool:
        """Return whether a branch in the selection is legal only as it goes to the merge."""
        sources = self._function.flow.predecessors.get(header.merge_label, ())
        blocks = (self._function.blocks[label] for label in sources if label in self.around)
        return any(
            block.merge
            or self.count_plain_successors(block) > 1
            or self.around[block.label] is not header
            for block in blocks
            if block is not header
        )


def interior(function: Function, header: Block) -> list[Block]:
    """Return the blocks of a construct apart from its header, in the module's order."""
    labels = function.structure.dominators.dominated(header.label, without=header.merge_label)
    return sorted((function.blocks[label] for label in labels[1:]), key=lambda block: block.end)


def is_back_edge(function: Function, block: Block, target: Id) -> bool:
    return function.structure.dominators.dominates(target, block.label)
