"""Simplifying keeps the location that LLVM emits: its kind, its piece, and its value or address."""

import random
import re

import pytest

from tests.dwarf.test_expressions import read
from tests.support.programs import tool
from tests.support.scripts import run_command
from tilery import dwarf
from tilery.dwarf.operators import op

MODULE = """
target triple = "x86_64-unknown-linux-gnu"
define void @f(ptr %p) !dbg !3 {{
  %x = load volatile i64, ptr %p, !dbg !5
  %y = load volatile i64, ptr %p, !dbg !5
{records}
  store volatile i64 %x, ptr %p, !dbg !5
  store volatile i64 %y, ptr %p, !dbg !5
  ret void, !dbg !5
}}
!llvm.dbg.cu = !{{!0}}
!llvm.module.flags = !{{!2}}
!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "f.c", directory: "/")
!2 = !{{i32 2, !"Debug Info Version", i32 3}}
!3 = distinct !DISubprogram(name: "f", file: !1, unit: !0, spFlags: DISPFlagDefinition,
                            type: !DISubroutineType(types: !{{}}))
!4 = !DIBasicType(name: "long", size: 64, encoding: DW_ATE_signed)
!5 = !DILocation(line: 1, scope: !3)
{variables}
"""
IDLE = ["plus_uconst 8, constu 8, minus", "constu 1, mul", "not, not", "lit0, or", "plus_uconst 0"]
STEPS = [*IDLE * 2, "deref", "deref", "deref_size 4", "consts 3, plus", "consts -1, xor"]
CASTS = [f"convert {a} {e}, convert {b} {e}" for a in (8, 32, 64) for b in (8, 64) for e in (5, 7)]
REGISTERS = {"RAX": 0x7A, "RCX": 0x1234_5678_9ABC_DEF0}


def expressions(count):
    choose = random.Random(0).choice
    for _ in range(count):
        start = choose(["", "", "arg 0", "arg 0, arg 1, plus", "LLVM_tag_offset 0"])
        steps = [choose(choose([STEPS, STEPS, CASTS])) for _ in range(choose([1, 1, 2, 3]))]
        yield read(",".join([start, *steps, choose(["", "", "stack_value"])])) + choose(
            [(), read("LLVM_fragment 0 32")]
        )


def locations(folder, listed, version):
    """The operators that llc emits for each expression."""
    records, variables = [], []
    for number, expression in enumerate(listed, 10):
        used = ["i64 %x", "i64 %y"][: sum(item.name == "DW_OP_LLVM_arg" for item in expression)]
        value = f"!DIArgList({', '.join(used)})" if used else "i64 %x"
        records.append(f"#dbg_value({value}, !{number}, {dwarf.to_llvm(expression)}, !5)")
        variables.append(f'!{number} = !DILocalVariable(name: "v{number}", scope: !3, type: !4)')
    text = MODULE.format(records="\n".join(records), variables="\n".join(variables))
    (folder / "in.ll").write_text(text)
    options = ["-O1", "-filetype=obj", f"-dwarf-version={version}"]
    assert run_command(tool("llc-19"), *options, "in.ll", cwd=folder).stderr == ""
    dump = run_command(tool("llvm-dwarfdump-19"), "in.o", cwd=folder).stdout
    found = re.findall(r'DW_AT_location[^D]*(.*)\)[^"]*"v(\d+)"', dump)
    assert len(found) == len(listed)
    return [text for text, _ in sorted(found, key=lambda pair: int(pair[1]))]


def meaning(location):
    """The kind of a location, its piece, and the value that it leaves on the stack."""
    code, _, piece = location.partition(", DW_OP_piece")
    if "DW_OP_reg" in code:
        return code, piece
    operators = []
    for item in code.split(", "):
        name, *operands = item.removeprefix("DW_OP_").split()
        if name.startswith("breg"):
            operators.append(op("constu", REGISTERS[operands[0][:3]] + int(operands[0][3:])))
        elif name == "convert":
            sign, bits = re.search(r"DW_ATE_(\w+)_(\d+)", item).groups()
            operators.append(op("LLVM_convert", int(bits), 5 if sign == "signed" else 7))
        else:
            operators.append(op(name, *(int(operand, 0) for operand in operands)))
    value = dwarf.evaluate(operators, read=lambda at, size: (at * 31 + size) % 128)
    return "stack_value" in code, piece, value


@pytest.mark.parametrize("version", [4, 5])
def test_llvm_emits_the_same_location(tmp_path, version):
    before = list(expressions(400))
    after = [dwarf.simplify(expression) for expression in before]
    assert sum(map(tuple.__ne__, before, after)) > 200
    emitted = locations(tmp_path, before + after, version)
    for expression, old, new in zip(before, emitted, emitted[len(before) :], strict=False):
        assert meaning(new) == meaning(old), dwarf.to_llvm(expression)


@pytest.mark.parametrize("idle", IDLE)
@pytest.mark.parametrize("limit", [None, 1])
def test_idle_arithmetic_still_makes_an_address(idle, limit):
    for start in ("", "arg 0", "LLVM_entry_value 1", "arg 0, LLVM_entry_value 1", "regx 3"):
        for end in ("", "LLVM_fragment 0 8", "LLVM_tag_offset 1"):
            address = dwarf.simplify(read(f"{start},{idle},{end}"), limit)
            assert address in (read(f"{start},plus_uconst 0,{end}"), read(f"{start},not,not,{end}"))
        value = dwarf.simplify(read(f"{start},{idle},stack_value"), limit)
        assert value == read(f"{start},stack_value")
