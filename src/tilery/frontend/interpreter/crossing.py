"""Plans how a program's mutable objects cross the boundary, and writes its crossing function.

This comes last, when it is known which types have met, which fields are used and what is written.
A column that may be written accepts all that the program may put there, so that the next call on
the same object finds its code.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace

from tilery.abi.crossing import Crossing, Kind, Operation
from tilery.abi.delegation import Delegate, Sharing
from tilery.abi.native.language import WORD
from tilery.abi.signature import slots_of
from tilery.analysis.aliasing import Aliasing
from tilery.analysis.effects import effects
from tilery.dialect import PYTHON
from tilery.frontend.core import convert, expr_builders
from tilery.frontend.core.boundary import received, send
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.drafts import finish
from tilery.frontend.core.emitter import Unreachable
from tilery.frontend.core.iteration import Indexed, for_each
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.values import NONE, UNBOUND, Tuple, Value, integer
from tilery.frontend.core.words import from_word, to_word
from tilery.frontend.objects import given
from tilery.frontend.objects.crossing_nodes import Name, NodeDraft, Nodes
from tilery.frontend.objects.forms import FieldForm, ItemForm
from tilery.frontend.objects.heap_structs import HeapType, InBlock, allocate_block
from tilery.frontend.objects.list_storage import ListType
from tilery.frontend.objects.on_demand import review_laziness
from tilery.frontend.objects.structs import Struct
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import AddressOf, AliasSet, Buffer, Const, Expr, Var
from tilery.ir.intrinsics import Intrinsic, intrinsic
from tilery.ir.statements import (
    Allocate,
    Bind,
    Call,
    CallSummary,
    Function,
    HostCall,
    Return,
    Role,
    Stmt,
    Store,
)
from tilery.ir.types import ADDRESS, INDEX, OWNER
from tilery.ir.visit import statements
from tilery.runtime import callbacks, printing
from tilery.runtime.native.copy_out import IS_NEW

_CALLS_PYTHON = CallSummary(draws=False)


def plan_crossing(entry: Builder, params: Sequence[Var]) -> tuple[Crossing, list[Function]]:
    """Return the plan and its function, if any. Raise Restart if that has widened a type."""
    translation, shadows = entry.translation, entry.translation.shadows
    if not (shadows.types or shadows.sent or shadows.raised):
        return Crossing(), []
    if shadows.lazy and any(map(_cannot_be_repeated, _all_code(entry))):
        shadows.may_be_lazy = False
        review_laziness(entry)
        raise Restart
    if shadows.lazy and not shadows.has_effects and any(map(_has_effect, _all_code(entry))):
        shadows.has_effects = True
        review_laziness(entry)
        raise Restart
    start = replace(entry.start, is_internal=True)
    b, shadows.is_crossing = Builder(translation, start, entry.mode), True
    nodes, inputs = Nodes(b), b.placeholder()
    if translation.has_device and nodes.has_writes:
        b.refuse("a GPU kernel cannot change a list that it is given", "Pass an array instead.")
    b.root.items.insert(0, b.root.items.pop())  # The inputs come ahead of the prologue.
    writer = _Writer(b, nodes)
    writer.dump_all()
    nodes.check_laziness()
    writer.fill_all()
    with suppress(Unreachable):
        b.fail(SystemError, "an object cannot cross the boundary; this is a bug in Tilery")
    if translation.is_stale or not nodes.are_settled or b.captured.keys() - entry.captured.keys():
        raise Restart
    with b.inside(inputs):  # A key's own `__hash__` may read a global.
        for reference, (_, slots) in b.captured.items():
            for own, param in zip(slots, entry.captured[reference][1], strict=True):
                b.emit(intrinsic(Intrinsic.LOAD_INPUT, Const(params.index(param)), result=own))
    for home in b.homes:
        home.allocate(b.start)
    body = finish(b.root)
    function = Function("crossing.0", writer.params, (), body, loc=b.start, role=Role.CROSSING)
    plan = nodes.plan([shadows.parameters.get((entry.root, x)) for x in params])
    texts = translation.texts
    if texts.has_tables and any(x.is_written and x.kind is Kind.DICT for x in plan.nodes):
        texts.trusts_tables = texts.has_tables = False  # It may be a table that is compiled in.
        raise Restart
    return plan, [function]


def may_give_way(b: Builder, functions: Sequence[Function], crossing: Crossing) -> bool:
    """Return whether Python is to make a call again, if other code has changed what it writes.

    Where only a signal handler could do so, that is not worth a copy of the arrays.
    """
    translation, code = b.translation, list(statements(*(x.body for x in functions)))
    if not any(node.is_written for node in crossing.nodes) or b.mode.dialect != PYTHON:
        return False
    if translation.has_lasting_effects or any(map(_cannot_be_repeated, code)):
        return False
    watched = translation.watched
    if watched.captures or watched.refreshes or any(map(_runs_python, code)):
        return True
    return not any(map(_writes_callers_arrays, functions))


def _writes_callers_arrays(function: Function) -> bool:
    arrays = [x for x in effects(function.body).writes if x.alias_set is AliasSet.ARRAYS]
    return bool(arrays) and not all(map(Aliasing(function).is_fresh, arrays))


def _all_code(entry: Builder) -> Iterator[Stmt]:
    yield from entry.root.statements()
    yield from statements(*(function.body for function in entry.translation.functions))


def _cannot_be_repeated(stmt: Stmt) -> bool:
    """Return whether it has an effect that a second run of the call could not leave out."""
    if isinstance(stmt, HostCall):
        return isinstance(stmt.function, Delegate) and stmt.function.sharing is Sharing.ANY
    return isinstance(stmt, Call) and stmt.callee.external and stmt.foreign


def _has_effect(stmt: Stmt) -> bool:
    """Return whether it has an effect that stays when a call is declined half-way."""
    is_draw = isinstance(stmt, Call) and stmt.foreign and stmt.callee.draws
    return is_draw or (isinstance(stmt, HostCall) and stmt.function is printing.write)


def _runs_python(stmt: Stmt) -> bool:
    return isinstance(stmt, HostCall) and stmt.function is not callbacks.leave


class _Writer:
    """Writes the operations. `native.shadows.operate` passes the parameters."""

    def __init__(self, b: Builder, nodes: Nodes) -> None:
        self._b, self._nodes = b, nodes
        self._operation = b.fresh("crossing.operation", lasting=True)
        self._shadow = b.fresh("crossing.shadow", OWNER, lasting=True)
        self._fields = b.fresh("crossing.fields", lasting=True)
        self._rows = b.fresh("crossing.rows", lasting=True)
        self._row_size = b.fresh("crossing.row_size", lasting=True)
        # For a dump, see `native.copy_out`. For a struct's fill, it says whether that is a second
        # one, which spares the fields that the program writes.
        self._count = b.fresh("crossing.count", lasting=True)
        self._first = b.fresh("crossing.first", lasting=True)  # A page starts at this item.

    @property
    def params(self) -> tuple[Var, ...]:
        rows = self._fields, self._rows, self._row_size
        return self._operation, self._shadow, *rows, self._count, self._first

    @contextmanager
    def _on(self, operation: Operation, node: NodeDraft) -> Iterator[None]:
        b, code = self._b, node.number * len(Operation) + operation
        with b.when(expr_builders.eq(self._operation, code)), b.within((operation, node.type.site)):
            yield
            b.emit(Return())
        b.bindings = {}

    def _twin(self, node: NodeDraft) -> Value:
        return given.twin(self._b, node.type, self._shadow, "object")

    # Objects that go out

    def dump_all(self) -> None:
        nodes, sent = self._nodes, self._b.translation.shadows.sent
        shown = [nodes.of(type_) for type_, is_result in sent if not is_result]
        results = [nodes.of(type_) for type_, is_result in sent if is_result]
        if nodes.has_writes:  # While the call runs, the originals are out of date.
            self._dump_from(shown, is_result=True, is_copied=True)
        self._dump_from([*results, *filter(nodes.is_written, nodes.all)], is_result=True)
        raised = map(nodes.of, self._b.translation.shadows.raised)
        self._dump_from([*shown, *raised], is_result=False)

    def _dump_from(
        self, pending: list[NodeDraft], is_result: bool, is_copied: bool = False
    ) -> None:
        """Write the dumps of these nodes and of all that they refer to."""
        nodes, translation = self._nodes, self._b.translation
        translation.result, translation.shadows.is_dumping = NONE if is_result else None, True
        try:
            for node in pending:
                if is_copied:
                    nodes.copy_whole(node)
                is_needed = node.is_copied or nodes.is_written(node) or nodes.has_natives(node)
                if is_needed and not node.is_dumped:
                    node.is_dumped, translation.shadows.sent = True, []
                    with self._on(Operation.DUMP, node):
                        self._dump(node)
                    pending += (nodes.of(type_) for type_, _ in translation.shadows.sent)
        finally:
            translation.result, translation.shadows.is_dumping = None, False

    def _dump(self, node: NodeDraft) -> None:
        b, form, value = self._b, node.form, self._twin(node)

        def emit_item(item: Value) -> None:
            assert isinstance(item, Tuple)
            for position, part in enumerate(item.items):
                self._emit(node, position, part)

        if isinstance(form, ItemForm):
            for name, setting in form.settings(b, value).items():
                self._emit(node, name, setting)
            items = form.items(b, value)
            if isinstance(items, Indexed) and isinstance(node.type, ListType):
                stop = expr_builders.min_(items.stop, expr_builders.add(self._first, self._count))
                items = replace(items, start=self._first, stop=b.let(stop))
            for_each(b, items, emit_item)
            return
        assert isinstance(value, Struct) and isinstance(value.storage, InBlock)
        self._dump_fields(node, form, value.storage)

    def _dump_fields(self, node: NodeDraft, form: FieldForm, storage: InBlock) -> None:
        """Emit them in the order in which Python's object is to get them."""
        b, written = self._b, self._nodes.written_keys(node)
        has_others = node.is_copied or self._nodes.has_natives(node)
        keys = self._nodes.keys(node) if has_others else written
        stamped = [key for key in keys if storage.has_stamp(form.field_for(key))]

        def emit_field(key: str) -> None:
            with b.when(TRUE if key in written else expr_builders.eq(self._count, IS_NEW)):
                if (field := storage.peek(b, form.field_for(key))) != UNBOUND:
                    self._emit(node, key, given.as_python(field))

        def emit_added(turn: Value) -> None:
            for key in stamped:
                with b.when(expr_builders.eq(storage.stamp(b, key), convert.scalar(turn).expr)):
                    emit_field(key)

        for key in keys:
            if key not in stamped:
                emit_field(key)
        if stamped:
            turns = b.let(expr_builders.add(storage.stamp(b, ""), 1))
            for_each(b, Indexed(turns, integer), emit_added)

    def _emit(self, node: NodeDraft, name: Name, value: Value) -> None:
        b, row = self._b, Buffer("row", INDEX, 1)
        with b.within(name):
            node.emitted[name], slots = send(b, value, exact=True)
        b.emit(Allocate(row, (Const(len(slots) or 1),)))
        for position, slot in enumerate(slots):
            b.emit(Store(row, (Const(position),), to_word(slot)))
        column = Const(node.position(name))
        b.emit(intrinsic(Intrinsic.EMIT_VALUE, column, AddressOf(row), effects=_CALLS_PYTHON))

    # Objects that come in

    def fill_all(self) -> None:
        for node in self._nodes.accept_all():
            with self._on(Operation.MAKE, node):
                self._make(node)
            with self._on(Operation.FILL, node):
                self._fill(node)
            if self._nodes.is_refilled(node):
                assert isinstance(node.form, ItemForm)
                with self._on(Operation.EMPTY, node):
                    settings = list(self._row(node, str, self._fields).values())
                    node.form.empty(self._b, self._twin(node), settings)

    def _row(self, node: NodeDraft, cls: type, start: Expr) -> dict[Name, Value]:
        """Return the values in a row: the fields if `cls` is `str`, and an item if it is `int`."""
        b, row, values = self._b, Buffer("row", INDEX, 1), {}
        sigs = {x: node.accepted[x] for x in node.names if type(x) is cls and x in node.accepted}
        count, address = len(slots_of(sigs.values())), expr_builders.cast(start, ADDRESS)
        b.emit(Bind(row, Const(0, type=OWNER), address, (Const(count),), (Const(WORD),)))
        words = (b.load(row, Const(position)) for position in range(count))
        for name, sig in sigs.items():
            slots = tuple(b.let(from_word(next(words), type_)) for type_ in sig.slots)
            with b.within(name):
                values[name] = received(b, sig, "item", slots)
        return values

    def _make(self, node: NodeDraft) -> None:
        b, type_, form = self._b, node.type, node.form
        if isinstance(form, ItemForm):
            settings = list(self._row(node, str, self._fields).values())
            if node.sources:  # It is made where it was when its types were seeded.
                b.site = b.translation.site_number(0, node.sources[0])
            made = form.make(b, self._count, settings)
            type_.join(made.value_type())  # type: ignore[arg-type]
        else:
            assert isinstance(type_, HeapType)
            made = allocate_block(b, type_, form.own_fields(type_.family))
        slots = type_.pack(made)  # type: ignore[arg-type]
        for position, key in enumerate(type_.slots()):
            slot = slots[key] if slots[key].type == OWNER else to_word(slots[key])
            view = given.twin_view(b, self._shadow, slot.type, position + 1)
            b.emit(Store(view, (Const(position),), slot))

    def _fill(self, node: NodeDraft) -> None:
        b, form, value = self._b, node.form, self._twin(node)
        if isinstance(form, FieldForm):
            assert isinstance(value, Struct) and isinstance(value.storage, InBlock)
            written = self._nodes.written_keys(node)
            for key, field in self._row(node, str, self._fields).items():
                is_kept = expr_builders.ne(self._count, 0) if key in written else FALSE
                with b.when(expr_builders.not_(is_kept)):
                    value.storage.put(b, form.field_for(str(key)), given.as_field(field))
            return

        def put(counter: Value) -> None:
            position = convert.scalar(counter).expr
            start = expr_builders.add(self._rows, expr_builders.mul(position, self._row_size))
            item = list(self._row(node, int, start).values())
            form.put(b, value, expr_builders.add(self._first, position), item)

        for_each(b, Indexed(self._count, integer), put)
