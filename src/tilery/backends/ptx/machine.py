"""Runs LLVM's NVPTX back end.

No fast-math option is set, so it gives `add.rn`, `mul.rn`, `div.rn` and `sqrt.rn`. PTX defines
these as exactly rounded, with subnormals, and the driver may not fuse them.
"""

from __future__ import annotations

from functools import cache
from typing import Any

from llvmlite import binding

from tilery.backends.llvm.machine import parse
from tilery.backends.llvm.writer import ModuleText
from tilery.runtime.background import Job
from tilery.runtime.device.cuda.layout import OLDEST_CAPABILITY

_MAX_OLD_PARAMETER_BYTES = 4096


def assemble(module: ModuleText, parameter_bytes: int) -> str:
    """Return PTX that the driver compiles for whichever GPU it has."""
    # Drivers since CUDA 11.0 take version 7.0. Long lists of parameters came with CUDA 12.1.
    version = 70 if parameter_bytes <= _MAX_OLD_PARAMETER_BYTES else 81

    def work() -> str:
        machine = _target_machine(version)
        tuning = binding.PipelineTuningOptions(2)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
        with (
            parse(module, machine) as parsed,
            binding.create_pass_builder(machine, tuning) as builder,
            builder.getModulePassManager() as passes,
        ):
            passes.run(parsed, builder)
            return str(machine.emit_assembly(parsed))

    return Job(work).result()


@cache
def _target_machine(version: int) -> Any:
    binding.initialize_all_targets()
    binding.initialize_all_asmprinters()
    target = binding.Target.from_triple("nvptx64-nvidia-cuda")
    major, minor = OLDEST_CAPABILITY
    return target.create_target_machine(
        f"sm_{major}{minor}", f"+ptx{version}", 2, codemodel="small"
    )
