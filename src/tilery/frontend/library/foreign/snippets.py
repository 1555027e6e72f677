"""Emits a function of LLVM's IR, in the most transparent form that its instructions allow.

LLVM optimises it, and infers what memory it touches. Then it becomes

- plain expressions, if the IR has each of its operations;
- a `SnippetValue`, if it is pure and cannot trap; or else
- a foreign `Call`, with the sections that it reads and writes.
"""

from __future__ import annotations

import hashlib
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from llvmlite import binding

from tilery.abi.symbols import symbol_address
from tilery.frontend.core.builder import Builder
from tilery.frontend.library.foreign.calls import looked_up
from tilery.frontend.library.foreign.conversions import require_host
from tilery.frontend.library.foreign.raising import Instruction, instructions_of, raised
from tilery.frontend.objects.pointers import Pointer
from tilery.ir.expressions import Const, Expr, SnippetValue
from tilery.ir.snippets import Snippet
from tilery.ir.statements import NO_EFFECTS, Call
from tilery.ir.types import FLOAT64, Type

_MAY_TRAP = ("udiv", "sdiv", "urem", "srem", "load", "alloca", "unreachable")
# These order the accesses around them, or wait for another thread.
_SYNCHRONISES = re.compile(r"\b(acquire|release|acq_rel|seq_cst|volatile|load atomic)\b")
# These make a pointer that is derived from no argument.
_FINDS_POINTER = re.compile(
    r"\binttoptr\b|\bload (atomic |volatile )*ptr\b|\bcall [^@]*\bptr [@%]|@"
)
_TRIPS = 16  # This is a guess at how often the instructions of a loop run.


@dataclass(frozen=True)
class _Analysis:
    snippet: Snippet
    code: tuple[Instruction, ...]
    params: tuple[str, ...]
    symbols: tuple[str, ...]  # The process must define these.
    touched: Mapping[int, bool]  # This says of a pointer parameter whether it is written through.
    elsewhere: str  # This is "none", "read", or how else it uses the rest of memory.
    is_speculatable: bool
    has_loop: bool
    finds_pointers: bool


def run_snippet(
    b: Builder,
    name: str,
    text: str,
    args: Sequence[Expr | Pointer],
    results: Sequence[Type],
) -> tuple[Sequence[Expr], bool]:
    """Run the function of this name in a module. `Snippet` says what it takes and returns.

    Return its results, and whether each pointer among them is derived from an argument.
    """
    try:
        found = _analysed(name, text, tuple(results))
    except RuntimeError as error:
        b.refuse(f"LLVM rejects the code of {name}(): {error}".strip(), "Correct its instructions.")
    values = tuple(b.let(x.address if isinstance(x, Pointer) else x) for x in args)
    pointers = {n: x for n, x in enumerate(args) if isinstance(x, Pointer)}
    if not found.is_speculatable:
        outputs = _call(b, name, found, values, pointers)
    elif (
        plain := raised(b, found.code, dict(zip(found.params, values, strict=True)), results)
    ) is not None:
        outputs = plain
    else:
        outputs = [b.let(SnippetValue(found.snippet, values, n)) for n in range(len(results))]
    return outputs, not found.finds_pointers


def _call(
    b: Builder, name: str, found: _Analysis, args: tuple[Expr, ...], pointers: Mapping[int, Pointer]
) -> Sequence[Expr]:
    require_host(b, f"{name}()")
    for symbol in found.symbols:
        looked_up(b, symbol_address, symbol)
    raw = [is_written for n, is_written in found.touched.items() if not pointers[n].is_inside]
    is_opaque = bool(raw) or found.elsewhere != "none"
    only_reads = not any(raw) and found.elsewhere in ("none", "read")
    # A pointer that is only compared or prefetched needs no section, unless it may be followed.
    used = {n: found.touched.get(n, False) for n in (pointers if is_opaque else found.touched)}
    sections = tuple(
        x for n, written in used.items() for x in pointers[n].sections(written=written)
    )
    work = Const(float(len(found.code) * (_TRIPS if found.has_loop else 1)), type=FLOAT64)
    callee = NO_EFFECTS._replace(
        opaque=is_opaque, only_reads=only_reads, external=is_opaque, work=work
    )
    snippet = found.snippet
    results = tuple(b.fresh(name, type_) for type_ in snippet.results)
    b.emit(Call(results, snippet.name, args, sections, callee, foreign=True, snippet=snippet))
    return results


@lru_cache(256)
def _analysed(name: str, text: str, results: tuple[Type, ...]) -> _Analysis:
    """Raise RuntimeError if LLVM rejects the module."""
    with binding.parse_assembly(text, binding.create_context()) as module:
        module.verify()
        function = module.get_function(name)
        function.name = f"{name}.{hashlib.sha256(f'{text}{results}'.encode()).hexdigest()[:16]}"
        for other in (*module.functions, *module.global_variables):
            if not other.is_declaration and other.name != function.name:
                other.linkage = "internal"
        _optimise(module)
        attributes = b" ".join(function.attributes).decode()
        code, blocks = instructions_of(function), len(list(function.blocks))
        body = "\n".join(x.text for x in code)
        declared = (x for x in (*module.functions, *module.global_variables) if x.is_declaration)
        symbols = tuple(x.name for x in declared if not x.name.startswith("llvm."))
        memory = _memory_effects(attributes)
        elsewhere = "readwrite" if _SYNCHRONISES.search(body) else memory[""]
        touched = _touched(function, memory.get("argmem", memory[""]), code)
        is_pure = "memory(none)" in attributes and "willreturn" in attributes
        may_trap = symbols or any(x.opcode in _MAY_TRAP or " asm " in x.text for x in code)
        params = tuple(x.name for x in function.arguments)
        function.linkage = "linkonce_odr"
        function.add_function_attribute("alwaysinline")
        return _Analysis(
            Snippet(function.name, str(module), results),
            code,
            params,
            symbols,
            touched,
            elsewhere,
            is_speculatable=is_pure and blocks == 1 and not may_trap,
            has_loop=blocks > 1,
            finds_pointers=bool(_FINDS_POINTER.search(body.replace("@llvm.", ""))),
        )


def _memory_effects(attributes: str) -> dict[str, str]:
    """Return how each kind of memory is used. The key "" stands for all the others."""
    if not (listed := re.search(r"memory\((.*?)\)", attributes)):
        return {"": "readwrite"}
    entries = (entry.rpartition(": ") for entry in listed[1].split(", "))
    return {"": "none"} | {kind: use for kind, _, use in entries}


def _touched(function: Any, use: str, code: Sequence[Instruction]) -> dict[int, bool]:
    accesses = [x for x in code if x.opcode in ("load", "store", "atomicrmw", "cmpxchg", "call")]
    if use == "none" or all("@llvm.prefetch" in x.text for x in accesses):
        return {}
    pointers = {n: set(x.attributes) for n, x in enumerate(function.arguments) if x.type.is_pointer}
    return {
        n: use != "read" and b"readonly" not in marks
        for n, marks in pointers.items()
        if b"readnone" not in marks
    }


def _optimise(module: Any) -> None:
    machine = _any_machine()
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    tuning = binding.PipelineTuningOptions(2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    with (
        binding.create_pass_builder(machine, tuning) as builder,
        builder.getModulePassManager() as passes,
    ):
        passes.run(module, builder)


@cache
def _any_machine() -> Any:
    binding.initialize_native_target()
    return binding.Target.from_triple(binding.get_process_triple()).create_target_machine()
