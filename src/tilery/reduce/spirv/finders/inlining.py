"""Finds functions whose body can move into the caller."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from tilery.reduce.spirv.constructs import Constructs
from tilery.reduce.spirv.draft import Draft, Opportunity
from tilery.reduce.spirv.placeholders import any_return
from tilery.reduce.spirv.subject import Subject
from tilery.spirv import Block, Function, Id, Instruction
from tilery.spirv.grammar import FUNCTION_STORAGE
from tilery.spirv.module import NO_ID


def inline_function(subject: Subject) -> Iterator[Opportunity]:
    """Inline a function with one call. One with none moves to the start of an entry point.

    Inlining a function with several calls would make the module larger.
    """
    entries = (subject.instructions[position].operands[1] for position in subject.entry_points)
    main = subject.functions.get(Id(next(entries, NO_ID)))
    for callee in subject.removable_functions():
        calls = subject.calls(callee)
        if not callee.blocks or calls is None or len(calls) > 1:
            continue
        for site in calls or ([main.entry.merge_position] if main and main.blocks else []):
            caller, block = subject.function_at[site], subject.block_at[site]
            if caller is None or block is None or caller is callee:
                continue
            # A loop's header cannot be split: its label and its merge belong together.
            if len(callee.blocks) == 1 or not block.is_loop:
                yield partial(_inline, callee, caller, block, site)


def _inline(callee: Function, caller: Function, block: Block, site: int, draft: Draft) -> None:
    if not draft.claim(callee.id, caller.id):
        return
    subject = draft.subject
    last = _exit(callee)
    call = subject.instructions[site]
    if call.op == "OpFunctionCall":
        draft.remove(site)
        for parameter, argument in zip(callee.parameters, call.operands[1:], strict=False):
            draft.substitute(parameter, argument)
        if last and last.terminator.op == "OpReturnValue":
            draft.substitute(call.result, last.terminator.operands[0])
    else:
        _expose_globals(callee, draft)

    variables = [at for at in callee.entry.body if subject.instructions[at].op == "OpVariable"]
    draft.insert(caller.entry.body.start, draft.take(variables))
    draft.insert(site, _body(callee, last, caller, draft))
    draft.substitute(callee.entry.label, block.label)
    draft.remove(*callee.span)
    draft.recheck(site)

    rest = last.label if last else draft.new_id()
    if last is None:
        draft.insert(site, [Instruction("OpLabel", result=rest)])
    for position, slot in subject.uses(block.label):
        if subject.instructions[position].op == "OpPhi" and slot is not None:
            draft.splice(position, slot, slot + 1, rest)


def _exit(callee: Function) -> Block | None:
    """Return the block that the caller's code will follow: a return outside all constructs."""
    for label, header in Constructs(callee).around.items():
        if header is None and callee.blocks[label].terminator.op.startswith("OpReturn"):
            return callee.blocks[label]
    return None


def _body(
    callee: Function, last: Block | None, caller: Function, draft: Draft
) -> list[Instruction]:
    """Return the code without its first label or last return. Early returns leave the caller."""
    draft.remove(callee.entry.span.start)
    code = []
    if last is not callee.entry:  # Otherwise no other block is reachable.
        for block in callee.blocks.values():
            if block is not last:
                if block.terminator.op.startswith("OpReturn"):
                    draft.put(block.end, any_return(draft, caller))
                code += draft.take(block.span)
    return code + (draft.take(last.span[:-1]) if last else [])


def _expose_globals(function: Function, draft: Draft) -> None:
    for position in function.span:
        for value in draft.subject.instructions[position].ids():
            match draft.subject.definition(value):
                case Instruction("OpVariable", (storage, *_)) if storage != FUNCTION_STORAGE:
                    draft.expose(value, storage)
