"""The finders that work on instructions and their operands."""

from tests.support.assembly import Example, body_of
from tilery.reduce.spirv.finders import forwarding, hints, instructions, operands, values

CHAIN = "%a = OpIAdd %int %one %one; %b = OpIMul %int %a %one; OpReturn"
DIAMOND = """
    %first = OpSNegate %int %one; OpSelectionMerge %after None
    OpBranchConditional %yes %left %after
    %left = OpLabel; %aside = OpNot %int %one; OpBranch %after
    %after = OpLabel; %near = OpNot %int %zero; %a = OpIAdd %int %one %one
    %b = OpIMul %int %a %one; OpReturn"""


def test_unused_instruction_spares_what_is_used():
    example = Example(CHAIN, target="%main")
    [result] = example.each(instructions.unused_instruction)
    assert body_of(result) == "%a = OpIAdd %int %one %one; OpReturn"


def test_unused_instruction_takes_names_and_harmless_decorations():
    example = Example(
        CHAIN,
        notes='OpName %a "a"; OpDecorate %a RelaxedPrecision; OpDecorate %n SpecId 1',
        declarations="%n = OpSpecConstant %int 1; %m = OpSpecConstantOp %int SNegate %n",
    )
    result = example.all(instructions.unused_instruction)
    assert not any(gone in result for gone in ["OpName", "RelaxedPrecision", "%m =", "%yes"])
    assert "OpDecorate %n SpecId 1" in result


def test_dead_declaration_takes_a_whole_chain_in_one_chunk():
    example = Example(
        "OpLine %file 1 1; OpReturn",
        capabilities='%glsl = OpExtInstImport "GLSL.std.450"',
        notes='%file = OpString "a.comp"; OpDecorate %row ArrayStride 4',
        declarations="%row = OpTypeArray %int %one; %p = OpTypePointer Private %row;"
        "%v = OpVariable %p Private",
    )
    result = example.all(instructions.dead_declaration)
    assert '"main"; %void = OpTypeVoid; %action = OpTypeFunction %void; %main =' in result
    assert "OpExtInstImport" not in result


def test_dead_declaration_waits_for_the_users_to_go():
    example = Example()
    last = list(instructions.dead_declaration(example.subject))[-1]
    assert example.language.apply(example.subject, [last]) is example.subject


def test_used_instruction_leaves_a_placeholder():
    result = Example(CHAIN).each(instructions.used_instruction)[1]
    assert "%new = OpUndef %int" in result
    assert body_of(result) == "%b = OpIMul %int %new %one; OpReturn"
    result = Example(CHAIN, allow_undef=False).each(instructions.used_instruction)[1]
    assert "%new = OpConstantNull %int" in result


def test_the_placeholder_for_a_pointer_is_a_listed_variable():
    example = Example(
        "%p = OpAccessChain %cell %v %zero; OpStore %p %one; OpReturn",
        notes='OpEntryPoint GLCompute %main "other" %v',
        declarations="%row = OpTypeArray %int %one; %rows = OpTypePointer Private %row;"
        "%cell = OpTypePointer Private %int; %v = OpVariable %rows Private",
        interface="%v",
        version="1.4",
    )
    result = example.each(instructions.used_instruction)[1]
    assert '"main" %v %new' in result
    assert '"other" %v %new' in result
    assert body_of(result) == "OpStore %new %one; OpReturn"


def test_requirement():
    example = Example(
        capabilities="OpCapability Int64", notes="OpExecutionMode %main LocalSize 1 1 1"
    )
    result = example.apply(list(instructions.requirement(example.subject))[:-1])
    assert result.startswith("OpCapability Shader; OpMemoryModel")
    assert "OpExecutionMode" not in result


def test_operand_to_undef():
    [result] = Example(CHAIN).each(operands.operand_to_undef)
    assert "%new = OpUndef %int" in result
    assert "%b = OpIMul %int %new %one" in result


def test_operand_to_undef_leaves_pointers():
    example = Example("%v = OpVariable %pointer Function; OpStore %v %one; OpReturn")
    assert example.each(operands.operand_to_undef) == []


def test_operand_to_constant():
    example = Example(CHAIN, declarations="%minus = OpConstant %int -1")
    zero, one = example.each(operands.operand_to_constant)
    assert "%b = OpIMul %int %zero %one" in zero
    assert "%b = OpIMul %int %one %one" in one
    assert example.all(operands.operand_to_constant) == zero


def test_operand_to_dominating_id():
    first, nearest = Example(DIAMOND).each(operands.operand_to_dominating_id)
    assert "%b = OpIMul %int %first %one" in first
    assert "%b = OpIMul %int %near %one" in nearest


def test_optional_operands():
    example = Example("%v = OpVariable %pointer Function %one; OpStore %v %one Aligned 4; OpReturn")
    result = example.all(operands.optional_operands)
    assert body_of(result) == "%v = OpVariable %pointer Function; OpStore %v %one; OpReturn"


def test_control_hint():
    example = Example(
        """OpBranch %head; %head = OpLabel; OpLoopMerge %end %head DontUnroll|DependencyLength 4
        OpBranchConditional %yes %head %end 9 1; %end = OpLabel; OpSelectionMerge %last Flatten
        OpBranchConditional %yes %last %last; %last = OpLabel; OpReturn""",
        functions="%f = OpFunction %void DontInline|Pure %action; %l = OpLabel; OpReturn;"
        "OpFunctionEnd",
    )
    results = example.each(hints.control_hint)
    assert len(results) == 6
    assert any("OpLoopMerge %end %head DependencyLength 4;" in it for it in results)
    assert any("OpLoopMerge %end %head DontUnroll;" in it for it in results)
    result = example.all(hints.control_hint)
    assert "OpLoopMerge %end %head None; OpBranchConditional %yes %head %end; " in result
    assert "OpSelectionMerge %last None" in result and "%f = OpFunction %void None" in result


def test_operand_flag():
    example = Example(
        """%v = OpVariable %pointer Function
        OpCopyMemory %v %v Volatile|Aligned 4 Aligned|Nontemporal 8; OpReturn""",
        version="1.4",
    )
    results = [body_of(it).split("; ")[1] for it in example.each(hints.operand_flag)]
    assert [it.removeprefix("OpCopyMemory %v %v ") for it in results] == [
        "Volatile|Aligned 4 Aligned 8",
        "Volatile|Aligned 4 Nontemporal",
        "Volatile Aligned|Nontemporal 8",
        "Aligned 4 Aligned|Nontemporal 8",
    ]
    assert "OpCopyMemory %v %v None None; " in example.all(hints.operand_flag)


def test_scalar_to_zero_or_one():
    example = Example(
        capabilities="OpCapability Float64",
        declarations="%double = OpTypeFloat 64; %d = OpConstant %double -0.0;"
        "%n = OpSpecConstant %int -7",
    )
    results = example.each(values.scalar_to_zero_or_one)
    wanted = ["%one = OpConstant %int 0", "%yes = OpConstantFalse", "%double 0.0"]
    wanted += ["OpSpecConstant %int 0", "%double 1.0", "OpSpecConstant %int 1"]
    assert all(part in result for part, result in zip(wanted, results, strict=True))


def test_forward_operand():
    example = Example("%a = OpIAdd %int %zero %one; %b = OpNot %int %a; OpReturn")
    assert [body_of(it) for it in example.each(forwarding.forward_operand)] == [
        "%b = OpNot %int %zero; OpReturn",
        "%b = OpNot %int %one; OpReturn",
    ]


def test_forward_store():
    example = Example("""
        %v = OpVariable %pointer Function; OpStore %v %zero; OpStore %v %one
        %a = OpLoad %int %v; %b = OpNot %int %a; OpReturn""")
    [result] = example.each(forwarding.forward_store)
    assert body_of(result).endswith("OpStore %v %one; %b = OpNot %int %one; OpReturn")


def test_value_to_similar():
    result = Example(CHAIN).all(values.value_to_similar)
    assert "%a = OpIAdd %int %zero %zero" in result
    assert "%one" not in result


def test_constant_to_zero():
    example = Example(
        declarations="%v2 = OpTypeVector %int 2; %c = OpConstantComposite %v2 %one %one"
    )
    assert "%c = OpConstantNull %v2" in example.all(values.constant_to_zero)


def test_interface_variable():
    example = Example(
        declarations="%in = OpTypePointer Input %int; %a = OpVariable %in Input;"
        "%b = OpVariable %in Input",
        interface="%a %b",
    )
    assert '"main"; ' in example.all(values.interface_variable)
