"""The back end for GPUs: each dispatch of a program becomes a SPIR-V compute shader."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from tilery.backends.vulkan.statements import emit_shader
from tilery.ir.grids import Dispatch
from tilery.ir.statements import Check, HostCall, Program, Stmt
from tilery.ir.visit import rewrite_statements, statements
from tilery.runtime.device import hooks
from tilery.runtime.device.shader import Shader


def shaders(program: Program) -> dict[Dispatch, Shader]:
    found = {
        stmt.function: None
        for stmt in statements(*(function.body for function in program.functions))
        if isinstance(stmt, HostCall) and isinstance(stmt.function, Dispatch)
    }
    may_fail = any(isinstance(s, Check) for x in found for s in statements(x.shader.body))
    return {dispatch: emit_shader(dispatch, others_may_fail=may_fail) for dispatch in found}


def with_shaders_compiled(program: Program) -> Program:
    """What is left is the host's part, for the CPU's back end."""
    compiled = shaders(program)

    def rule(stmt: Stmt) -> Stmt:
        if isinstance(stmt, HostCall) and isinstance(stmt.function, Dispatch):
            return replace(stmt, function=partial(hooks.launch, compiled[stmt.function]))
        return stmt

    functions = (replace(f, body=rewrite_statements(f.body, rule)) for f in program.functions)
    return replace(program, functions=tuple(functions))
