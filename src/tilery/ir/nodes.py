"""Defines what expressions and statements have in common, and the `node` decorator.

Walking, hashing and rebuilding nodes is much of the compiler's work. So a node records its children
and its size when it is made, an expression records its hash, and each class gets methods written
for its own fields, as `dataclasses` writes them. Nodes are immutable. The type checker enforces
that, since a frozen dataclass is several times slower to construct.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import MISSING, Field, dataclass, field, fields
from operator import is_
from typing import Any, Self, TypeVar, dataclass_transform

T = TypeVar("T", bound="Tree")

# A field holds children if it has one of these annotations. A `Var` field only declares.
_ONE = ("Expr", "Block")
_OPTIONAL = "Expr | None"
_MANY = ("tuple[Expr, ...]", "tuple[Stmt, ...]")
_STATEMENTS = ("Block", "tuple[Stmt, ...]")


class Tree:
    """The base class of all nodes."""

    __slots__ = ("_hash", "children", "node_count", "substatements")

    children: tuple[Any, ...]  # They are in the order of the fields.
    substatements: tuple[Any, ...]  # These are the children that are statements.
    node_count: int  # A subtree that occurs twice counts twice.

    def map_children(self, function: Callable[[Any], Any]) -> Self:
        """Return a copy with `function` applied to each child, or this node if none changes."""
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        """Copy only the fields, since a hash is valid only in the process that computed it."""
        described: Any = self
        values = {x.name: getattr(self, x.name) for x in fields(described) if x.init}
        return _construct, (type(self), values)


def _construct(cls: type[T], values: dict[str, Any]) -> T:
    return cls(**values)


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
def node(cls: type[T]) -> type[T]:
    """Return the class as a dataclass with slots, structural equality and the members of `Tree`.

    A class that has a `type` field is an expression. If its constructor does not take that field,
    its `result_type` method computes it. If it defines `_key`, that is compared in place of the
    fields.
    """
    made: Any = dataclass(cls, init=False, eq=False, slots=True)
    described = fields(made)
    methods = _initialiser(made, described), _mapper(described), _comparisons(made, described)
    scope: dict[str, Any] = {f"default_{x.name}": x.default for x in described}
    scope.update(cls=made, is_=is_)
    exec("\n".join(methods), scope)
    for name in ("__init__", "__eq__", "__hash__", "map_children"):
        scope[name].__qualname__ = f"{cls.__name__}.{name}"
        setattr(made, name, scope[name])
    return made  # type: ignore[no-any-return]


def _is_expression(described: Sequence[Field[Any]]) -> bool:
    return any(x.name == "type" for x in described)


def _holding_children(described: Sequence[Field[Any]]) -> list[Field[Any]]:
    return [x for x in described if x.type in (*_ONE, _OPTIONAL, *_MANY)]


def _flattened(holders: Sequence[Field[Any]]) -> str:
    """Return the source of a tuple of all the nodes that these fields hold."""
    forms: dict[object, str] = dict.fromkeys(_MANY, "*{0}, ")
    forms[_OPTIONAL] = "*(() if {0} is None else ({0},)), "
    return f"({''.join(forms.get(x.type, '{0}, ').format(x.name) for x in holders)})"


def _initialiser(cls: type, described: Sequence[Field[Any]]) -> str:
    def parameter(x: Field[Any]) -> str:
        return x.name if x.default is MISSING else f"{x.name}=default_{x.name}"

    given, holders = [x for x in described if x.init], _holding_children(described)
    positional = [parameter(x) for x in given if not x.kw_only]
    named = [parameter(x) for x in given if x.kw_only]
    lines = [f"def __init__({', '.join(['self', *positional, '*', *named])}):"]
    lines += [f"self.{x.name} = {x.name}" for x in given]
    lines += [
        f"self.substatements = {_flattened([x for x in holders if x.type in _STATEMENTS])}",
        f"self.children = children = {_flattened(holders)}",
        "count = 1",
        "for child in children: count += child.node_count",
        "self.node_count = count",
    ]
    if len(given) < len(described):
        lines.append("self.type = self.result_type()")
    if _is_expression(described):
        parts = [x.name + "._hash" * (x.type in _ONE) for x in given if x.compare]
        key = "self._key()" if hasattr(cls, "_key") else f"(cls, {', '.join(parts)})"
        lines.append(f"self._hash = hash({key})")
    return "\n    ".join(lines)


def _mapper(described: Sequence[Field[Any]]) -> str:
    lines, unchanged = ["def map_children(self, function):"], []
    holders = _holding_children(described)
    for x in holders:
        old = f"self.{x.name}"
        if x.type in _MANY:
            lines.append(f"{x.name} = {old} and tuple([function(item) for item in {old}])")
            unchanged.append(f"all(map(is_, {x.name}, {old}))")
        else:
            lines.append(f"{x.name} = {f'{old} and ' * (x.type == _OPTIONAL)}function({old})")
            unchanged.append(f"{x.name} is {old}")
    values = [f"{x.name}={'self.' * (x not in holders)}{x.name}" for x in described if x.init]
    lines.append(f"return self if {' and '.join(unchanged) or True} else cls({', '.join(values)})")
    return "\n    ".join(lines)


def _comparisons(cls: type, described: Sequence[Field[Any]]) -> str:
    ours, theirs = (
        f"{side}._key()"
        if hasattr(cls, "_key")
        else f"({''.join(f'{side}.{x.name}, ' for x in described if x.compare)})"
        for side in ("self", "other")
    )
    is_expression = _is_expression(described)
    hashes_agree = "self._hash == other._hash and " * is_expression
    return (
        "def __eq__(self, other):\n"
        f"    return self is other or other.__class__ is cls and {hashes_agree}{ours} == {theirs}\n"
        "def __hash__(self):\n"
        f"    return {'self._hash' if is_expression else f'hash({ours})'}"
    )
