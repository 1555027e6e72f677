"""Finds the largest parts of a contraction's body that do not vary along its rows or columns."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tilery.analysis.effects import reads_memory
from tilery.ir.expressions import Const, Expr, Load, Var
from tilery.ir.statements import Let, Stmt, Stop, Store
from tilery.ir.visit import Node, free_vars, map_children, substitute, walk
from tilery.polyhedral.scop import Element
from tilery.schedule.patterns.contraction import Contraction

_MAX_INLINED_NODES = 100  # A let is copied into each of its uses.


@dataclass(frozen=True)
class ContractionBody:
    """A contraction's updates, which read each operand through a variable that stands for it."""

    results: list[Element]
    of_rows: dict[Expr, Var] = field(default_factory=dict)  # These are equal in all columns.
    of_columns: dict[Expr, Var] = field(default_factory=dict)  # These are equal in all rows.
    updates: list[Stmt] = field(default_factory=list)


def split_operands(contraction: Contraction) -> ContractionBody:
    stmt = contraction.statement
    results = {(s.buffer, s.indices): None for s in stmt.body if isinstance(s, Store)}
    body = ContractionBody(list(results))
    row, column = contraction.rows.var.name, contraction.columns.var.name
    counters = {counter.name for counter in stmt.counters}
    kept: set[str] = set()  # These lets differ from one result to another.
    inlined: dict[str, Expr] = {}

    def is_operand(expr: Expr) -> bool:
        names = free_vars(expr)
        loads = (node for node in walk(expr) if isinstance(node, Load))
        if any((load.buffer, load.indices) in results for load in loads):
            return False
        return kept.isdisjoint(names) and not (row in names and column in names)

    def extract(node: Node) -> Node:
        if isinstance(node, Const | Var):
            return node
        assert isinstance(node, Expr)
        if not is_operand(node):
            return node if isinstance(node, Load) else map_children(node, extract)
        names = free_vars(node)
        if counters.isdisjoint(names) and not reads_memory(node):
            return node
        table, stem = (body.of_columns, "column") if column in names else (body.of_rows, "row")
        return table.setdefault(node, Var(f"#{stem}{len(table)}", type=node.type))

    for inner in stmt.body:
        if isinstance(inner, Stop):
            continue
        assert isinstance(inner, Let | Store)
        value = substitute(inner.value, inlined)
        small = value.node_count <= _MAX_INLINED_NODES
        if isinstance(inner, Let) and small and is_operand(value):
            inlined[inner.var.name] = value
            continue
        if isinstance(inner, Let):
            kept.add(inner.var.name)
        extracted = extract(value)
        assert isinstance(extracted, Expr)
        body.updates.append(replace(inner, value=extracted))
    return body
