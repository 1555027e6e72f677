"""The back end for CPUs. Its object code holds no address, so it can be kept on disk."""

from __future__ import annotations

from tilery.abi.native.language import symbol
from tilery.backends.llvm import machine
from tilery.backends.llvm.builder import Builder, register_type, word
from tilery.backends.llvm.expressions import THREAD
from tilery.backends.llvm.library import library_module
from tilery.backends.llvm.statements import emit_function, has_calls, result_type
from tilery.backends.llvm.unit import Unit, load_slots, store_slots
from tilery.ir.statements import Program
from tilery.runtime.artifact import ENTRY_SYMBOL, Artifact
from tilery.runtime.native import calls
from tilery.targets.cpu import Cpu, baseline_cpu

MAX_OPTIMISED = 20_000  # instructions; LLVM's full pipeline needs some seconds for so many


def compile_program(program: Program, cpu: Cpu) -> Artifact:
    unit = _emit(program, cpu)
    code = machine.object_code(unit.module, cpu, quickly=unit.module.size > MAX_OPTIMISED)
    return Artifact(code, program.arguments, program.captures, program.result, tuple(unit.sites))


def assembly(program: Program, cpu: Cpu) -> str:
    return machine.assembly(_emit(program, cpu).module, cpu)


def compile_library() -> bytes:
    cpu = baseline_cpu()
    return machine.object_code(library_module(cpu.architecture), cpu, quickly=True)


def _emit(program: Program, cpu: Cpu) -> Unit:
    unit = Unit(program, cpu)
    for function in program.functions:
        emit_function(unit, function, is_entry=function is program.functions[0])
    _emit_entry(unit, program)
    return unit


def _emit_entry(unit: Unit, program: Program) -> None:
    """What the run-time library calls: it takes and gives slots."""
    b, function = Builder(unit.module), program.functions[0]
    inputs, outputs = b.fresh("ptr"), b.fresh("ptr")
    depth = word(0)
    if has_calls(function.body):
        depth = b.call("i64", symbol(calls.prepare_calls.__name__), THREAD)
    args = load_slots(b, inputs, [param.type for param in function.params])
    packed = b.call(
        result_type(function.results), unit.symbols[function.name], THREAD, depth, *args
    )
    results = [
        b.let(register_type(type_), f"extractvalue {packed}, {index}")
        for index, type_ in enumerate(function.results, 1)
    ]
    store_slots(b, outputs, function.results, results)
    b.terminate(f"ret {b.convert('zext', b.let('i1', f'extractvalue {packed}, 0'), 'i64')}")
    b.finish(ENTRY_SYMBOL, "i64", [THREAD, inputs, outputs])
