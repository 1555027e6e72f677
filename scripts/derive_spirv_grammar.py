"""Derive the operand table of `tilery.spirv` from Khronos's machine-readable grammar.

python scripts/derive_spirv_grammar.py /usr/include/spirv/unified1 > src/tilery/spirv/grammar.txt
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# Every operand of the sets that are not listed is an id. GLSL.std.450 is here for its names.
SETS = {
    "core": "spirv.core",
    "GLSL.std.450": "extinst.glsl.std.450",
    "OpenCL.std": "extinst.opencl.std.100",
    "OpenCL.DebugInfo.100": "extinst.opencl.debuginfo.100",
    "DebugInfo": "extinst.debuginfo",
}
KINDS = {
    "IdResultType": "type",
    "IdResult": "result",
    "IdRef": "id",
    "IdScope": "fixed",
    "IdMemorySemantics": "fixed",
    "LiteralInteger": "word",
    "LiteralFloat": "word",
    "LiteralString": "string",
    "LiteralContextDependentNumber": "number",
    "LiteralExtInstInteger": "extended",
    "LiteralSpecConstantOpInteger": "opcode",
    "PairLiteralIntegerIdRef": "case+id",
    "PairIdRefLiteralInteger": "id+word",
    "PairIdRefIdRef": "id+id",
}
HEADER = """\
# Derived by scripts/derive_spirv_grammar.py from the grammar of SPIR-V {major_version}.\
{minor_version}, revision {revision},
# in https://github.com/KhronosGroup/SPIRV-Headers. It is not the normative specification.
# {copyright[0]} {copyright[1]}.
#
# In [instructions SET]: names, number, class, operands.
# In [values KIND] and [bits KIND]: names, number, -, the operands that the choice adds."""


def row(entry: dict[str, Any], kinds: dict[str, str]) -> str:
    names = [entry.get("opname") or entry["enumerant"], *entry.get("aliases", [])]
    number = int(str(entry.get("opcode", entry.get("value"))), 0)
    operands = [
        kinds.get(operand["kind"], operand["kind"]) + operand.get("quantifier", "")
        for operand in entry.get("operands", entry.get("parameters", []))
    ]
    return " ".join([",".join(names), str(number), entry.get("class", "-"), *operands])


def table(folder: Path) -> Iterator[str]:
    for name, stem in SETS.items():
        grammar = json.loads((folder / f"{stem}.grammar.json").read_bytes())
        enumerations = [kind for kind in grammar.get("operand_kinds", []) if "enumerants" in kind]
        prefix = "" if name == "core" else f"{name}."
        kinds = KINDS | {kind["kind"]: prefix + kind["kind"] for kind in enumerations}
        if name == "core":
            yield HEADER.format_map(grammar)
        yield f"[instructions {name}]"
        yield from (row(entry, kinds) for entry in grammar["instructions"])
        for kind in enumerations:
            yield f"[{'bits' if kind['category'] == 'BitEnum' else 'values'} {kinds[kind['kind']]}]"
            yield from (row(entry, kinds) for entry in kind["enumerants"])


if __name__ == "__main__":
    print(*table(Path(sys.argv[1])), sep="\n")
