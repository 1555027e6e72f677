"""Give one buffer to an array that a loop replaces by a new one.

    for t in range(n):           u = u.copy()
        u = u + dt * f(u)   ->   for t in range(n):
                                     u[:] = u + dt * f(u)

Producer inlining then does away with the copy where it can, and what is left has the form of an
update in place.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

from tilery.analysis.effects import effects
from tilery.ir.build import add, all_of, block, eq, le, lt, mul
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr, Load, OwnerOf
from tilery.ir.names import Names
from tilery.ir.statements import (
    Allocate,
    Bind,
    Block,
    Exit,
    For,
    Free,
    If,
    Let,
    Return,
    Stmt,
    Store,
)
from tilery.ir.types import ADDRESS
from tilery.ir.visit import free_vars, rewrite_statements
from tilery.passes.arrays.rebinding.carried import (
    Carried,
    CarryingLoop,
    Unsuitable,
    contents_of,
    descriptor,
)


def reuse_buffers(carrying: CarryingLoop) -> Stmt:
    """Return the loop on fixed buffers, behind a guard. Raise Unsuitable if there is none.

    The plain loop stays for shapes that change, and for too few steps to replace every array.
    """
    loop, arrays = carrying.loop, carrying.arrays
    chains = [_chain(carrying, array) for array in arrays]
    entries = [carrying.entry(array) for array in arrays]
    targets = [
        _fixed_buffer(chain[-1], view) for chain, (_, view) in zip(chains, entries, strict=True)
    ]
    target_views = [_as_view(target) for target in targets]
    contents = contents_of(arrays, target_views)
    redirected = _redirected(carrying, target_views)
    conditions = [
        *_unobserved(carrying, redirected),
        *_same_geometry(carrying, target_views, contents),
        *_enough_steps(carrying, max(map(len, chains))),
    ]

    def hand_over(indices: Sequence[int]) -> list[Stmt]:
        cells = (cell for index in indices for cell in arrays[index].cells if cell)
        return [Store(cell, (), contents[cell]) for cell in cells]

    def copy_back(indices: Sequence[int]) -> list[Stmt]:
        oldest_first = sorted(indices, key=lambda index: -len(chains[index]))
        return [_copy(arrays[i].successor.buffer, targets[i], carrying.names) for i in oldest_first]

    everything = range(len(arrays))
    leaves_early = not isinstance(loop, For) or bool(effects(loop.body).exits)
    body: list[Stmt] = []
    rebound: list[int] = []
    for stmt in redirected:
        if carrying.is_handover(stmt):
            rebound += [i for i in everything if arrays[i].stores[0] is stmt]
        elif not isinstance(stmt, Free):
            body.append(_before_exits(stmt, [*copy_back(rebound), *hand_over(rebound)]))
    body += copy_back(everything)
    body += hand_over(everything) if leaves_early else []

    steps = carrying.iteration(body, [target.buffer for target in targets], contents)
    pairs = list(zip(entries, targets, strict=True))
    fast = block(
        *(view for _, view in entries),
        *targets,
        *(_copy(view.buffer, target, carrying.names) for (_, view), target in pairs),
        replace(loop, body=block(*steps)),
        *([] if leaves_early else hand_over(everything)),
    )
    lets = (let for lets, _ in entries for let in lets)
    return block(*lets, If(all_of(conditions), fast, block(loop), guard=True, loc=loop.loc))


def _chain(carrying: CarryingLoop, array: Carried) -> list[Carried]:
    """Return the array, the one that replaces it, and so on up to one that is replaced by a new
    array.
    """
    chain = [array]
    while source := carrying.source_of(chain[-1]):
        if source in chain:
            raise Unsuitable("some are swapped while others are replaced")
        chain.append(source)
    return chain


def _fixed_buffer(newest: Carried, entry: Bind) -> Allocate:
    model = newest.successor
    assert isinstance(model, Allocate)
    if model.buffer.rank != entry.buffer.rank or not entry.shape:
        raise Unsuitable("one is rebound to a view, or has no axes")
    return replace(
        model, buffer=replace(entry.buffer), shape=entry.shape, zeroed=False, variables=()
    )


def _as_view(target: Allocate) -> Bind:
    buffer = target.buffer
    strides: dict[int, Expr] = {}
    stride: Expr = Const(buffer.type.size)
    for axis in reversed(target.order or range(buffer.rank)):
        strides[axis], stride = stride, mul(stride, target.shape[axis])
    in_order = tuple(strides[axis] for axis in range(buffer.rank))
    return Bind(buffer, OwnerOf(buffer), AddressOf(buffer), target.shape, in_order)


def _redirected(carrying: CarryingLoop, targets: Sequence[Bind]) -> list[Stmt]:
    """Return the body, in which a `break` hands on the fixed buffer in place of a new array."""
    resolve, labels = carrying.aliasing.definitions.resolve, effects(carrying.loop).exits
    references: dict[Expr, Expr] = {}

    def rule(stmt: Stmt) -> Stmt:
        match stmt:
            case Block([*body, Exit(label) as leave]) if label in labels:
                tail = list(takewhile(lambda x: isinstance(x, Store) and not x.indices, body[::-1]))
                return block(*body[: len(body) - len(tail)], *map(redirect, tail[::-1]), leave)
        return stmt

    def redirect(store: Any) -> Any:
        return replace(store, value=references.get(resolve(store.value), store.value))

    result = []
    for stmt in carrying.loop.body.body:
        result.append(rewrite_statements(stmt, rule) if references else stmt)
        for array, target in zip(carrying.arrays, targets, strict=True):
            if stmt is array.stores[0]:
                new = array.successor.buffer
                references |= {OwnerOf(new): target.owner, AddressOf(new): target.address}
    return result


def _unobserved(carrying: CarryingLoop, body: Sequence[Stmt]) -> list[Expr]:
    """Return the conditions under which nobody can tell a copy from the array itself."""
    arrays, aliasing = carrying.arrays, carrying.aliasing
    views = {array.view.buffer for array in arrays}
    successors = {array.successor.buffer for array in arrays}
    if len(successors) < len(arrays):
        raise Unsuitable("two variables are bound to one array")
    rest = _own_work(carrying, views, body)
    found = effects(*rest)
    # Returning a new array ends the loop, so it never has to be the same as its copy.
    kept = effects(*(rewrite_statements(stmt, _without_result) for stmt in rest)).escapes
    if found.calls or not views.isdisjoint(found.escapes) or not successors.isdisjoint(kept):
        raise Unsuitable("a reference to one of them is kept or passed on")
    extents = {cell for x in arrays for cell in x.cells[2 : 2 + x.view.buffer.rank] if cell}
    layout = carrying.cells - extents
    if not layout.isdisjoint(found.reads):
        raise Unsuitable("their strides are read")
    if not views.isdisjoint(found.writes):
        raise Unsuitable("the old array is written")

    aliasing.reject()
    written = [x for x in found.writes if not isinstance(found.declares.get(x), Allocate)]
    for array in arrays:
        owner = carrying.entry_owners.get(array.stores[0].buffer)
        entry = owner.buffer if owner else array.view.buffer
        if aliasing.root(entry) is None and _has_unset_descriptors(carrying):
            raise Unsuitable("one may be unbound")
        if aliasing.overlap([entry], written):
            raise Unsuitable("the loop may write to the array that enters it")
    return aliasing.take_tentative()


def _own_work(carrying: CarryingLoop, views: set[Buffer], body: Sequence[Stmt]) -> list[Stmt]:
    """Return the body, less what only serves to carry the arrays."""
    work: list[Stmt] = []
    used: set[str] = set()
    for stmt in reversed(body):
        carries = carrying.is_handover(stmt) or (isinstance(stmt, Bind) and stmt.buffer in views)
        if not carries and not (isinstance(stmt, Let) and stmt.var.name not in used):
            work.append(stmt)
            used.update(free_vars(stmt))
    return work[::-1]


def _without_result(stmt: Stmt) -> Stmt:
    return Return() if isinstance(stmt, Return) else stmt


def _has_unset_descriptors(carrying: CarryingLoop) -> bool:
    declarations = carrying.aliasing.effects.declares.values()
    return any(
        isinstance(x, Allocate) and x.zeroed and x.buffer.type == ADDRESS for x in declarations
    )


def _same_geometry(
    carrying: CarryingLoop, targets: Sequence[Bind], contents: dict[Buffer, Expr]
) -> list[Expr]:
    """Return tests that one step keeps every shape and leaves dense arrays, as all then do."""
    conditions = []
    for array, target in zip(carrying.arrays, targets, strict=True):
        following = (*array.successor.shape, *array.next_descriptor[2:])
        for item, expected in zip(following, (*target.shape, *descriptor(target)[2:]), strict=True):
            if not (value := carrying.before_loop(item, contents)):
                raise Unsuitable("their shapes depend on the step")
            conditions.append(eq(value, expected))
    return conditions


def _enough_steps(carrying: CarryingLoop, needed: int) -> list[Expr]:
    """Return tests that the loop runs until no variable refers to an array that entered it."""
    loop = carrying.loop
    if needed > 1 and (not isinstance(loop, For) or effects(loop.body).exits):
        raise Unsuitable("an old array outlives a step, and the loop may end at any step")
    if not isinstance(loop, For):
        return []
    last = add(loop.start, (needed - 1) * loop.step)
    return [le(loop.start, last), lt(last, loop.stop)]


def _before_exits(stmt: Stmt, code: Sequence[Stmt]) -> Stmt:
    labels = effects(stmt).exits if code else {}

    def rule(node: Stmt) -> Stmt:
        return block(*code, node) if isinstance(node, Exit) and node.label in labels else node

    return rewrite_statements(stmt, rule) if labels else stmt


def _copy(source: Buffer, target: Allocate, names: Names) -> Stmt:
    """Return a nest that copies. Complex halves are copied one by one, as they are computed."""
    has_halves = target.dtype is not None and target.dtype.kind == "c"
    counters = tuple(names.fresh("i") for _ in range(target.buffer.rank - has_halves))
    elements = [(*counters, Const(half)) for half in (0, 1)] if has_halves else [counters]
    nest = block(*(Store(target.buffer, at, Load(source, at), loc=target.loc) for at in elements))
    for axis in reversed((target.order or range(len(counters)))[: len(counters)]):
        nest = block(For(counters[axis], Const(0), target.shape[axis], nest, loc=target.loc))
    return nest
