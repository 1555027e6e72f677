"""Whole reductions, and what must hold of every finder on real shaders."""

import random
import sys
from dataclasses import replace

import pytest

from tests.support.assembly import SHADERS, Example, opcodes, shader
from tests.support.programs import tool
from tilery import spirv
from tilery.reduce.engine import Settings, reduce
from tilery.reduce.judge import Verdict
from tilery.reduce.spirv import finders
from tilery.reduce.spirv.language import Spirv


@pytest.fixture(autouse=True)
def validator():
    tool("spirv-val")


def keeping(data, wanted, jobs=1, **options):
    def test(candidate):
        return Verdict(wanted <= opcodes(candidate))

    return reduce(Spirv(**options), data, test, Settings(jobs, fail_on_invalid=True))


@pytest.mark.parametrize(
    ("name", "wanted", "most"),
    [
        ("histogram.comp", {"OpAtomicIAdd", "OpBitCount"}, 15),
        ("march.frag", {"OpKill", "OpFwidth", "OpFDiv"}, 17),
        ("skin.vert", {"OpFMod", "OpLoopMerge"}, 20),
    ],
)
def test_little_is_left(name, wanted, most):
    result = keeping(shader(name), wanted)
    assert len(result.program.instructions) <= most
    assert wanted <= opcodes(result.data)
    assert keeping(shader(name), wanted, jobs=3).data == result.data


def test_debug_information_goes():
    assert len(keeping(shader("skin.vert", "-gV"), {"OpFMod"}).program.instructions) <= 12


def test_no_undef():
    result = keeping(
        shader("march.frag"), {"OpImageSampleExplicitLod", "OpFDiv"}, allow_undef=False
    )
    assert "OpUndef" not in opcodes(result.data)
    assert len(result.program.instructions) <= 30


def test_the_validators_options_hold_for_the_result():
    options = ["--target-env", "vulkan1.0"]
    result = keeping(shader("histogram.comp"), {"OpAtomicUMax"}, validator_options=options)
    assert Spirv(validator_options=options).problem(result.data) is None
    assert len(result.program.instructions) <= 24


def test_byte_order_and_a_bound_at_the_limit_are_kept():
    module = replace(spirv.read(shader("skin.vert")), byte_order="big", bound=0x3FFFFF)
    result = spirv.read(keeping(spirv.write(module), {"OpFMod"}).data)
    assert (result.byte_order, result.bound) == ("big", 0x3FFFFF)
    assert len(result.instructions) <= 12


@pytest.mark.parametrize("name", SHADERS)
def test_a_random_walk_of_the_classic_finders_stays_valid(name):
    language, choose = Spirv(), random.Random(name)
    subject = language.read(shader(name))
    for finder in [it for it in finders.ALL if it in finders.CLASSIC] * 3:
        opportunities = list(finder(subject))
        start = choose.randrange(len(opportunities) or 1)
        subject = language.apply(subject, opportunities[start : start + 2])
        assert language.problem(language.write(subject)) is None, finder.__name__


@pytest.mark.parametrize("finder", finders.ALL, ids=lambda finder: finder.__name__)
def test_only_the_target_function_changes(finder):
    data = shader("histogram.comp", "-g")
    for target in spirv.Index(spirv.read(data)).functions.values():
        language = Spirv(target_function=target.id, validator_options=None)
        before = language.read(data)
        after = language.apply(before, list(finder(before)))
        outside = before.instructions[: target.span.start] + before.instructions[target.span.stop :]
        remaining = iter(after.instructions)
        assert all(instruction in remaining for instruction in outside)


def test_the_target_function_shrinks():
    data = shader("march.frag")
    *_, target = spirv.Index(spirv.read(data)).functions
    result = keeping(data, set(), target_function=target).program
    assert len(result.functions[target].blocks) == 1


def repeated(count):
    """One function that is `count` times as long, and `count` times as many of all else."""
    body = """
        OpBranch %head_N
        %head_N = OpLabel; %i_N = OpPhi %int %zero %before_N %j_N %next_N
        OpLoopMerge %after_N %next_N None; OpBranch %body_N
        %body_N = OpLabel; %a_N = OpFunctionCall %int %f_N %i_N; OpStore %v %a_N
        %b_N = OpLoad %int %v; OpSelectionMerge %join_N None; OpSwitch %b_N %join_N 1 %case_N
        %case_N = OpLabel; OpBranchConditional %yes %after_N %join_N
        %join_N = OpLabel; OpBranch %next_N
        %next_N = OpLabel; %j_N = OpIAdd %int %i_N %c_N; OpBranch %head_N
        %dead_N = OpLabel; %d_N = OpCompositeExtract %int %pair_N 0; OpReturn
        %after_N = OpLabel"""
    declarations = """%c_N = OpConstant %int 7; %s_N = OpTypeStruct %int %int
        %pair_N = OpConstantComposite %s_N %c_N %one"""
    function = """%f_N = OpFunction %int None %unary; %x_N = OpFunctionParameter %int
        %l_N = OpLabel; OpReturnValue %x_N; OpFunctionEnd"""

    def copies(text):
        return ";".join(text.replace("_N", f"_{number}") for number in range(count))

    body = copies("OpBranch %before_N; %before_N = OpLabel;" + body)
    return Example(
        f"%v = OpVariable %pointer Function; {body}; OpReturn",
        declarations=copies(declarations),
        functions=copies(function),
    )


def lines_run(finder, subject):
    count = 0

    def trace(*_):
        nonlocal count
        count += 1
        return trace

    previous = sys.gettrace()
    sys.settrace(trace)
    try:
        list(finder(subject.derive(subject.module)))
    finally:
        sys.settrace(previous)
    return count


def test_listing_takes_work_in_proportion_to_the_module():
    small, large = repeated(6).subject, repeated(60).subject
    for finder in finders.ALL:
        assert lines_run(finder, large) < 11 * lines_run(finder, small), finder.__name__
