"""Makes new modules. Instructions may come in any order of sections."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain

from tilery.spirv.grammar import CORE, FUNCTION_STORAGE, Operands, Table
from tilery.spirv.module import NO_ID, Id, Instruction, Module, decode_string, encode_string
from tilery.spirv.numbers import encode_number

Operand = int | float | str

# A module starts with these sections. Annotations, declarations and functions follow.
_PREAMBLE = (
    "OpCapability",
    "OpExtension",
    "OpExtInstImport",
    "OpMemoryModel",
    "OpEntryPoint",
    "OpExecutionMode",
    "OpExecutionModeId",
    "OpString",
    "OpSourceExtension",
    "OpSource",
    "OpName",
    "OpMemberName",
    "OpModuleProcessed",
)


class Builder:
    def __init__(self, version: tuple[int, int] = (1, 3)) -> None:
        self._version = version
        self._bound = 1
        self._sections: dict[str, list[Instruction]] = {
            name: [] for name in (*_PREAMBLE, "annotations", "declarations", "functions")
        }
        self._definitions: dict[int, Instruction] = {}
        self._shared: dict[Instruction, Id] = {}
        self._code: list[Instruction] | None = None
        self._variables: list[Instruction] = []
        self.current_block = NO_ID

    def new_id(self) -> Id:
        """Return an id to use now and to define later, by `result=` or `label`."""
        self._bound += 1
        return Id(self._bound - 1)

    def emit(self, op: str, *operands: Operand, result: Id = NO_ID) -> Id:
        """Add an instruction to its section, and return its result.

        The result's type, if any, is the first operand. Choices go by name: "Function",
        "Volatile|Aligned". What is not code is made once, however often it is asked for; give
        `result=new_id()` for a separate copy, such as a struct with its own decorations.
        """
        instruction = self._encode(op, operands)
        section = self._section(instruction)
        is_shared = not result and section is not self._code and _can_share(instruction)
        if is_shared and instruction in self._shared:
            return self._shared[instruction]
        if "result" in CORE.by_name[op].operands:
            result = result or self.new_id()
            self._definitions[result] = instruction
        if is_shared:
            self._shared[instruction] = result
        section.append(instruction._replace(result=result))
        return result

    def constant(self, type_id: Id, value: float) -> Id:
        """Return a Boolean, integer or float constant, as the type says."""
        if self._definitions[type_id].op == "OpTypeBool":
            return self.emit("OpConstantTrue" if value else "OpConstantFalse", type_id)
        return self.emit("OpConstant", type_id, value)

    def variable(self, storage: str, type_id: Id) -> Id:
        """Return a pointer to a new variable. "Function" storage goes in the first block."""
        return self.emit("OpVariable", self.emit("OpTypePointer", storage, type_id), storage)

    def glsl(self, name: str, type_id: Id, *operands: Id) -> Id:
        """Emit an instruction of GLSL.std.450, such as "Sqrt"."""
        imported = self.emit("OpExtInstImport", "GLSL.std.450")
        return self.emit("OpExtInst", type_id, imported, name, *operands)

    def label(self, label: Id = NO_ID) -> Id:
        """Start a block."""
        self.current_block = self.emit("OpLabel", result=label)
        return self.current_block

    def type_of(self, value: Id) -> Id:
        return self._definitions[value].type

    @contextmanager
    def function(self, returns: Id, *parameters: Id) -> Iterator[tuple[Id, list[Id]]]:
        """Give the function's id and its parameters, with its first block started.

        Another function may be defined in the middle of this one.
        """
        outer = self._code, self._variables, self.current_block
        code: list[Instruction] = []
        self._code, self._variables = code, []
        signature = self.emit("OpTypeFunction", returns, *parameters)
        function = self.emit("OpFunction", returns, "None", signature)
        values = [self.emit("OpFunctionParameter", parameter) for parameter in parameters]
        self.label()
        start = len(code)
        yield function, values
        self.emit("OpFunctionEnd")
        code[start:start] = self._variables
        self._sections["functions"] += code
        self._code, self._variables, self.current_block = outer

    def module(self) -> Module:
        return Module(tuple(chain(*self._sections.values())), self._bound, self._version)

    def _section(self, instruction: Instruction) -> list[Instruction]:
        op = instruction.op
        if op in _PREAMBLE:
            return self._sections[op]
        if instruction.category == "Annotation":
            return self._sections["annotations"]
        if op == "OpVariable" and instruction.operands[0] == FUNCTION_STORAGE:
            return self._variables
        if instruction.is_type or instruction.is_constant or op in ("OpVariable", "OpUndef"):
            return self._sections["declarations"]
        if self._code is None:
            raise ValueError(f"{op} belongs in a function")
        return self._code

    def _encode(self, op: str, operands: tuple[Operand, ...]) -> Instruction:
        type_id = NO_ID
        if "type" in CORE.by_name[op].operands:
            type_id, operands = _id(op, operands[0]), operands[1:]
        imported = self._definitions[_id(op, operands[0])] if op == "OpExtInst" else None
        expected = Operands(op, decode_string(imported.operands) if imported else "")
        words: list[int] = []
        for operand in operands:
            kind = expected.next()
            if kind is None:
                raise ValueError(f"{op} has too many operands")
            if table := expected.table(kind):
                words.append(_choice(table, operand))
                expected.choose(kind, table.entries(words[-1]))
            elif kind in ("id", "fixed"):
                words.append(_id(op, operand))
            elif kind == "string":
                words += encode_string(str(operand))
            elif kind in ("number", "case"):
                declared = type_id or self.type_of(Id(words[0]))
                words += encode_number(self._definitions[declared], _numeric(op, operand))
            else:
                words.append(int(operand))
        if expected.missing:
            raise ValueError(f"{op} lacks an operand: {expected.missing[0]}")
        return Instruction(op, tuple(words), type_id)


def _can_share(instruction: Instruction) -> bool:
    return not instruction.op.startswith(("OpVariable", "OpSpecConstant"))


def _id(op: str, operand: Operand) -> Id:
    if not isinstance(operand, Id) or not operand:
        raise TypeError(f"{op} needs an id where it has {operand!r}")
    return operand


def _choice(table: Table, operand: Operand) -> int:
    if isinstance(operand, str):
        return sum(table.by_name[name].number for name in operand.split("|"))
    return int(operand)


def _numeric(op: str, operand: Operand) -> float:
    if isinstance(operand, str):
        raise TypeError(f"{op} needs a number where it has {operand!r}")
    return operand
