"""The finders that work on functions."""

from tests.support.assembly import Example, body_of
from tilery.reduce.spirv.finders import functions, inlining

CALL = "%r = OpFunctionCall %int %f %one; %s = OpSNegate %int %r; OpReturn"
START = "%f = OpFunction %int None %unary; %x = OpFunctionParameter %int; %start = OpLabel"
STRAIGHT = f"{START}; %y = OpNot %int %x; OpReturnValue %y; OpFunctionEnd"
BRANCHING = f"""{START}; %v = OpVariable %pointer Function
    OpSelectionMerge %join None; OpBranchConditional %yes %early %join
    %early = OpLabel; OpReturnValue %zero
    %join = OpLabel; OpReturnValue %x; OpFunctionEnd"""


def test_remove_function():
    [result] = Example(functions=STRAIGHT, notes='OpName %x "x"').each(functions.remove_function)
    assert result.count("OpFunctionEnd") == 1
    assert "OpName" not in result
    assert Example(CALL, functions=STRAIGHT).each(functions.remove_function) == []


def test_called_function():
    [result] = Example(CALL, functions=STRAIGHT).each(functions.called_function)
    assert result.endswith("%s = OpSNegate %int %new; OpReturn; OpFunctionEnd; ")


def test_empty_function():
    [result] = Example(CALL, functions=BRANCHING).each(functions.empty_function)
    assert result.endswith("%start = OpLabel; OpReturnValue %new; OpFunctionEnd; ")


def test_entry_point_keeps_one():
    example = Example(
        notes='OpEntryPoint GLCompute %g "g"; OpExecutionMode %main LocalSize 1 1 1',
        functions="%g = OpFunction %void None %action; %l = OpLabel; OpReturn; OpFunctionEnd",
    )
    assert 'GLSL450; OpEntryPoint GLCompute %g "g"; %void' in example.all(functions.entry_point)


def test_parameters():
    example = Example(
        "%r = OpFunctionCall %int %f %one %yes; OpReturn",
        declarations="%binary = OpTypeFunction %int %int %bool",
        functions=STRAIGHT.replace("%unary", "%binary").replace(
            "%start", "%flag = OpFunctionParameter %bool; %start"
        ),
    )
    without_flag, without_x = example.each(functions.parameter)
    assert "OpFunctionCall %int %f %one;" in without_flag
    assert "%f = OpFunction %int None %unary" in without_flag
    assert "OpFunctionCall %int %f %yes;" in without_x
    assert "OpFunctionCall %int %f;" in example.all(functions.parameter)


def test_return_value():
    [result] = Example(CALL, functions=BRANCHING).each(functions.return_value)
    assert body_of(result).startswith(
        "%new = OpFunctionCall %void %f %one; %s = OpSNegate %int %new"
    )
    assert "OpReturnValue" not in result


def test_inline_one_block():
    [result] = Example(CALL, functions=STRAIGHT).each(inlining.inline_function)
    assert body_of(result) == "%y = OpNot %int %one; %s = OpSNegate %int %y; OpReturn"
    assert "%f" not in result


def test_inline_several_blocks():
    example = Example(
        "%r = OpFunctionCall %int %f %one; OpBranch %end;"
        "%end = OpLabel; %p = OpPhi %int %r %entry; OpReturn",
        functions=BRANCHING,
    )
    assert body_of(example.all(inlining.inline_function)) == (
        "%v = OpVariable %pointer Function; OpSelectionMerge %join None; "
        "OpBranchConditional %yes %early %join; %early = OpLabel; OpReturn; "
        "%join = OpLabel; OpBranch %end; %end = OpLabel; %p = OpPhi %int %one %join; OpReturn"
    )


def test_inline_a_function_that_never_returns():
    example = Example(CALL, functions=f"{START}; OpUnreachable; OpFunctionEnd")
    assert body_of(example.all(inlining.inline_function)).startswith(
        "OpUnreachable; %new = OpLabel"
    )


def test_inline_an_uncalled_function_but_not_one_called_twice():
    [result] = Example(functions=STRAIGHT).each(inlining.inline_function)
    assert body_of(result) == "%y = OpNot %int %new; OpReturn"
    twice = Example(f"%q = OpFunctionCall %int %f %zero; {CALL}", functions=STRAIGHT)
    assert twice.each(inlining.inline_function) == []
