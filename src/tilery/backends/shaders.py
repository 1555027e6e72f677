"""Compile a program's dispatches with a GPU target's back end."""

from __future__ import annotations

from dataclasses import replace

from tilery.analysis.effects import effects
from tilery.ir.grids import Dispatch
from tilery.ir.statements import HostCall, Program, Stmt, While
from tilery.ir.visit import rewrite_statements, statements
from tilery.runtime.device import hooks
from tilery.runtime.device.interface import Shader
from tilery.targets.gpu import GpuTarget


def shaders_of(program: Program, target: GpuTarget) -> dict[Dispatch, Shader]:
    found = {
        stmt.function: None
        for stmt in statements(*(function.body for function in program.functions))
        if isinstance(stmt, HostCall) and isinstance(stmt.function, Dispatch)
    }
    may_fail = any(effects(x.shader.body).checks for x in found)
    return {dispatch: target.emit_shader(dispatch, others_may_fail=may_fail) for dispatch in found}


def with_launches(program: Program, target: GpuTarget) -> Program:
    """Return the host's program, in which each dispatch is a launch of its compiled shader."""
    shaders = shaders_of(program, target)

    def rule(stmt: Stmt) -> Stmt:
        if isinstance(stmt, HostCall) and isinstance(stmt.function, Dispatch):
            code = stmt.function.shader
            may_not_end = any(isinstance(inner, While) for inner in statements(code.body))
            launch = hooks.Launch(shaders[stmt.function], len(code.params), may_not_end)
            return replace(stmt, function=launch)
        return stmt

    functions = (replace(f, body=rewrite_statements(f.body, rule)) for f in program.functions)
    return replace(program, functions=tuple(functions))
