"""Collects the edits that a chunk of opportunities makes to a module."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property

from tilery.reduce.spirv.subject import Subject, is_mention
from tilery.spirv import Block, Function, Id, Instruction
from tilery.spirv.grammar import TERMINATORS, enumerant
from tilery.spirv.module import NO_ID

ID_LIMIT = 0x3FFFFF  # This is the largest bound that every consumer accepts.
_ALWAYS_LISTED = (enumerant("StorageClass", "Input"), enumerant("StorageClass", "Output"))


class ImpossibleEditError(Exception):
    """The draft needs something that the user's options or the language rule out."""


class Draft:
    """Holds pending edits. Positions always refer to the subject, whatever has been edited.

    An edit need not be complete: `repair` mends phis, and the uses and names of what is gone.
    """

    def __init__(self, subject: Subject) -> None:
        self.subject = subject
        self.reshaped: set[Id] = set()  # Dominance must be checked again in these functions.
        self._changed: dict[int, Instruction | None] = {}
        self._inserted: dict[int, list[Instruction]] = defaultdict(list)
        self._substitutes: dict[int, Id] = {}
        self._claimed: set[Hashable] = set()
        self._declared: dict[tuple[int, Instruction], Id] = {}
        self._added: dict[int, Instruction] = {}
        self._bound = subject.module.bound

    def get(self, position: int) -> Instruction | None:
        """Return the instruction as it is now, or None if it is gone."""
        return self._changed.get(position, self.subject.instructions[position])

    def definition(self, value: int) -> Instruction | None:
        position = self.subject.positions.get(Id(value))
        return self._added.get(value) if position is None else self.get(position)

    def is_intact(self, *positions: int) -> bool:
        return not any(position in self._changed for position in positions)

    def claim(self, *things: Hashable) -> bool:
        """Reserve these for one opportunity. Return False if another has any of them."""
        if not self._claimed.isdisjoint(things):
            return False
        self._claimed.update(things)
        return True

    def put(self, position: int, instruction: Instruction | None) -> None:
        self._changed[position] = instruction
        if self.subject.instructions[position].op in TERMINATORS:
            self.recheck(position)

    def recheck(self, position: int) -> None:
        """Note that values in this position's function may no longer dominate their uses."""
        if function := self.subject.function_at[position]:
            self.reshaped.add(function.id)

    def remove(self, *positions: int) -> None:
        for position in positions:
            self.put(position, None)

    def splice(self, position: int, start: int, stop: int, *operands: int) -> None:
        """Replace some operands of an instruction, unless it is gone."""
        if instruction := self.get(position):
            self.put(position, instruction.spliced(start, stop, *operands))

    def insert(self, position: int, instructions: Iterable[Instruction]) -> None:
        """Insert instructions before the position, and after those inserted there earlier."""
        self._inserted[position] += instructions

    def take(self, positions: Iterable[int]) -> list[Instruction]:
        """Cut out what these positions hold now."""
        taken: list[Instruction] = []
        for position in positions:
            taken += self._inserted.pop(position, ())
            if instruction := self.get(position):
                taken.append(instruction)
            self.remove(position)
        return taken

    def branch(self, block: Block, target: int) -> None:
        self.put(block.end, Instruction("OpBranch", (target,)))

    def drop_merge(self, block: Block) -> None:
        if block.merge:
            self.remove(block.merge_position)

    def substitute(self, old: Id, new: int) -> None:
        """Replace every real use of `old` by `new`."""
        if (final := self.resolve(Id(new))) != old:
            self._substitutes[old] = final

    def resolve(self, value: Id) -> Id:
        while value in self._substitutes:
            value = self._substitutes[value]
        return value

    def resolved(self, instruction: Instruction) -> Instruction:
        """Return the instruction with the substitutions made."""
        if self._substitutes.keys().isdisjoint((instruction.type, *instruction.operands)):
            return instruction
        operands = tuple(
            self.resolve(it) if type(it) is Id and not is_mention(instruction, slot) else it
            for slot, it in enumerate(instruction.operands)
        )
        return instruction._replace(operands=operands, type=self.resolve(instruction.type))

    def new_id(self) -> Id:
        if self._bound >= ID_LIMIT:
            return next(self._unused_ids)
        self._bound += 1
        return Id(self._bound - 1)

    def declare(self, wanted: Instruction, function: Function | None = None) -> Id:
        """Return the id of such a global, or variable of `function`. Add one if need be."""
        scope = function.id if function else NO_ID
        found = self._declared.get((scope, wanted)) or self._declarations.get((scope, wanted))
        if found and self.definition(found):
            return found
        result = self._declared[scope, wanted] = self.new_id()
        self._added[result] = wanted._replace(result=result)
        position = function.entry.body.start if function else self.subject.first_function
        self.insert(position, [self._added[result]])
        return result

    def expose(self, variable: Id, storage: int) -> None:
        """List a global variable in the entry points' interfaces, if the language asks for it."""
        if self.subject.module.version < (1, 4) and storage not in _ALWAYS_LISTED:
            return
        for position in self.subject.entry_points:
            entry = self.get(position)
            if entry and variable not in entry.ids():
                if self.subject.target_function:
                    raise ImpossibleEditError
                self.put(position, entry.with_operands(*entry.operands, variable))

    def result(self) -> Subject:
        if not (self._changed or self._inserted or self._substitutes):
            return self.subject
        instructions = self._instructions()
        if self._substitutes:
            instructions = map(self.resolved, instructions)
        module = replace(self.subject.module, instructions=tuple(instructions), bound=self._bound)
        return self.subject.derive(module)

    def _instructions(self) -> Iterator[Instruction]:
        original, start = self.subject.instructions, 0
        for position in sorted(self._changed.keys() | self._inserted.keys()):
            yield from original[start:position]
            yield from self._inserted.get(position, ())
            start = position + (position in self._changed)
            if changed := self._changed.get(position):
                yield changed
        yield from original[start:]

    @cached_property
    def _declarations(self) -> dict[tuple[int, Instruction], Id]:
        found: dict[tuple[int, Instruction], Id] = {}
        for result, position in self.subject.positions.items():
            function = self.subject.function_at[position]
            instruction = self.subject.instructions[position]
            if (function is None or instruction.op == "OpVariable") and self.is_intact(position):
                scope = function.id if function else NO_ID
                found.setdefault((scope, instruction._replace(result=NO_ID)), result)
        return found

    @cached_property
    def _unused_ids(self) -> Iterator[Id]:
        ids = map(Id, range(ID_LIMIT - 1, 0, -1))
        return (it for it in ids if it not in self.subject.positions and not self.subject.uses(it))


# An opportunity edits a draft, if the earlier ones of its chunk have left that possible.
Opportunity = Callable[[Draft], None]
