"""The finders that work on types."""

from tests.support.assembly import Example, body_of
from tilery.reduce.spirv.finders import members, types

DOUBLE = (
    "%double = OpTypeFloat 64; %half = OpConstant %double 0.5; %huge = OpConstant %double 1e300"
)


def test_unused_struct_member():
    example = Example(
        """%v = OpVariable %to_s Function; %p = OpAccessChain %pointer %v %three
        %built = OpCompositeConstruct %s %yes %zero %yes %one
        %e = OpCompositeExtract %int %built 1; OpReturn""",
        notes='OpMemberName %s 0 "gone"; OpMemberName %s 3 "kept"',
        declarations="%s = OpTypeStruct %bool %int %bool %int; %to_s = OpTypePointer Function %s;"
        "%three = OpConstant %int 3; %c = OpConstantComposite %s %yes %one %yes %zero",
    )
    assert len(example.each(members.unused_struct_member)) == 2
    result = example.all(members.unused_struct_member)
    assert '"main"; OpMemberName %s 1 "kept"; %void' in result
    assert "%s = OpTypeStruct %int %int;" in result
    assert "%c = OpConstantComposite %s %one %zero;" in result
    assert body_of(result).endswith(
        "%p = OpAccessChain %pointer %v %one; %built = OpCompositeConstruct %s %zero %one; "
        "%e = OpCompositeExtract %int %built 0; OpReturn"
    )


def test_a_struct_that_an_instruction_dictates_keeps_its_members():
    example = Example(
        "%wide = OpSMulExtended %s %one %one; OpReturn", declarations="%s = OpTypeStruct %int %int"
    )
    assert example.each(members.unused_struct_member) == []


def test_composite_to_element():
    example = Example(
        """%a = OpCompositeConstruct %v2 %one %zero; %b = OpIAdd %v2 %a %a
        %c = OpCompositeExtract %int %b 1; %d = OpNot %int %c; OpReturn""",
        declarations="%v2 = OpTypeVector %int 2; %again = OpTypeFunction %v2 %v2",
    )
    [result] = example.each(types.composite_to_element)
    assert body_of(result) == "%b = OpIAdd %int %one %one; %d = OpNot %int %b; OpReturn"
    assert "%again" not in result  # It became equal to %unary.


def test_type_to_similar_converts_constants():
    example = Example(
        capabilities="OpCapability Float64", declarations=DOUBLE + "; %two = OpConstant %double 2"
    )
    assert any("%two = OpConstant %int 2;" in it for it in example.each(types.type_to_similar))


def test_type_to_32_bits():
    example = Example(capabilities="OpCapability Float64", declarations=DOUBLE)
    [result] = example.each(types.type_to_32_bits)
    assert (
        "OpTypeFloat 32; %half = OpConstant %double 0.5; %huge = OpConstant %double 0.0" in result
    )
