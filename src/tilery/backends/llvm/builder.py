"""Writes LLVM's textual IR, which is several times quicker than building it with llvmlite."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count
from typing import NamedTuple

from tilery.ir.types import Type

_FLOATS = {32: "float", 64: "double"}


class Value(NamedTuple):
    type: str
    ref: str

    def __str__(self) -> str:
        return f"{self.type} {self.ref}"

    @property
    def literal(self) -> int | None:
        """The integer that is known to be in every lane, if any."""
        text = self.ref.rpartition(" ")[2][:-1] if self.ref.startswith("splat") else self.ref
        return int(text) if text.lstrip("-").isdigit() else None

    @property
    def lanes(self) -> int:
        return int(self.type[1:].partition(" ")[0]) if self.type[0] == "<" else 1

    @property
    def element(self) -> str:
        return self.type[:-1].rpartition(" ")[2] if self.type[0] == "<" else self.type


NULL = Value("ptr", "null")


def word(value: int) -> Value:
    return Value("i64", str((value + (1 << 63)) % (1 << 64) - (1 << 63)))


def vector_of(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def register_type(type_: Type) -> str:
    return vector_of("i1", type_.lanes) if type_.kind == "bool" else memory_type(type_)


def memory_type(type_: Type) -> str:
    if type_.kind in ("address", "owner"):
        return vector_of("ptr", type_.lanes)
    return vector_of(_FLOATS[type_.bits] if type_.is_float else f"i{type_.bits}", type_.lanes)


def constant(value: int | float, type_: Type) -> Value:
    if type_.is_float:
        text = "0x" + struct.pack(">d", value).hex()
    elif type_.kind in ("address", "owner"):
        text = f"inttoptr (i64 {int(value)} to ptr)" if value else "null"
    else:
        text = str(int(value))
    scalar = Value(register_type(type_.scalar), text)
    return scalar if type_.lanes == 1 else Value(register_type(type_), f"splat ({scalar})")


def like(model: Value, number: int) -> Value:
    """An integer constant of another value's type."""
    return Value(
        model.type, str(number) if model.lanes == 1 else f"splat ({model.element} {number})"
    )


def overload(type_: str) -> str:
    """How a type is spelt in the name of an intrinsic."""
    value = Value(type_, "")
    element = {"float": "f32", "double": "f64", "ptr": "p0"}.get(value.element, value.element)
    return element if value.lanes == 1 else f"v{value.lanes}{element}"


def listed(values: Sequence[object]) -> str:
    return ", ".join(map(str, values))


class Module:
    def __init__(self) -> None:
        self.size = 0  # in instructions
        self.types: dict[str, str] = {}
        self.definitions: dict[str, str] = {}
        self.declarations: dict[str, str] = {}
        self.directives: list[str] = []
        self._metadata: dict[tuple[str, int], str] = {}

    def metadata(self, contents: str) -> str:
        return self.node(f"!{{{contents}}}")

    def node(self, text: str) -> str:
        """The name of a metadata node. Equal ones are shared, unless they are distinct."""
        number = len(self._metadata)
        return self._metadata.setdefault((text, number * text.startswith("distinct")), f"!{number}")

    def __str__(self) -> str:
        declared = [
            text for name, text in self.declarations.items() if name not in self.definitions
        ]
        metadata = [f"{name} = {text}" for (text, _), name in self._metadata.items()]
        types = [f"{name} = type {fields}" for name, fields in self.types.items()]
        parts = (self.directives, types, self.definitions.values(), declared, metadata, [""])
        return "\n".join(line for part in parts for line in part)


class Builder:
    """One function. Code after a terminator goes into a block that nothing reaches."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self._numbers = count()
        self._allocas: list[str] = []
        self._shared: dict[str, Value] = {}
        self._lines: list[str] = []
        self._open = True
        self.location = ""  # in a debug build, what follows each instruction

    def finish(
        self, name: str, result: str, params: Sequence[object], attributes: str = ""
    ) -> None:
        if self._open:
            self.terminate("unreachable")
        self.module.size += len(self._lines)
        head = f"define {result} @{name}({listed(params)}) nounwind {attributes} {{"
        self.module.definitions[name] = "\n".join([head, *self._allocas, *self._lines, "}"])

    def fresh(self, type_: str) -> Value:
        return Value(type_, f"%v{next(self._numbers)}")

    def do(self, instruction: str) -> None:
        if not self._open:
            self.start(self.label())
        self._lines.append(instruction + self.location)

    def let(self, type_: str, instruction: str) -> Value:
        value = self.fresh(type_)
        self.do(f"{value.ref} = {instruction}")
        return value

    def alloca(self, type_: str, alignment: int = 8) -> Value:
        value = self.fresh("ptr")
        self._allocas.append(f"{value.ref} = alloca {type_}, align {alignment}")
        return value

    def shared_alloca(self, type_: str) -> Value:
        """One for all who ask, to hold values for a moment."""
        if type_ not in self._shared:
            self._shared[type_] = self.alloca(type_)
        return self._shared[type_]

    def on_entry(self, instruction: str) -> None:
        self._allocas.append(instruction)

    # Control flow

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        """Begins a block, into which the current one falls."""
        if self._open:
            self.jump(label)
        self._lines.append(f"{label}:")
        self._open = True

    def terminate(self, instruction: str) -> None:
        if self._open:
            self._lines.append(instruction)
        self._open = False

    def jump(self, label: str) -> None:
        self.terminate(f"br label %{label}")

    def branch(self, condition: Value, then: str, otherwise: str, *, likely: bool = False) -> None:
        weights = self.module.metadata('!"branch_weights", i32 100000, i32 1')
        hint = f", !prof {weights}" if likely else ""
        self.terminate(f"br {condition}, label %{then}, label %{otherwise}{hint}")

    def leave_unless(self, condition: Value, label: str, *, likely: bool = False) -> None:
        following = self.label()
        self.branch(condition, following, label, likely=likely)
        self.start(following)

    @contextmanager
    def rarely_unless(self, condition: Value) -> Iterator[None]:
        rare, following = self.label(), self.label()
        self.branch(condition, following, rare, likely=True)
        self.start(rare)
        yield
        self.start(following)

    # Instructions

    def op(self, name: str, a: Value, b: Value) -> Value:
        return self.let(a.type, f"{name} {a}, {b.ref}")

    def compare(self, predicate: str, a: Value, b: Value) -> Value:
        kind = "fcmp" if a.element in _FLOATS.values() else "icmp"
        return self.let(vector_of("i1", a.lanes), f"{kind} {predicate} {a}, {b.ref}")

    def select(self, condition: Value, then: Value, otherwise: Value, suffix: str = "") -> Value:
        return self.let(then.type, f"select {condition}, {then}, {otherwise}{suffix}")

    def convert(self, name: str, value: Value, type_: str) -> Value:
        return value if value.type == type_ else self.let(type_, f"{name} {value} to {type_}")

    def load(self, type_: str, pointer: Value, suffix: str = "") -> Value:
        return self.let(type_, f"load {type_}, {pointer}{suffix}")

    def store(self, value: Value, pointer: Value, suffix: str = "") -> None:
        self.do(f"store {value}, {pointer}{suffix}")

    def offset(self, pointer: Value, size: Value | int) -> Value:
        size = word(size) if isinstance(size, int) else size
        if size.literal == 0 and size.lanes == 1:
            return pointer
        return self.let(vector_of("ptr", size.lanes), f"getelementptr i8, {pointer}, {size}")

    def call(
        self, result: str, name: str, *args: Value, attributes: str = "", suffix: str = ""
    ) -> Value:
        if name not in self.module.declarations:
            params = listed([arg.type for arg in args])
            self.module.declarations[name] = f"declare {result} @{name}({params}) {attributes}"
        instruction = f"call {result} @{name}({listed(args)}){suffix}"
        if result != "void":
            return self.let(result, instruction)
        self.do(instruction)
        return Value(result, "")

    def intrinsic(self, name: str, *args: Value, result: str = "") -> Value:
        """One that is overloaded on its first argument's type."""
        return self.call(result or args[0].type, f"llvm.{name}.{overload(args[0].type)}", *args)

    # Index arithmetic, folded so that constant strides stay visible

    def add(self, a: Value, b: Value) -> Value:
        x, y = a.literal, b.literal
        if x is not None and y is not None and a.type == "i64":
            return word(x + y)
        return b if x == 0 else a if y == 0 else self.op("add", a, b)

    def mul(self, a: Value, b: Value) -> Value:
        x, y = a.literal, b.literal
        if x is not None and y is not None and a.type == "i64":
            return word(x * y)
        return b if x == 1 or y == 0 else a if y == 1 or x == 0 else self.op("mul", a, b)

    # Vectors

    def lane(self, vector: Value, index: Value | int) -> Value:
        if vector.lanes == 1:
            return vector
        index = word(index) if isinstance(index, int) else index
        return self.let(vector.element, f"extractelement {vector}, {index}")

    def pack(self, scalars: Sequence[Value], lanes: int = 0) -> Value:
        """A vector that begins with the scalars."""
        lanes = lanes or len(scalars)
        if lanes == 1:
            return scalars[0]
        vector = Value(vector_of(scalars[0].type, lanes), "poison")
        for index, scalar in enumerate(scalars):
            vector = self.let(vector.type, f"insertelement {vector}, {scalar}, i64 {index}")
        return vector

    def shuffle(self, a: Value, b: Value, picks: Sequence[int]) -> Value:
        if len(picks) == 1 or a.lanes == 1 or a.type != b.type:
            sources = [(a, pick) if pick < a.lanes else (b, pick - a.lanes) for pick in picks]
            return self.pack([self.lane(*source) for source in sources])
        mask = f"<{len(picks)} x i32> <{listed([f'i32 {pick}' for pick in picks])}>"
        return self.let(vector_of(a.element, len(picks)), f"shufflevector {a}, {b}, {mask}")

    def splat(self, value: Value, lanes: int) -> Value:
        if value.lanes == lanes:
            return value
        if value.ref[0] != "%":
            return Value(vector_of(value.type, lanes), f"splat ({value})")
        first = self.pack([value], lanes)
        return self.shuffle(first, first, [0] * lanes)
