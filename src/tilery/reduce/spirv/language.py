"""Presents SPIR-V to the engine."""

from __future__ import annotations

from collections.abc import Sequence

from tilery import spirv
from tilery.reduce.language import Language, ReductionError
from tilery.reduce.spirv import finders
from tilery.reduce.spirv.draft import Draft, ImpossibleEditError, Opportunity
from tilery.reduce.spirv.repair import repair
from tilery.reduce.spirv.size import size
from tilery.reduce.spirv.subject import Subject
from tilery.reduce.spirv.validator import Validator
from tilery.spirv.module import MAGIC, pack, unpack


class Spirv(Language[Subject, Opportunity]):
    """With `validator_options=None`, nothing is validated."""

    suffix = ".spv"

    def __init__(
        self,
        *,
        target_function: int = 0,
        allow_undef: bool = True,
        validator_options: Sequence[str] | None = (),
    ) -> None:
        self._target_function = target_function
        self._allow_undef = allow_undef
        self._validator = None if validator_options is None else Validator(validator_options)
        self.finders = [it for it in finders.ALL if self._validator or it not in finders.BLIND]
        self.guessers = frozenset(finders.ALL) - finders.CLASSIC

    def read(self, data: bytes) -> Subject:
        try:
            subject = Subject(spirv.read(data), self._target_function, self._allow_undef)
        except spirv.FormatError as error:
            raise ReductionError(str(error)) from None
        if self._target_function and self._target_function not in subject.functions:
            known = ", ".join(str(int(function)) for function in subject.functions) or "none"
            raise ReductionError(
                f"--target-function={self._target_function} is not the id of a function\n"
                f"The functions are: {known}."
            )
        return subject

    def write(self, program: Subject) -> bytes:
        return spirv.write(program.module)

    def apply(self, program: Subject, opportunities: Sequence[Opportunity]) -> Subject:
        draft = Draft(program)
        try:
            for opportunity in opportunities:
                opportunity(draft)
            return repair(draft)
        except ImpossibleEditError:
            return program

    def size(self, program: Subject) -> tuple[int, ...]:
        return size(program)

    def describe(self, program: Subject) -> str:
        return f"{len(program.instructions)} instructions"

    def problem(self, data: bytes) -> str | None:
        if self._validator is None:
            return None
        if data.startswith(MAGIC.to_bytes(4, "big")):
            # spirv-val misreads the strings in a big-endian module.
            data = pack(unpack(data, "big"), "little")
        return self._validator.problem(data)
