"""Finds functions, or parts of their signatures, to remove."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.draft import Draft, ImpossibleEditError, Opportunity
from tilery.reduce.spirv.placeholders import any_return
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Function, Id, Instruction
from tilery.spirv.module import NO_ID


def remove_function(subject: Subject) -> Iterator[Opportunity]:
    """Remove a function that nothing uses."""
    for function in subject.removable_functions():
        if all(use.position in function.span for use in subject.real_uses(function.id)):
            yield partial(_remove, function)


def called_function(subject: Subject) -> Iterator[Opportunity]:
    """Remove a function, and all calls of it."""
    for function in subject.removable_functions():
        if subject.calls(function):
            yield partial(_remove, function)


def empty_function(subject: Subject) -> Iterator[Opportunity]:
    """Replace a function's body by a return."""
    for function in subject.editable_functions():
        if len(function.blocks) > 1:
            yield partial(_empty, function)


def entry_point(subject: Subject) -> Iterator[Opportunity]:
    """Remove one of several entry points, with its execution modes."""
    if len(subject.entry_points) > 1:
        for position, instruction in subject.editable_globals():
            if instruction.op == "OpEntryPoint":
                yield partial(_remove_entry_point, position)


def parameter(subject: Subject) -> Iterator[Opportunity]:
    for function in subject.removable_functions():
        if (calls := subject.calls(function)) is not None:
            # From the last, so that removing one leaves the others' numbers as they were.
            for number in reversed(range(len(function.parameters))):
                yield partial(_remove_parameter, function, calls, number)


def return_value(subject: Subject) -> Iterator[Opportunity]:
    for function in subject.removable_functions():
        returns = subject.instructions[function.span.start].type
        calls = subject.calls(function)
        if calls is not None and subject.op_of(returns) != "OpTypeVoid":
            yield partial(_return_nothing, function, calls)


def _remove(function: Function, draft: Draft) -> None:
    draft.remove(*function.span, *(draft.subject.calls(function) or ()))


def _empty(function: Function, draft: Draft) -> None:
    body = range(function.entry.body.start, function.span[-1])
    draft.remove(*(position for position in body if not draft.subject.is_pinned(position)))
    draft.put(function.entry.end, any_return(draft, function))


def _remove_entry_point(position: int, draft: Draft) -> None:
    subject = draft.subject
    if not any(draft.get(other) for other in subject.entry_points if other != position):
        return
    draft.remove(position)
    users = [use.position for use in subject.uses(subject.instructions[position].operands[1])]
    if not any(subject.instructions[at].op == "OpEntryPoint" and draft.get(at) for at in users):
        draft.remove(*(at for at in users if "ExecutionMode" in subject.instructions[at].op))


def _remove_parameter(function: Function, calls: list[int], number: int, draft: Draft) -> None:
    _change_signature(function, draft, 1 + number)
    draft.remove(draft.subject.positions[function.parameters[number]])
    for call in calls:
        draft.splice(call, 1 + number, 2 + number)


def _return_nothing(function: Function, calls: list[int], draft: Draft) -> None:
    void = draft.declare(Instruction("OpTypeVoid"))
    _change_signature(function, draft, 0, void)
    for block in function.blocks.values():
        if block.terminator.op == "OpReturnValue":
            draft.put(block.end, Instruction("OpReturn"))
    for position in calls:
        call = draft.subject.instructions[position]
        draft.put(position, call._replace(type=void, result=draft.new_id()))


def _change_signature(function: Function, draft: Draft, slot: int, *replacement: Id) -> None:
    header = draft.get(function.span.start)
    old = draft.definition(header.operands[1]) if header else None
    if header is None or old is None or old.op != "OpTypeFunction" or slot >= len(old.operands):
        raise ImpossibleEditError
    new = old.spliced(slot, slot + 1, *replacement)._replace(result=NO_ID)
    header = header.spliced(1, 2, draft.declare(new))
    draft.put(function.span.start, header._replace(type=Id(new.operands[0])))
