"""Take no reference to the first columns of a list that ends with the block that makes it.

    allocate owners[1]                    allocate owners[1]
    allocate items[16]               ->   allocate items[16]
    header[4] = address_of(items)         header[4] = address_of(items)
    owners[0] = owner_of(items)

A column is reached only through its list, and so need not outlive it. The back end then puts the
column on the stack, and a short list takes no allocation.
"""

from __future__ import annotations

from tilery.analysis.effects import effects
from tilery.ir.expressions import AliasSet, Buffer, OwnerOf
from tilery.ir.statements import Allocate, Block, Function, Stmt, Store
from tilery.ir.types import OWNER
from tilery.ir.variables import with_body
from tilery.ir.visit import rewrite_statements
from tilery.passes.versions import with_statements


def keep_lists_local(function: Function) -> Function:
    """Rewrite simplified code. This must follow the passes that move or free allocations."""
    found = effects(function.body)
    local = {
        buffer
        for buffer, declaration in found.declares.items()
        if isinstance(declaration, Allocate) and buffer not in found.escapes
        if buffer.alias_set is AliasSet.LIST_HEADERS and buffer.type == OWNER
    }
    if not local:
        return function

    def rule(block: Stmt) -> Stmt:
        if not isinstance(block, Block):
            return block
        here = {stmt.buffer for stmt in block.body if isinstance(stmt, Allocate)}
        lists = local & here
        return with_statements(block, [x for x in block.body if not _keeps_column(x, lists, here)])

    return with_body(function, rewrite_statements(function.body, rule))


def _keeps_column(stmt: Stmt, lists: set[Buffer], columns: set[Buffer]) -> bool:
    match stmt:
        case Store(owners, _, OwnerOf(column)):
            return owners in lists and column in columns and column.type != OWNER
    return False
