"""Compiles IR for CPUs. The object code holds no address, so it can be kept on disk."""

from __future__ import annotations

import gc

from tilery.abi.native.language import symbol
from tilery.backends.llvm import machine
from tilery.backends.llvm.library import library_module
from tilery.backends.llvm.statements import emit_function
from tilery.backends.llvm.unit import Unit
from tilery.ir.intrinsics import Intrinsic
from tilery.ir.statements import Call, Program, Role
from tilery.ir.visit import statements
from tilery.runtime import object_routines
from tilery.runtime.artifact import Artifact
from tilery.runtime.library import Part
from tilery.targets.cpu import Cpu, baseline_cpu

_SEE_THREADS = (Intrinsic.ATTACH_LINKS, Intrinsic.LOAD_INPUT, Intrinsic.REFRESH_SHADOWS)


def compile_program(program: Program, cpu: Cpu) -> Artifact:
    """Return the program's object code, with what is needed to load and call it."""
    unit = _emit(program, cpu)
    code = machine.object_code(unit.module, cpu, meanwhile=_collect_garbage)
    inputs, sites = (program.arguments, program.captures), tuple(unit.sites)
    called = (symbol(name) in unit.module.declarations for name in object_routines.EXPORTS)
    needs = _may_wait(program), bool(program.crossing.nodes) or any(called)
    return Artifact(code, *inputs, program.result, sites, program.crossing, *needs)


def _collect_garbage() -> None:
    """Run the collection that a compilation puts off, so that the caller need not wait for it."""
    if gc.isenabled() and gc.get_threshold()[0]:
        gc.collect(0)


def may_use_objects(program: Program) -> bool:
    """Foresee an artifact's `uses_objects`, for a program that is still to be optimised."""
    calls = (x for x in statements(*(f.body for f in program.functions)) if isinstance(x, Call))
    names = (call.function for call in calls if call.foreign)
    return bool(program.crossing.nodes) or any(x in object_routines.EXPORTS for x in names)


def _may_wait(program: Program) -> bool:
    found = statements(*(function.body for function in program.functions))
    return any(isinstance(stmt, Call) and _sees_threads(stmt) for stmt in found)


def _sees_threads(call: Call) -> bool:
    # A journal's volatile loads only keep its notes in order, and are no barriers.
    is_shared = call.function is Intrinsic.LOAD_VOLATILE and call.callee.opaque
    return is_shared or call.function in _SEE_THREADS


def assembly(program: Program, cpu: Cpu) -> str:
    """Return the program's machine code as text."""
    return machine.assembly(_emit(program, cpu).module, cpu)


def listing(program: Program, cpu: Cpu) -> str:
    """Return the program's LLVM IR, once that is optimised."""
    return machine.optimised_text(_emit(program, cpu).module, cpu)


def compile_library(part: Part = Part.CORE) -> bytes:
    """Return a part of the run-time library, for any CPU of this kind."""
    cpu = baseline_cpu()
    return machine.object_code(library_module(cpu.architecture, part), cpu)


def _emit(program: Program, cpu: Cpu) -> Unit:
    unit = Unit(program, cpu)
    for function in program.functions:
        is_entry = function is program.functions[0] or function.role is Role.CROSSING
        emit_function(unit, function, is_entry=is_entry)
    return unit
