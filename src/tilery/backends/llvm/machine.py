"""Runs LLVM, to turn textual IR into object code or assembly."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding

from tilery.backends.llvm.writer import ModuleText
from tilery.errors import InternalError
from tilery.runtime.background import Job
from tilery.targets.cpu import Cpu

# This many instructions take the full optimiser a few seconds, and its time grows quadratically.
_MAX_FULLY_OPTIMISED = 12_000

# The linker reserves an object's memory at once, but for x86-64 ELF it forgets the word that holds
# the address of each outside function, and aborts. It pads by the largest alignment, so this byte
# leaves room for 500 of them. Calls through the offset table would cost loops a register instead.
_SPARE_PAGE = """
@tilery.spare = internal global i8 0, align 4096
@llvm.compiler.used = appending global [1 x ptr] [ptr @tilery.spare], section "llvm.metadata"
"""


def object_code(
    module: ModuleText, cpu: Cpu, meanwhile: Callable[[], object] = lambda: None
) -> bytes:
    """Return an object file. Raise InternalError if LLVM rejects the module.

    `meanwhile` is called during the longest step, in which LLVM needs no GIL.
    """
    optimised = Job(lambda: _optimised(module, _target_machine(cpu), _SPARE_PAGE)).result()

    def work() -> bytes:
        with optimised:
            return bytes(_target_machine(cpu).emit_object(optimised))

    job = Job(work)
    meanwhile()
    return job.result()


def assembly(module: ModuleText, cpu: Cpu) -> str:
    """Return the same code as `object_code` does, as text."""

    def work() -> str:
        machine = _target_machine(cpu)
        with _optimised(module, machine) as parsed:
            return str(machine.emit_assembly(parsed))

    return Job(work).result()


def optimised_text(module: ModuleText, cpu: Cpu) -> str:
    """Return the LLVM IR from which `object_code` makes its code."""

    def work() -> str:
        with _optimised(module, _target_machine(cpu)) as parsed:
            return str(parsed)

    return Job(work).result()


@cache
def _target_machine(cpu: Cpu) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    binding.initialize_native_asmparser()  # Debug builds contain inline assembly.
    system = binding.get_process_triple().partition("-")[2]
    target = binding.Target.from_triple(f"{cpu.architecture}-{system}")
    # The small model loads a constant in one instruction, and the linker keeps sections close
    # enough for it. But in Mach-O the linker cannot extend a direct call to a far function.
    model = "large" if system.startswith("apple") else "small"
    return target.create_target_machine(cpu.name, cpu.features, 2, "pic", model)


def parse(module: ModuleText, machine: Any, extra: str = "") -> Any:
    """Return LLVM's module for a machine. Raise InternalError if LLVM rejects the text."""
    target = f'target triple = "{machine.triple}"\ntarget datalayout = "{machine.target_data}"\n'
    try:
        context = binding.create_context()
        parsed = binding.parse_assembly(f"{target}{module}{extra}", context)
        for text in module.linked.values():
            other = binding.parse_assembly(text, context)
            other.triple, other.data_layout = machine.triple, str(machine.target_data)
            parsed.link_in(other)
        parsed.verify()
    except RuntimeError as error:
        raise InternalError(f"LLVM rejects the generated code: {error}") from None
    return parsed


def _optimised(module: ModuleText, machine: Any, extra: str = "") -> Any:
    parsed = parse(module, machine, extra)
    if module.inlines:
        with _pass_builder(machine) as builder, binding.ModulePassManager() as passes:
            passes.add_always_inliner_pass()
            passes.run(parsed, builder)
    full = {
        name
        for name in module.fully_optimised
        if module.definitions[name].count("\n") <= _MAX_FULLY_OPTIMISED
    }
    if not full:  # Few calls are made, since after each this thread may have to wait for the GIL.
        with _pass_builder(machine) as builder, _short_list(binding.ModulePassManager()) as passes:
            passes.run(parsed, builder)
        return parsed
    for function in parsed.functions:
        if not function.is_declaration:
            with _pass_builder(machine) as builder:
                if function.name in full:
                    passes = builder.getFunctionPassManager()
                else:
                    passes = _short_list(binding.FunctionPassManager())
                with passes:
                    passes.run(function, builder)
    return parsed


def _pass_builder(machine: Any) -> Any:
    # Vectors and unrolling are Tilery's own decisions.
    tuning = binding.PipelineTuningOptions(2)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_interleaving = tuning.loop_unrolling = False
    return binding.create_pass_builder(machine, tuning)


def _short_list(passes: Any) -> Any:
    """Add the passes that suffice after `FunctionWriter`'s work, and return the manager."""
    passes.add_sroa_pass()
    passes.add_simplify_cfg_pass()
    passes.add_instruction_combine_pass()
    passes.add_simplify_cfg_pass()
    passes.add_dead_store_elimination_pass()
    return passes
