"""Reading, writing and printing."""

import contextlib
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.assembly import SHADERS, Example, assemble, shader
from tilery import spirv
from tilery.spirv import FormatError, Id, Instruction
from tilery.spirv.module import MAGIC, pack, unpack

AWKWARD = r"""
OpCapability Kernel
%1 = OpExtInstImport "OpenCL.std"
%2 = OpExtInstImport "NonSemantic.Unheard.Of"
OpName %3 "größe \"x\" \\"
OpDecorate %3 LinkageAttributes "four" Export
%3 = OpTypeInt 64 1
%4 = OpTypeFloat 16
%5 = OpConstant %3 -5000000000
%6 = OpConstant %4 1.5
%7 = OpSpecConstantOp %3 CompositeExtract %5 9
%8 = OpFunction %3 Inline|Pure %3
%9 = OpLabel
%10 = OpExtInst %3 %1 vloadn %5 %5 4
%11 = OpExtInst %3 %2 77 %5 %6
OpStore %5 %6 Aligned|MakePointerAvailable 8 %7
OpSwitch %5 %9 -1 %9 4294967296 %9
OpFunctionEnd
"""


def module_of(*words):
    return pack([MAGIC, 0x10000, 0, 10, 0, *words])


@pytest.mark.parametrize("name", SHADERS)
@pytest.mark.parametrize("options", [(), ("-g",)])
def test_both_byte_orders_come_back_byte_for_byte(name, options):
    little = shader(name, *options)
    big = pack(unpack(little), "big")
    assert spirv.write(spirv.read(little)) == little
    assert spirv.write(spirv.read(big)) == big
    assert replace(spirv.read(big), byte_order="little") == spirv.read(little)


def test_ids_are_told_from_literals():
    ids = {it.result or it.op: it.ids() for it in spirv.read(assemble(AWKWARD)).instructions}
    assert ids[5] == []
    assert ids[7] == [5]
    assert ids[10] == [1, 5, 5]
    assert ids[11] == [2, 5, 6]
    assert ids["OpStore"] == [5, 6, 7]
    assert ids["OpSwitch"] == [5, 9, 9, 9]


def test_text_is_in_the_assemblers_syntax():
    assert spirv.show(spirv.read(assemble(AWKWARD))) == AWKWARD.lstrip()
    for name in SHADERS:
        assert assemble(spirv.show(spirv.read(shader(name))))[20:] == shader(name)[20:]


@pytest.mark.parametrize(
    ("data", "offset", "message"),
    [
        (b"", 0, "not a SPIR-V binary"),
        (b"#version 450\n", 0, "not a SPIR-V binary"),
        (module_of()[:12], 3, "inside the header"),
        (module_of() + b"x", 5, "inside a word"),
        (pack([MAGIC, 0x20000, 0, 1, 0]), 1, "not a version"),
        (module_of(0), 5, "length of 0"),
        (module_of(0x1FFFF), 5, "unknown opcode 65535"),
        (module_of(0x30011, 1), 5, "the file has 2 left"),
        (module_of(0x30011, 1, 1), 7, "more words than operands"),
        (module_of(0x20011, 999999), 6, "unknown Capability"),
        (module_of(0x2000E, 0), 7, "lacks an operand: MemoryModel"),
        (module_of(0x2000A, 0x41414141), 6, "ends inside a string"),
        (module_of(0x20013, 10), 6, "id 10 is not between"),
        (module_of(0x30005, 0, 0), 6, "id 0 is not between"),
        (module_of(0x20013, 1, 0x20014, 1), 7, "%1 is defined a second time"),
        (module_of(0x200F8, 1), 5, "OpLabel is outside a function"),
        (module_of(0x50036, 1, 2, 0, 3, 0x200F8, 4, 0x10038), 12, "inside an unfinished block"),
        (module_of(0x50036, 1, 2, 0, 3), 10, "ends inside a function"),
        (module_of(0x40015, 1, 2**32 - 1, 0, 0x4002B, 1, 2, 0), 12, "ends inside a number"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_reported_with_its_word(data, offset, message):
    with pytest.raises(FormatError, match=f"^word {offset}: .*{message}") as caught:
        spirv.read(data)
    assert caught.value.offset == offset


def test_any_changed_word_gives_the_same_bytes_or_a_format_error():
    words = unpack(Example("%x = OpIAdd %int %one %one; OpReturn").data)

    @settings(max_examples=300)
    @given(st.integers(0, len(words) - 1), st.integers(0, 31))
    def check(offset, bit):
        data = pack([*words[:offset], words[offset] ^ 1 << bit, *words[offset + 1 :]])
        with contextlib.suppress(FormatError):
            assert spirv.write(spirv.read(data)) == data

    check()


def test_an_instruction_too_long_to_encode_is_refused():
    struct = Instruction("OpTypeStruct", (Id(1),) * 70_000, result=Id(2))
    with pytest.raises(FormatError, match="70002 words"):
        spirv.write(spirv.Module((struct,), 3))
