"""Reduce the shaders of tests/support/shaders with Tilery and with spirv-reduce, and print a table.

It needs glslang and SPIRV-Tools. CPU time includes the validator's and the test's.
"""

import resource
import subprocess
import sys
import tempfile
from pathlib import Path

from tilery import spirv

SHADERS = Path(__file__).parent.parent / "tests" / "support" / "shaders"
REDUCERS = ([sys.executable, "-m", "tilery", "reduce"], ["spirv-reduce"])
LISTINGS = {"in it": 'spirv-dis "$1"', "after `-O`": 'spirv-opt -O "$1" -o - | spirv-dis -'}
# A shader, the opcodes that make it interesting, and where they must be found.
CASES = (
    ("histogram.comp", "OpAtomicIAdd OpBitCount", "in it"),
    ("histogram.comp", "OpPhi OpIsNan", "in it"),
    ("march.frag", "OpKill OpFwidth", "in it"),
    ("march.frag", "OpImageSampleDrefImplicitLod OpLoopMerge", "in it"),
    ("skin.vert", "OpSwitch OpFMod", "in it"),
    ("skin.vert", "OpTranspose OpMatrixTimesVector", "in it"),
    ("histogram.comp", "OpAtomicUMax OpIAddCarry", "after `-O`"),
    ("march.frag", "OpFwidth OpPhi", "after `-O`"),
    ("skin.vert", "OpFMod", "after `-O`"),
)


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def instructions(path: Path) -> int:
    return len(spirv.read(path.read_bytes()).instructions)


def measure(reducer: list[str], folder: Path) -> tuple[int, int, float]:
    """Instructions left, calls of the test, and CPU time."""
    (folder / "calls").write_text("")
    start = cpu_seconds()
    command = [*reducer, "in.spv", "-o", "out.spv", "--", "./test.sh"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    spent = cpu_seconds() - start
    return instructions(folder / "out.spv"), len((folder / "calls").read_text()), spent


def row(shader: str, opcodes: str, where: str, folder: Path) -> str:
    command = ["glslangValidator", "-V", str(SHADERS / shader), "-o", "in.spv"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    checks = " && ".join(f'echo "$text" | grep -qw {opcode}' for opcode in opcodes.split())
    test = folder / "test.sh"
    test.write_text(f"#!/bin/sh\necho >> calls\ntext=$({LISTINGS[where]})\n{checks}\n")
    test.chmod(0o755)
    ours, theirs = (measure(reducer, folder) for reducer in REDUCERS)
    figures = [f"{round(a, 1)} / {round(b, 1)}" for a, b in zip(ours, theirs, strict=True)]
    cells = [f"{shader} ({instructions(folder / 'in.spv')})", f"{opcodes} {where}", *figures]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    print("| Shader (instructions) | Wanted | Instructions left | Test calls | CPU seconds |")
    print("|---|---|---|---|---|")
    for case in CASES:
        with tempfile.TemporaryDirectory() as name:
            print(row(*case, Path(name)), flush=True)
