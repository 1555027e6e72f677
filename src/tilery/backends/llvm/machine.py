"""Runs LLVM: from textual IR to object code or assembly."""

from __future__ import annotations

from functools import cache
from typing import Any

from llvmlite import binding

from tilery.backends.llvm.builder import Module
from tilery.cpu import Cpu
from tilery.errors import InternalError


def object_code(module: Module, cpu: Cpu, level: int = 2) -> bytes:
    machine = _target_machine(cpu, level)
    with _optimised(module, machine, level) as parsed:
        return bytes(machine.emit_object(parsed))


def assembly(module: Module, cpu: Cpu, level: int = 2) -> str:
    machine = _target_machine(cpu, level)
    with _optimised(module, machine, level) as parsed:
        return str(machine.emit_assembly(parsed))


@cache
def _target_machine(cpu: Cpu, level: int) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    system = binding.get_process_triple().partition("-")[2]
    target = binding.Target.from_triple(f"{cpu.architecture}-{system}")
    return target.create_target_machine(cpu.name, cpu.features, level, "pic", "small")


def _optimised(module: Module, machine: Any, level: int) -> Any:
    try:
        parsed = binding.parse_assembly(str(module), binding.create_context())
        parsed.verify()
    except RuntimeError as error:
        raise InternalError(f"LLVM rejects the generated code: {error}") from None
    parsed.triple = machine.triple
    parsed.data_layout = str(machine.target_data)
    # Vectors and unrolling are Tilery's own decisions.
    tuning = binding.PipelineTuningOptions(level)
    tuning.loop_vectorization = tuning.slp_vectorization = False
    tuning.loop_interleaving = tuning.loop_unrolling = False
    with binding.create_pass_builder(machine, tuning) as builder:
        builder.getModulePassManager().run(parsed, builder)
    return parsed
