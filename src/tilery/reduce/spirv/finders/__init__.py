"""Lists every way to make a module smaller. To add one, write a finder and list it in ALL."""

from tilery.reduce.spirv.finders import (
    blocks,
    branches,
    forwarding,
    functions,
    hints,
    inlining,
    instructions,
    members,
    operands,
    structure,
    types,
    values,
)

# The large cuts come first.
ALL = (
    functions.entry_point,
    functions.called_function,
    functions.remove_function,
    functions.empty_function,
    structure.construct_to_block,
    instructions.used_instruction,
    structure.flatten_construct,
    blocks.unreachable_block,
    blocks.merge_blocks,
    inlining.inline_function,
    instructions.dead_declaration,
    instructions.unused_instruction,
    forwarding.forward_store,
    forwarding.forward_operand,
    structure.empty_selection,
    branches.switch_case,
    branches.switch_default,
    structure.loop_to_selection,
    branches.conditional_to_equal_targets,
    structure.remove_selection,
    branches.equal_targets_to_branch,
    blocks.remove_block,
    blocks.hoist_unreachable_code,
    functions.parameter,
    functions.return_value,
    operands.operand_to_undef,
    operands.operand_to_constant,
    operands.operand_to_dominating_id,
    operands.optional_operands,
    hints.control_hint,
    hints.operand_flag,
    members.unused_struct_member,
    values.constant_to_zero,
    values.value_to_similar,
    values.interface_variable,
    types.composite_to_element,
    types.type_to_similar,
    types.type_to_32_bits,
    values.scalar_to_zero_or_one,
    instructions.requirement,
)

# spirv-reduce has these finders too. --fail-on-validation-error applies to them.
CLASSIC = frozenset(
    {
        instructions.unused_instruction,
        operands.operand_to_undef,
        operands.operand_to_constant,
        operands.operand_to_dominating_id,
        structure.construct_to_block,
        structure.loop_to_selection,
        blocks.merge_blocks,
        functions.remove_function,
        blocks.remove_block,
        structure.remove_selection,
        branches.conditional_to_equal_targets,
        branches.equal_targets_to_branch,
        members.unused_struct_member,
    }
)

# These make no attempt at valid modules, so they only run when there is a validator.
BLIND = frozenset(
    {
        operands.optional_operands,
        hints.operand_flag,
        values.constant_to_zero,
        values.scalar_to_zero_or_one,
        values.value_to_similar,
        values.interface_variable,
        types.composite_to_element,
        types.type_to_similar,
        types.type_to_32_bits,
        instructions.requirement,
    }
)
