"""Holds what the functions of one program share while they are emitted."""

from __future__ import annotations

from collections.abc import Sequence

from tilery.abi.native.language import WORD
from tilery.backends.llvm.arithmetic import from_memory, to_memory
from tilery.backends.llvm.debug_info import DebugInfo
from tilery.backends.llvm.ssa import SsaValue, memory_type, word
from tilery.backends.llvm.writer import FunctionWriter, ModuleText
from tilery.ir.statements import Call, For, LoopKind, Program, Role, Stmt, While
from tilery.ir.types import OWNER, Type
from tilery.ir.visit import statements
from tilery.runtime.artifact import CROSSING_SYMBOL, ENTRY_SYMBOL, Site
from tilery.targets.cpu import Cpu


class Unit:
    def __init__(self, program: Program, cpu: Cpu) -> None:
        self.cpu = cpu
        self.module = ModuleText(converts_halves=cpu.converts_halves)
        self.debug_info: DebugInfo | None = None
        self.sites: list[Site] = []
        self.returns_arrays = OWNER in program.result.slots or any(
            node.is_written for node in program.crossing.nodes
        )
        # Symbols are numbered, so that no text of the user's becomes one.
        self.symbols = {f.name: f"function{n}" for n, f in enumerate(program.functions)}
        self.symbols[program.functions[0].name] = ENTRY_SYMBOL
        self.symbols |= {
            f.name: CROSSING_SYMBOL for f in program.functions if f.role is Role.CROSSING
        }
        self.roles = {f.name: f.role for f in program.functions}
        self.repeated = _repeated_functions(program)
        self.in_tasks = _functions_in_tasks(program)
        self._names = 0

    def site(self, site: Site) -> SsaValue:
        """Return the number by which compiled code refers to a Python object."""
        self.sites.append(site)
        return word(len(self.sites) - 1)

    def unique(self, prefix: str) -> str:
        self._names += 1
        return f"{prefix}{self._names}"


def _callees(*roots: Stmt) -> set[str]:
    return {x.function for x in statements(*roots) if isinstance(x, Call) and not x.foreign}


def _functions_in_tasks(program: Program) -> set[str]:
    """Return the names of the functions that a parallel loop may call."""
    if len(program.functions) == 1:
        return set()
    bodies = {f.name: f.body for f in program.functions}
    code = statements(*bodies.values())
    found = new = _callees(*(x for x in code if isinstance(x, For) and x.kind is LoopKind.PARALLEL))
    while new := _callees(*(bodies[name] for name in new)) - found:
        found = found | new
    return found


def _repeated_functions(program: Program) -> set[str]:
    """Return the names of the functions that a loop or a recursion may call."""

    if len(program.functions) == 1:
        return set()
    graph = {f.name: _callees(f.body) for f in program.functions}
    code = statements(*(f.body for f in program.functions))
    in_loops = _callees(*(x for x in code if isinstance(x, For | While)))
    once: set[str] = set()
    while ready := {
        name
        for name in graph.keys() - once - in_loops
        if all(caller in once for caller in graph if name in graph[caller])
    }:
        once |= ready
    return graph.keys() - once


def load_slot(
    b: FunctionWriter, slots: SsaValue, number: int, type_: Type, suffix: str
) -> SsaValue:
    """Load a value from Python, which lies at the start of a word of its own."""
    return from_memory(b, b.load(memory_type(type_), b.offset(slots, number * WORD), suffix), type_)


def store_slots(
    b: FunctionWriter, slots: SsaValue, types: Sequence[Type], values: Sequence[SsaValue]
) -> None:
    """Store values for Python, each at the start of a word of its own."""
    for n, (type_, value) in enumerate(zip(types, values, strict=True)):
        b.store(to_memory(b, value, type_), b.offset(slots, n * WORD))
