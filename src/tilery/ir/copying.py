"""Copies code so that the copy can stand beside the original."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tilery.ir import statements as s
from tilery.ir.expressions import AddressOf, Buffer, Expr, Load, OwnerOf, Var
from tilery.ir.names import Names
from tilery.ir.visit import N, map_children, map_variables

_STATEMENTS_WITH_A_BUFFER = (s.Store, s.Prefetch, s.Save, s.Free, s.Allocate, s.Bind)
NAMES_A_BUFFER = (Load, AddressOf, OwnerOf, *_STATEMENTS_WITH_A_BUFFER)


class Copier:
    """Gives the copy new variables, buffers and labels. Nothing in the code may shadow."""

    def __init__(
        self,
        names: Names,
        values: Mapping[str, Expr] | None = None,
        buffers: Mapping[Buffer, Buffer] | None = None,
    ) -> None:
        """Take the replacements for what the code uses without declaring it."""
        self._names = names
        self._values = dict(values or {})
        self._buffers = dict(buffers or {})
        self._labels: dict[s.Label, s.Label] = {}

    def copy(self, node: N) -> N:
        copied: N = self._copy(node)
        return copied

    def _copy(self, node: Any) -> Any:
        if isinstance(node, Var):
            return self._values.get(node.name, node)
        node = map_variables(node, self._copy)
        match node:
            case s.Let(var) | s.For(var):
                node = replace(node, var=self._fresh(var))
            case s.Call(results):
                node = replace(node, results=tuple(map(self._fresh, results)))
            case s.Allocate(buffer) | s.Bind(buffer):
                self._buffers[buffer] = replace(buffer)
            case s.Labelled(label):
                self._labels[label] = replace(label)
        if isinstance(node, NAMES_A_BUFFER) and node.buffer in self._buffers:
            node = replace(node, buffer=self._buffers[node.buffer])
        elif isinstance(node, s.Labelled | s.Exit) and node.label in self._labels:
            node = replace(node, label=self._labels[node.label])
        return map_children(node, self._copy)

    def _fresh(self, var: Var) -> Var:
        stem = var.name.rstrip("0123456789").removesuffix("_") or var.name
        self._values[var.name] = fresh = self._names.fresh(stem, var.type)
        return fresh
