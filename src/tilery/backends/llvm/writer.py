"""Writes LLVM's textual IR, which is several times quicker than building it with llvmlite.

Pure instructions are shared and hoisted out of loops as they are written. That stands in for LLVM's
value numbering and loop-invariant code motion, which most functions go without.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count

from tilery.backends.llvm.ssa import FLOATS, SsaValue, listed, overload, vector_of, word

_MAX_BLOCK_LENGTH = 1000
_LIKELY = '!"branch_weights", i32 100000, i32 1'


class ModuleText:
    """The functions, declarations and metadata of one LLVM module."""

    def __init__(self, *, converts_halves: bool = False) -> None:
        self.converts_halves = converts_halves  # The processor has instructions for that.
        self.fully_optimised: set[str] = set()  # The other functions get a short list of passes.
        self.inlines = False  # Some function is marked `alwaysinline`.
        self.linked: dict[str, str] = {}  # These modules define the snippets that it calls.
        self.types: dict[str, str] = {}
        self.definitions: dict[str, str] = {}
        self.declarations: dict[str, str] = {}
        self.directives: list[str] = []
        self._literals: dict[bytes, str] = {}
        self._metadata: dict[tuple[str, int], str] = {}

    def literal(self, data: bytes) -> SsaValue:
        """Return the address of constant bytes. Equal ones are shared."""
        name = self._literals.setdefault(data, f"literal{len(self._literals)}")
        if name not in self.declarations:
            spelt = "".join(f"\\{byte:02x}" for byte in data)
            self.declarations[name] = f'@{name} = private constant [{len(data)} x i8] c"{spelt}"'
        return SsaValue("ptr", f"@{name}")

    def metadata(self, contents: str) -> str:
        return self._metadata.get((text := f"!{{{contents}}}", 0)) or self.node(text)

    def node(self, text: str) -> str:
        """Return the name of a metadata node. Equal ones are shared, unless they are distinct."""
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


class _BasicBlock:
    __slots__ = ("dominates", "lines", "number", "terminator")

    def __init__(self, number: int, lines: list[str]) -> None:
        self.number = number
        self.lines = lines
        self.terminator = ""
        self.dominates = True  # Every path to the current block is known to pass through this one.


class FunctionWriter:
    """Writes one function. Code after a terminator goes into a block that nothing reaches."""

    def __init__(self, module: ModuleText) -> None:
        self.module = module
        self.location = ""  # In a debug build, this follows each instruction.
        self._numbers = count()
        self._allocas: list[str] = []
        self._shared: dict[str, SsaValue] = {}
        self._block = _BasicBlock(0, [])
        self._blocks = [self._block]
        self._dominators = [self._block]
        # It maps a label to the first block that jumps there.
        self._first_jumps: dict[str, int] = {}
        # Each precedes a loop that instructions may leave.
        self._preheaders: list[_BasicBlock] = []
        self._computed: dict[str, SsaValue] = {}

    def finish(
        self, name: str, result: str, params: Sequence[object], attributes: str = ""
    ) -> None:
        """Add the function to the module."""
        self.terminate("unreachable")
        lines = [line for block in self._blocks for line in (*block.lines, block.terminator)]
        head = f"define {result} @{name}({listed(params)}) nounwind {attributes} {{"
        self.module.definitions[name] = "\n".join([head, *self._allocas, *lines, "}"])

    def fresh(self, type_: str) -> SsaValue:
        return SsaValue(type_, f"%v{next(self._numbers)}")

    def end_long_block(self) -> None:
        """Begin a new block if this one is long, since scheduling one takes LLVM quadratic time.

        LLVM would merge the two, were it not for a branch whose condition it cannot know.
        """
        if len(self._block.lines) > _MAX_BLOCK_LENGTH:
            with self.never():
                self.do('call void asm sideeffect "", ""()')

    def opaque(self, value: SsaValue, *, may_move: bool = False) -> SsaValue:
        """Return the same integer, of which LLVM then knows nothing."""
        asm = f'call {value.type} asm "", "=r,0"({value}) nounwind willreturn memory(none)'
        return self.pure(value.type, asm, value) if may_move else self.let(value.type, asm)

    def is_invariant(self, value: SsaValue) -> bool:
        """Return whether what is computed from this value alone leaves the innermost loop."""
        return bool(self._preheaders) and value.block <= self._preheaders[-1].number

    @contextmanager
    def never(self) -> Iterator[None]:
        """Write code that never runs, but that LLVM must keep."""
        always = self.let("i64", 'call i64 asm sideeffect "", "=r,0"(i64 1)')
        with self.rarely_unless(self.compare("ne", always, word(0))):
            yield

    def do(self, instruction: str) -> None:
        """Write an instruction that has no result."""
        self._open_block().lines.append(instruction + self.location)

    def let(self, type_: str, instruction: str) -> SsaValue:
        """Write an instruction here, and return its result."""
        return self._define(self._open_block(), type_, instruction + self.location)

    def pure(self, type_: str, instruction: str, *operands: SsaValue) -> SsaValue:
        """Return the result of an instruction that depends only on its operands and cannot trap.

        An equal instruction is reused if it dominates this place. A new one goes ahead of the
        outermost loop in which its operands are invariant.
        """
        known = self._computed.get(instruction)
        if known and self._blocks[known.block].dominates:
            return known
        latest = 0
        for operand in operands:
            if operand.block > latest:
                latest = operand.block
        for block in self._preheaders:
            if block.number >= latest:
                value = self._define(block, type_, instruction)
                break
        else:
            value = self.let(type_, instruction)
        self._computed[instruction] = value
        return value

    def _define(self, block: _BasicBlock, type_: str, instruction: str) -> SsaValue:
        ref = f"%v{next(self._numbers)}"
        block.lines.append(f"{ref} = {instruction}")
        return SsaValue(type_, ref, block.number)

    def _open_block(self) -> _BasicBlock:
        if self._block.terminator:
            self.start(self.label())
        return self._block

    def alloca(self, type_: str, alignment: int = 8) -> SsaValue:
        value = self.fresh("ptr")
        self._allocas.append(f"{value.ref} = alloca {type_}, align {alignment}")
        return value

    def shared_alloca(self, type_: str) -> SsaValue:
        """Return a stack slot that all callers share, to hold values for a moment."""
        if type_ not in self._shared:
            self._shared[type_] = self.alloca(type_)
        return self._shared[type_]

    def on_entry(self, instruction: str) -> None:
        self._allocas.append(instruction)

    # Control flow

    def label(self) -> str:
        return f"b{next(self._numbers)}"

    def start(self, label: str) -> None:
        """Begin a block, into which the current one falls.

        Only the end of a loop may jump to a block that has begun. So a block dominates the new one
        if it has dominated everything since the first jump there.
        """
        self.jump(label)
        first_jump = self._first_jumps.get(label, self._block.number)
        while self._dominators[-1].number > first_jump:
            self._dominators.pop().dominates = False
        self._block = _BasicBlock(len(self._blocks), [f"{label}:"])
        self._blocks.append(self._block)
        self._dominators.append(self._block)

    def terminate(self, instruction: str, *targets: str) -> None:
        if not self._block.terminator:
            self._block.terminator = instruction
            for label in targets:
                self._first_jumps.setdefault(label, self._block.number)

    def jump(self, label: str) -> None:
        self.terminate(f"br label %{label}", label)

    def branch(
        self, condition: SsaValue, then: str, otherwise: str, *, likely: bool = False
    ) -> None:
        hint = f", !prof {self.module.metadata(_LIKELY)}" if likely else ""
        self.terminate(f"br {condition}, label %{then}, label %{otherwise}{hint}", then, otherwise)

    @contextmanager
    def loop(self) -> Iterator[str]:
        """Begin a loop, and yield the label to which its end must jump."""
        self._preheaders.append(self._open_block())
        self.start(head := self.label())
        yield head
        self._preheaders.pop()

    @contextmanager
    def conditional(self) -> Iterator[None]:
        """Keep what is written meanwhile inside the enclosing loops, since it may seldom run."""
        outer, self._preheaders = self._preheaders, []
        yield
        self._preheaders = outer

    def leave_unless(self, condition: SsaValue, label: str, *, likely: bool = False) -> None:
        """Jump to the label unless the condition holds."""
        following = self.label()
        self.branch(condition, following, label, likely=likely)
        self.start(following)

    @contextmanager
    def rarely_unless(self, condition: SsaValue) -> Iterator[None]:
        """Write a cold block that runs unless the condition holds."""
        rare, following = self.label(), self.label()
        self.branch(condition, following, rare, likely=True)
        self.start(rare)
        with self.conditional():
            yield
        self.start(following)

    # Instructions

    def op(self, name: str, a: SsaValue, b: SsaValue) -> SsaValue:
        return self.pure(a.type, f"{name} {a.text}, {b.ref}", a, b)

    def compare(self, predicate: str, a: SsaValue, b: SsaValue) -> SsaValue:
        kind = "fcmp" if a.element in FLOATS.values() else "icmp"
        return self.pure(vector_of("i1", a.lanes), f"{kind} {predicate} {a.text}, {b.ref}", a, b)

    def select(
        self, condition: SsaValue, then: SsaValue, otherwise: SsaValue, suffix: str = ""
    ) -> SsaValue:
        text = f"select {condition.text}, {then.text}, {otherwise.text}{suffix}"
        return self.pure(then.type, text, condition, then, otherwise)

    def convert(self, name: str, value: SsaValue, type_: str) -> SsaValue:
        if value.type == type_:
            return value
        return self.pure(type_, f"{name} {value.text} to {type_}", value)

    def load(self, type_: str, pointer: SsaValue, suffix: str = "") -> SsaValue:
        return self.let(type_, f"load {type_}, {pointer.text}{suffix}")

    def store(self, value: SsaValue, pointer: SsaValue, suffix: str = "") -> None:
        self.do(f"store {value.text}, {pointer.text}{suffix}")

    def offset(self, pointer: SsaValue, size: SsaValue | int) -> SsaValue:
        size = word(size) if isinstance(size, int) else size
        if size.literal == 0 and size.lanes == 1:
            return pointer
        text = f"getelementptr i8, {pointer.text}, {size.text}"
        return self.pure(vector_of("ptr", size.lanes), text, pointer, size)

    def call(
        self, result: str, name: str, *args: SsaValue, attributes: str = "", suffix: str = ""
    ) -> SsaValue:
        instruction = self._call(result, name, args, attributes) + suffix
        if result != "void":
            return self.let(result, instruction)
        self.do(instruction)
        return SsaValue(result, "")

    def intrinsic(self, name: str, *args: SsaValue, result: str = "") -> SsaValue:
        """Call a pure intrinsic that is overloaded on its first argument's type."""
        result, name = result or args[0].type, f"llvm.{name}.{overload(args[0].type)}"
        return self.pure(result, self._call(result, name, args, ""), *args)

    def _call(self, result: str, name: str, args: Sequence[SsaValue], attributes: str) -> str:
        if name not in self.module.declarations:
            params = listed([arg.type for arg in args])
            self.module.declarations[name] = f"declare {result} @{name}({params}) {attributes}"
        return f"call {result} @{name}({', '.join([arg.text for arg in args])})"

    # Index arithmetic is folded, so that constant strides stay visible.

    def add(self, a: SsaValue, b: SsaValue) -> SsaValue:
        x, y = a.literal, b.literal
        if x is not None and y is not None and a.type == "i64":
            return word(x + y)
        return b if x == 0 else a if y == 0 else self.op("add", a, b)

    def mul(self, a: SsaValue, b: SsaValue) -> SsaValue:
        x, y = a.literal, b.literal
        if x is not None and y is not None and a.type == "i64":
            return word(x * y)
        return b if x == 1 or y == 0 else a if y == 1 or x == 0 else self.op("mul", a, b)

    # Vectors

    def lane(self, vector: SsaValue, index: SsaValue | int) -> SsaValue:
        if vector.lanes == 1:
            return vector
        index = word(index) if isinstance(index, int) else index
        return self.pure(vector.element, f"extractelement {vector}, {index}", vector, index)

    def pack(self, scalars: Sequence[SsaValue], lanes: int = 0) -> SsaValue:
        """Return a vector that begins with the scalars."""
        lanes = lanes or len(scalars)
        if lanes == 1:
            return scalars[0]
        vector = SsaValue(vector_of(scalars[0].type, lanes), "poison")
        for index, scalar in enumerate(scalars):
            text = f"insertelement {vector}, {scalar}, i64 {index}"
            vector = self.pure(vector.type, text, vector, scalar)
        return vector

    def shuffle(self, a: SsaValue, b: SsaValue, picks: Sequence[int]) -> SsaValue:
        if len(picks) == 1 or a.lanes == 1 or a.type != b.type:
            sources = [(a, pick) if pick < a.lanes else (b, pick - a.lanes) for pick in picks]
            return self.pack([self.lane(*source) for source in sources])
        mask = f"<{len(picks)} x i32> <{listed([f'i32 {pick}' for pick in picks])}>"
        return self.pure(vector_of(a.element, len(picks)), f"shufflevector {a}, {b}, {mask}", a, b)

    def splat(self, value: SsaValue, lanes: int) -> SsaValue:
        if value.lanes == lanes:
            return value
        if value.ref[0] != "%":
            return SsaValue(vector_of(value.type, lanes), f"splat ({value})")
        first = self.pack([value], lanes)
        return self.shuffle(first, SsaValue(first.type, "poison"), [0] * lanes)
