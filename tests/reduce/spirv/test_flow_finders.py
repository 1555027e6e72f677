"""The finders that work on blocks, branches and constructs."""

import pytest

from tests.support.assembly import Example, body_of
from tilery.reduce.spirv.finders import blocks, branches, structure

SELECTION = """
    OpSelectionMerge %after None; OpBranchConditional %yes %left %right
    %left = OpLabel; %a = OpNot %int %one; OpBranch %after
    %right = OpLabel; %b = OpNot %int %zero; OpBranch %after
    %after = OpLabel; %c = OpPhi %int %a %left %b %right; OpReturn"""
LOOP = """
    OpBranch %head
    %head = OpLabel; %i = OpPhi %int %zero %entry %j %next; OpLoopMerge %after %next None
    OpBranch %body
    %body = OpLabel; OpSelectionMerge %join None; OpBranchConditional %yes %leave %join
    %leave = OpLabel; OpBranch %after
    %join = OpLabel; OpBranch %next
    %next = OpLabel; %j = OpIAdd %int %i %one; OpBranch %head
    %after = OpLabel; OpReturn"""
SWITCH = """
    OpSelectionMerge %after None; OpSwitch %long %after 1 %first 5000000000 %second
    %first = OpLabel; OpBranch %second
    %second = OpLabel; OpBranch %after
    %after = OpLabel; OpReturn"""
LONG = {
    "capabilities": "OpCapability Int64",
    "declarations": "%int64 = OpTypeInt 64 0; %long = OpConstant %int64 1",
}
HELD_BY_PHI = """
    OpBranch %after
    %dead = OpLabel; %a = OpNot %int %one; OpBranch %after
    %after = OpLabel; %c = OpPhi %int %one %entry %a %dead; OpReturn"""


def test_remove_block():
    example = Example(
        "OpReturn; %dead = OpLabel; %a = OpNot %int %one; %b = OpNot %int %a; OpReturn"
    )
    assert [body_of(it) for it in example.each(blocks.remove_block)] == ["OpReturn"]


@pytest.mark.parametrize(
    ("body", "notes"),
    [
        ("OpReturn", ""),
        ("OpBranch %next; %next = OpLabel; OpReturn", ""),
        ("OpReturn; %dead = OpLabel; OpReturn", 'OpName %dead "dead"'),
        ("OpReturn; %dead = OpLabel; %a = OpNot %int %one; OpReturn", 'OpName %a "a"'),
        (HELD_BY_PHI, ""),
        (
            "OpSelectionMerge %after None; OpBranchConditional %yes %out %out;"
            "%out = OpLabel; OpReturn; %after = OpLabel; OpUnreachable",
            "",
        ),
        (
            "OpReturn; %dead = OpLabel; %a = OpNot %int %one; OpBranch %user;"
            "%user = OpLabel; %b = OpNot %int %a; OpReturn",
            "",
        ),
    ],
    ids=["first", "branch", "named", "named result", "phi", "merge", "result used elsewhere"],
)
def test_remove_block_has_three_conditions(body, notes):
    assert Example(body, notes=notes).each(blocks.remove_block) == []


def test_unreachable_block():
    [result] = Example(HELD_BY_PHI).each(blocks.unreachable_block)
    assert (
        body_of(result)
        == "OpBranch %after; %after = OpLabel; %c = OpPhi %int %one %entry; OpReturn"
    )


def test_hoist_unreachable_code():
    [result] = Example(HELD_BY_PHI).each(blocks.hoist_unreachable_code)
    assert body_of(result).startswith("%a = OpNot %int %one; OpBranch %after; %after = OpLabel")


def test_merge_blocks_forwards_phis_and_renames_parents():
    example = Example("""
        OpBranch %second
        %second = OpLabel; %a = OpPhi %int %one %entry; OpBranch %third
        %third = OpLabel; %b = OpPhi %int %a %second; OpReturn""")
    expected = "OpBranch %third; %third = OpLabel; %b = OpPhi %int %one %entry; OpReturn"
    assert body_of(example.all(blocks.merge_blocks)) == expected


def test_merge_blocks_keeps_the_structure():
    [result] = Example(LOOP).each(blocks.merge_blocks)
    assert "OpLoopMerge %leave %next None" in result
    assert Example(SELECTION).each(blocks.merge_blocks) == []


def test_construct_to_block():
    [result] = Example(SELECTION).each(structure.construct_to_block)
    assert (
        body_of(result)
        == "OpBranch %after; %after = OpLabel; %c = OpPhi %int %new %entry; OpReturn"
    )


def test_construct_to_block_skips_what_went_with_an_outer_one():
    assert body_of(Example(LOOP).all(structure.construct_to_block)) == (
        "OpBranch %head; %head = OpLabel; %i = OpPhi %int %zero %entry; OpBranch %after; "
        "%after = OpLabel; OpReturn"
    )


def test_flatten_construct():
    [result] = Example(SELECTION).each(structure.flatten_construct)
    assert body_of(result).startswith(
        "%a = OpNot %int %one; %b = OpNot %int %zero; OpBranch %after"
    )


def test_empty_selection():
    [result] = Example(SELECTION).each(structure.empty_selection)
    choice = "OpSelectionMerge %after None; OpBranchConditional %yes %after %after; %after"
    assert f"%b = OpNot %int %zero; {choice}" in result


def test_loop_to_selection():
    [result] = Example(LOOP).each(structure.loop_to_selection)
    assert "OpSelectionMerge %after None; OpBranchConditional %yes %body %after" in result
    assert "%leave = OpLabel; OpBranch %join; %join = OpLabel; OpBranch %after" in result


def test_loop_to_selection_skips_a_loop_of_one_block():
    example = Example("""
        OpBranch %head
        %head = OpLabel; OpLoopMerge %after %head None; OpBranchConditional %yes %head %after
        %after = OpLabel; OpReturn""")
    assert example.each(structure.loop_to_selection) == []
    [result] = example.each(branches.conditional_to_equal_targets)
    assert "OpBranchConditional %yes %head %head" in result  # The back edge must stay.


@pytest.mark.parametrize("branch", ["OpBranchConditional %yes %only %only", "OpSwitch %one %only"])
def test_remove_selection(branch):
    start = f"OpSelectionMerge %after None; {branch}; %only = OpLabel"
    end = "%after = OpLabel; OpReturn"
    [result] = Example(f"{start}; OpBranch %after; {end}").each(structure.remove_selection)
    assert "OpSelectionMerge" not in result

    early_exit = "OpBranchConditional %yes %after %more; %more = OpLabel; OpBranch %after"
    assert Example(f"{start}; {early_exit}; {end}").each(structure.remove_selection) == []


def test_remove_selection_spares_a_real_choice():
    assert Example(SELECTION).each(structure.remove_selection) == []


def test_conditional_to_equal_targets():
    example = Example(SELECTION)
    left, right = example.each(branches.conditional_to_equal_targets)
    assert "OpBranchConditional %yes %left %left" in left
    assert "OpBranchConditional %yes %right %right" in right
    assert example.all(branches.conditional_to_equal_targets) == left


def test_equal_targets_are_a_plain_branch_from_version_1_6():
    result = Example(SELECTION, version="1.6").all(branches.conditional_to_equal_targets)
    assert body_of(result).startswith("OpBranch %left")


def test_a_block_that_becomes_unreachable_stops_continuing_its_loop():
    example = Example("""
        OpBranch %head
        %head = OpLabel; OpLoopMerge %after %next None; OpBranchConditional %yes %body %after
        %body = OpLabel; OpBranch %next
        %next = OpLabel; OpBranch %head
        %after = OpLabel; OpReturn""")
    assert (
        "%body = OpLabel; OpUnreachable" in example.each(branches.conditional_to_equal_targets)[1]
    )


def test_equal_targets_to_branch():
    trivial = "OpBranchConditional %yes %after %after; %after = OpLabel; OpReturn"
    [result] = Example(trivial).each(branches.equal_targets_to_branch)
    assert body_of(result).startswith("OpBranch %after")
    header = Example(f"OpSelectionMerge %after None; {trivial}")
    assert header.each(branches.equal_targets_to_branch) == []


def test_switch_case():
    example = Example(SWITCH, **LONG)
    without_second, without_first = example.each(branches.switch_case)
    assert "OpSwitch %long %after 1 %first;" in without_second
    assert "OpSwitch %long %after 5000000000 %second;" in without_first
    assert "OpSwitch %long %after;" in example.all(branches.switch_case)


def test_switch_default():
    result = Example(SWITCH, **LONG).all(branches.switch_default)
    assert "OpSwitch %long %first 5000000000 %second;" in result
