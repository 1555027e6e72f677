"""`tilery dwarf simplify`, and what LLVM's and MLIR's own tools make of its output."""

import random
import re
from pathlib import Path

import pytest

from tests.support.programs import tool
from tests.support.scripts import run_command
from tilery import dwarf
from tilery.tools.cli import main

LONG = "!DIExpression(DW_OP_consts, 1, DW_OP_plus)"
SHORT = "!DIExpression(DW_OP_plus_uconst, 1)"


def simplified(folder, data, *options):
    (source := folder / "in").write_bytes(data)
    assert main(["dwarf", "simplify", str(source), "-o", str(folder / "out"), *options]) == 0
    assert source.read_bytes() == data
    return (folder / "out").read_bytes()


def test_every_other_byte_is_kept(tmp_path):
    template = (
        f'\ufeff{{0}}\r\n; é {LONG}\r\n@s = "\\\\ 🙂 {LONG}" {{0}}\r// {LONG}\n\udcff'
        "!DIExpression( DW_OP_deref ,DW_OP_novel, 007 ) !DIExpression(35, 0, 35) !DIExpressions"
        "\t{0}"
    )
    before, after = (template.format(x).encode(errors="surrogateescape") for x in (LONG, SHORT))
    assert simplified(tmp_path, before) == after
    assert simplified(tmp_path, before, "--max-rewrites", "0") == before
    assert simplified(tmp_path, b"") == b""


def test_standard_output_is_the_default(tmp_path, capsysbinary):
    old, new = (f"#llvm.di_expression<[{x}DW_OP_deref]>" for x in ("DW_OP_nop, ", ""))
    (path := tmp_path / "list.txt").write_text(f"{LONG}\n{old}\n")
    main(["dwarf", "simplify", str(path)])
    assert capsysbinary.readouterr().out == f"{SHORT}\n{new}\n".encode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (f"{LONG}\r\né !DIExpression(DW_OP_constu)".encode(), "in:2:17: error: DW_OP_constu takes"),
        ("\ufeff!DIExpression(,)".encode(), "in:1:15: error: expected an operator"),
        (LONG.encode("utf-16"), "not UTF-8 text"),
        (b"BC\xc0\xde\x35\x14\0\0", "llvm-dis"),
    ],
)
def test_a_bad_file_writes_nothing(tmp_path, data, message):
    with pytest.raises(SystemExit, match=message):
        simplified(tmp_path, data)
    assert not (tmp_path / "out").exists()


MODULE = """
define void @f(i64 %x) !dbg !3 {{
{records}
  ret void
}}
!llvm.dbg.cu = !{{!0}}
!llvm.module.flags = !{{!2}}
!0 = distinct !DICompileUnit(language: DW_LANG_C99, file: !1, emissionKind: FullDebug)
!1 = !DIFile(filename: "f.c", directory: "/")
!2 = !{{i32 2, !"Debug Info Version", i32 3}}
!3 = distinct !DISubprogram(name: "f", file: !1, unit: !0, spFlags: DISPFlagDefinition)
!4 = !DILocalVariable(name: "x", scope: !3, type: !DIBasicType(name: "wide", size: 512))
!5 = !DILocation(line: 1, scope: !3)
"""


def test_llvm_accepts_a_rewritten_module(tmp_path):
    lines = Path(__file__).with_name("clang_expressions.txt").read_text().splitlines()
    four = "!DIArgList(i64 %x, i64 %x, i64 %x, i64 %x)"
    records = (f"#dbg_value({four if 'arg' in x else 'i64 %x'}, !4, {x}, !5)" for x in lines)
    module = MODULE.format(records="\n".join(records)).encode()
    assert len(simplified(tmp_path, module)) < len(module)
    # Debug information that is invalid only earns a warning.
    assert run_command(tool("llvm-as-19"), "out", "-o", "out.bc", cwd=tmp_path).stderr == ""


MLIR = """
#file = #llvm.di_file<"f.c" in "/">
#var = #llvm.di_local_variable<scope = #llvm.di_subprogram<scope = #file, file = #file>, name = "x">
#type = #llvm.di_basic_type<tag = DW_TAG_base_type, name = "int">
#global = #llvm.di_global_variable<file = #file, line = 1, type = #type>
llvm.mlir.global @g() {{dbg_expr = #llvm.di_global_variable_expression<
  var = #global, expr = <[DW_OP_LLVM_fragment(1, 2), DW_OP_LLVM_fragment(3, 4)]>>}} : i64
llvm.func @f(%x: i64) {{
{records}
  llvm.return
}}
"""


def test_fragments_merge_as_in_mlir(tmp_path):
    choose = random.Random(0).choice

    def operator():
        fragment = f"DW_OP_LLVM_fragment({choose([0, 8, 96, 2**64 - 1])}, {choose([1, 8, 32])})"
        return choose([fragment, fragment, fragment, "DW_OP_deref", "DW_OP_LLVM_arg(0)"])

    lists = (", ".join(operator() for _ in range(1 + n % 7)) for n in range(200))
    records = (f"llvm.intr.dbg.value #var #llvm.di_expression<[{x}]> = %x : i64" for x in lists)
    module = MLIR.format(records="\n".join(records))
    ours = simplified(tmp_path, module.encode()).decode()
    mlir_opt = tool("mlir-opt-19")
    theirs = run_command(mlir_opt, "--llvm-legalize-for-export", "in", cwd=tmp_path).stdout
    assert run_command(mlir_opt, "out", cwd=tmp_path).stdout == theirs
    assert re.findall(r"<\[.*?\]>", ours) == re.findall(r"<\[.*?\]>", theirs)
    assert ours != module and dwarf.simplify_text(theirs) == theirs
