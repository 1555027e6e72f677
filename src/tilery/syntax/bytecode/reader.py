"""Reads bytecode into a graph that is much the same on every version of CPython.

Nothing that a program can observe is lost here, since `equivalence` compares these graphs. The one
exception is that a value whose truth was just tested is not tested again.
"""

from __future__ import annotations

import dis
import sys
from dataclasses import replace
from types import CodeType
from typing import Any

from tilery.syntax.bytecode.graph import Node, relink

_VERSION = sys.version_info[:2]
ITERATOR_SLOTS = 2 if _VERSION >= (3, 15) else 1  # A `for` keeps so many items on the stack.
_LOOP_EPILOGUE = 2 if _VERSION >= (3, 13) else 1 if _VERSION >= (3, 12) else 0

_JUMPS = {"JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_BACKWARD_NO_INTERRUPT"}
_ENDS = {"RETURN_VALUE", "RAISE_VARARGS", "RERAISE"}
_IGNORED = {
    *("NOP", "NOT_TAKEN", "RESUME", "EXTENDED_ARG", "PRECALL", "PUSH_NULL"),
    *("MAKE_CELL", "COPY_FREE_VARS", *_JUMPS),
}
_SYNONYMS = {
    **dict.fromkeys(("LOAD_FAST_CHECK", "LOAD_FAST_BORROW", "LOAD_CLOSURE"), "LOAD_FAST"),
    "LOAD_SMALL_INT": "LOAD_CONST",
    "LOAD_METHOD": "LOAD_ATTR",
    "INTRINSIC_UNARY_POSITIVE": "UNARY_POSITIVE",
    "INTRINSIC_LIST_TO_TUPLE": "LIST_TO_TUPLE",
}
_Step = tuple[str, Any]


def read(code: CodeType) -> Node:
    """Return the entry of the code's graph."""
    bytecode: Any = dis.Bytecode(code)
    instructions: list[dis.Instruction] = list(bytecode)
    groups, before = [], instructions[0]
    for instruction in instructions:
        groups.append(_nodes(code, instruction, before))
        before = before if instruction.opname == "PRECALL" else instruction
    index = {instruction.offset: k for k, instruction in enumerate(instructions)}
    handlers = {
        offset: groups[index[entry.target]][0]
        for entry in bytecode.exception_entries
        for offset in range(entry.start, entry.end, 2)
    }
    nodes = [node for group in groups for node in group]
    for node, following in zip(nodes, [*nodes[1:], None], strict=True):
        node.next = None if node.op in _ENDS else following
        node.handler = handlers.get(node.offset)
    for k, (instruction, group) in enumerate(zip(instructions, groups, strict=True)):
        if instruction.opname.startswith("POP_JUMP") and not group[0].handler:
            # Some versions lose the handler of a test that jumps back, which cannot raise.
            for node in group:
                node.handler = groups[k - 1][-1].handler
        if instruction.opcode in dis.hasjrel:
            skipped = _LOOP_EPILOGUE if instruction.opname == "FOR_ITER" else 0
            _link_jump(
                instruction.opname, group[-1], groups[index[instruction.argval] + skipped][0]
            )
    entry = Node("ENTRY", line=code.co_firstlineno, next=nodes[0])
    for rule in (_drop_conversion, _keep_tested_value, _thread_tests, _drop_negation):
        for node in relink(entry):
            rule(node)
    relink(entry)
    return entry


def _nodes(code: CodeType, instruction: dis.Instruction, before: dis.Instruction) -> list[Node]:
    span = instruction.positions
    line = (span and span.lineno) or 0
    steps = _steps(code, instruction, before)
    return [Node(op, arg, line, span, instruction.offset) for op, arg in steps]


def _steps(code: CodeType, instruction: dis.Instruction, before: dis.Instruction) -> list[_Step]:
    """Return the simple instructions that one of CPython's stands for."""
    op, value, number = instruction.opname, instruction.argval, instruction.arg or 0
    if op in _IGNORED:
        return [("NOP", None)]
    if op.count("_FAST") == 2:
        second = "STORE_FAST" if op.endswith("STORE_FAST") else "LOAD_FAST"
        return [(f"{op.split('_')[0]}_FAST", value[0]), (second, value[1])]
    if op.startswith("POP_JUMP"):
        is_about_none = op.endswith("NONE")
        return [*[("LOAD_CONST", None), ("IS_OP", 0)] * is_about_none, ("TEST", None)]
    match op:
        case "JUMP_IF_TRUE_OR_POP" | "JUMP_IF_FALSE_OR_POP":
            return [("COPY", 1), ("TEST", None)]
        case "RETURN_CONST":
            return [("LOAD_CONST", code.co_consts[number]), ("RETURN_VALUE", None)]
        case "KW_NAMES":
            return [(op, code.co_consts[number])]
        case "LOAD_ASSERTION_ERROR":
            return [("LOAD_BUILTIN", "AssertionError")]
        case "LOAD_COMMON_CONSTANT":
            value = vars(dis)["_common_constants"][number]
            return [("LOAD_BUILTIN", value.__name__) if callable(value) else ("LOAD_CONST", value)]
        case "BINARY_OP":
            symbol = instruction.argrepr
            return [("BINARY_SUBSCR", None) if symbol == "[]" else (op, symbol)]
        case "COMPARE_OP":
            return [(op, value), *[("TO_BOOL", None)] * instruction.argrepr.startswith("bool")]
        case "CALL_INTRINSIC_1":
            return [(_SYNONYMS.get(instruction.argrepr, instruction.argrepr), None)]
        case "CALL" if not number and _passes_argument(before):
            return [("CALL_IMPLICIT", 0)]
        case "CALL_FUNCTION_EX":  # Its argument says whether it has keywords.
            return [(op, number if _VERSION < (3, 14) else int(not _pushes_null(before)))]
        case "LOAD_SUPER_ATTR":
            return [(op, (value, bool(number & 2)))]
        case "IMPORT_NAME":
            return [(op, value)]
        case "FOR_ITER" | "SEND" | "YIELD_VALUE":
            return [(op, None)]
    has_value = any(
        instruction.opcode in kind
        for kind in (dis.hasconst, dis.hasname, dis.haslocal, dis.hasfree)
    )
    return [(_SYNONYMS.get(op, op), value if has_value else instruction.arg)]


def _passes_argument(before: dis.Instruction) -> bool:
    """Return whether a call with no arguments surely has one in the place of `self`."""
    return before.opname == "GET_ITER" if _VERSION < (3, 13) else not _pushes_null(before)


def _pushes_null(instruction: dis.Instruction) -> bool:
    """Return whether it ends by pushing NULL, or a method's `self`. This holds from 3.13 on."""
    if instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_SUPER_ATTR"):
        return bool((instruction.arg or 0) & 1)
    return instruction.opname in ("PUSH_NULL", "LOAD_SPECIAL")


def _link_jump(op: str, node: Node, target: Node) -> None:
    if op in _JUMPS:
        node.next = target
        return
    if op.endswith("OR_POP"):
        node.next = replace(node, op="POP_TOP")
    node.jump = target
    if "IF_TRUE" in op or "IF_NONE" in op:
        node.next, node.jump = node.jump, node.next


def _drop_conversion(node: Node) -> None:
    if node.op == "TO_BOOL" and node.following.op in ("TEST", "UNARY_NOT"):
        node.forward_to(node.following)


def _keep_tested_value(node: Node) -> None:
    if (node.op, node.arg) == ("COPY", 1) and (test := node.following).op == "TEST":
        node.op, node.arg = "TEST", None
        node.next = replace(test, op="KEEP", arg=True, jump=None)
        node.jump = replace(test, op="KEEP", arg=False, next=test.jump, jump=None)


def _thread_tests(node: Node) -> None:
    """Skip what only drops or tests a kept value. CPython does so only within one line."""
    while node.op == "KEEP" and (user := node.following.past("NOP")).op in ("POP_TOP", "TEST"):
        taken = (user.target if user.op == "TEST" and not node.arg else user.following).past("NOP")
        if user.op == "TEST" and taken.op == "KEEP":
            node.next = taken.next
        else:
            node.forward_to(taken)


def _drop_negation(node: Node) -> None:
    """Exchange the edges of a test, instead of negating what it tests."""
    is_negated = node.op == "UNARY_NOT" or (node.op in ("IS_OP", "CONTAINS_OP") and node.arg)
    if not is_negated or (test := node.following).op != "TEST":
        return
    if all(other.op != "KEEP" for other in test.successors()):
        exchanged = replace(test, next=test.jump, jump=test.next)
        if node.op == "UNARY_NOT":
            node.forward_to(exchanged)
        else:
            node.arg, node.next = 0, exchanged
