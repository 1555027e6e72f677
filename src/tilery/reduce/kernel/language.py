"""Presents a case to the engine. Its code shrinks as any Python does, and so does its data."""

from __future__ import annotations

import ast
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

from tilery.options import Options, Tuning
from tilery.reduce.kernel import data
from tilery.reduce.kernel.case import Case
from tilery.reduce.kernel.data import Change
from tilery.reduce.language import Finder, Language
from tilery.reduce.python.edits import Edit
from tilery.reduce.python.inlining import remove_parameters
from tilery.reduce.python.language import LARGE_CUTS, SMALL_CUTS, Script
from tilery.reduce.python.statements import read_names
from tilery.tools.checking.arguments import arrays_in

Opportunity = Edit | Change


@dataclass(frozen=True)
class CaseVariant:
    case: Case

    @cached_property
    def code(self) -> Script:
        return Script(self.case.code.encode(), is_run=True)

    @cached_property
    def script(self) -> bytes:
        return self.case.script().encode()


def _on_code(finder: Finder[ast.Module, Edit]) -> Finder[CaseVariant, Opportunity]:
    return lambda draft: finder(draft.code.tree)


def _on_data(finder: Finder[Case, Change]) -> Finder[CaseVariant, Opportunity]:
    return lambda draft: finder(draft.case)


def _plain_options(case: Case) -> Iterator[Change]:
    """Reset the options, so that the report needs nothing but the decorator."""
    yield lambda case: replace(case, options=replace(case.options, tuning=Tuning()))
    yield lambda case: replace(case, options=Options(case.options.cpu), splits=False)


def _drop_unused(case: Case) -> Iterator[Change]:
    yield partial(_without_unused, is_parameter=True)
    yield partial(_without_unused, is_parameter=False)


def _without_unused(case: Case, *, is_parameter: bool) -> Case:
    tree = ast.parse(case.code)
    read = read_names(tree)
    if not is_parameter:
        return replace(case, data={name: case.data[name] for name in case.data if read[name]})
    args = case.args
    for function in tree.body:
        if isinstance(function, ast.FunctionDef) and function.name == case.name:
            read, parameters = read_names(function), function.args.args
            kept = [pair for pair in zip(parameters, args, strict=False) if read[pair[0].arg]]
            function.args.args, args = [pair[0] for pair in kept], tuple(pair[1] for pair in kept)
    return replace(case, code=f"{ast.unparse(tree)}\n", args=args)


class Cases(Language[CaseVariant, Opportunity]):
    """Shrinks the data first, since small data makes every later test quick."""

    suffix = ".py"
    long_shots = tuple(_on_code(it) for it in SMALL_CUTS if it is not remove_parameters)
    finders = (
        *map(_on_data, (data.shrink_extents, _plain_options)),
        *map(_on_code, LARGE_CUTS),
        *long_shots,
        *map(_on_data, (_drop_unused, data.shrink_each_value, data.simplify_arrays)),
    )

    def __init__(self, start: CaseVariant) -> None:
        self._start = start

    def read(self, data: bytes) -> CaseVariant:
        return self._start

    def write(self, program: CaseVariant) -> bytes:
        return program.script

    def apply(self, program: CaseVariant, opportunities: Sequence[Opportunity]) -> CaseVariant:
        case = program.case
        if edits := [edit for edit in opportunities if isinstance(edit, Mapping)]:
            return CaseVariant(replace(case, code=program.code.edited(edits).data.decode()))
        for change in opportunities:
            case = case if isinstance(change, Mapping) else change(case)
        return CaseVariant(case)

    def change(self, old: CaseVariant, new: CaseVariant) -> Hashable | None:
        return old.code.change_to(new.code) if old.case.code != new.case.code else None

    def size(self, program: CaseVariant) -> tuple[int, ...]:
        values = data.leaves(program.case)
        elements = sum(array.size for array in arrays_in(tuple(values)))
        counts = sum(abs(value) for value in values if type(value) is int)
        return *program.code.size, elements, counts, len(program.script)

    def describe(self, program: CaseVariant) -> str:
        return str(program.code)
