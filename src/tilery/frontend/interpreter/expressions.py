"""Translates expressions, and assignments to their targets."""

from __future__ import annotations

import ast
import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from types import ModuleType
from typing import Any, NoReturn

import numpy as np

from tilery.abi.introspection import getter_of
from tilery.abi.references import Reference, resolve
from tilery.frontend.core import expr_builders
from tilery.frontend.core.bindings import Variable
from tilery.frontend.core.captures import current, is_global_object
from tilery.frontend.core.control import branch
from tilery.frontend.core.convert import truth
from tilery.frontend.core.iteration import for_each
from tilery.frontend.core.open_tuples import OpenTuple
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import (
    NONE,
    Method,
    Slice,
    Static,
    Tuple,
    Value,
    alternatives,
    boolean,
    constant,
)
from tilery.frontend.core.variables import assigned
from tilery.frontend.interpreter.array_attributes import ASSIGNABLE, assign_attribute
from tilery.frontend.interpreter.closures import as_value
from tilery.frontend.interpreter.comprehensions import (
    Expressions,
    dict_comprehension,
    generator_expression,
    inner_routine,
    items_of,
)
from tilery.frontend.interpreter.displays import dict_display, set_display
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.interpreter.list_displays import (
    ListAsTuple,
    as_tuple,
    is_numpys,
    keyword_value,
)
from tilery.frontend.interpreter.messages import logged_in, messages_in
from tilery.frontend.interpreter.narrowing import assume
from tilery.frontend.interpreter.starred_arguments import call_with_arguments, sequence_display
from tilery.frontend.interpreter.stored_results import is_only_stored
from tilery.frontend.library.arrays.numeric import listed_rows
from tilery.frontend.library.arrays.temporaries import (
    Marks,
    Operator,
    may_reuse,
    reusing,
)
from tilery.frontend.library.logs import is_logging
from tilery.frontend.library.scalars.wide_ints import apply, settle, takes_deferred
from tilery.frontend.library.scipy.calls import takes_displays
from tilery.frontend.library.text.format_errors import may_fail
from tilery.frontend.library.text.formatting import is_deferred, made
from tilery.frontend.library.text.translating import global_table, translate
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.attributes import GlobalObject, get_attribute, set_attribute
from tilery.frontend.objects.enums import operate
from tilery.frontend.objects.exceptions import formatted
from tilery.frontend.objects.field_paths import needs_shadow
from tilery.frontend.objects.structured import Structured
from tilery.frontend.objects.tuples import unpack
from tilery.ir.build import FALSE, TRUE
from tilery.ir.expressions import Expr
from tilery.syntax.source import FunctionNode

_BINARY_NAMES: dict[type[ast.AST], str] = {
    ast.Add: "add",
    ast.Sub: "sub",
    ast.Mult: "mul",
    ast.MatMult: "matmul",
    ast.Div: "truediv",
    ast.FloorDiv: "floordiv",
    ast.Mod: "mod",
    ast.Pow: "pow",
    ast.LShift: "lshift",
    ast.RShift: "rshift",
    ast.BitAnd: "and",
    ast.BitOr: "or",
    ast.BitXor: "xor",
}
IN_PLACE = {node: getattr(operator, f"__i{name}__") for node, name in _BINARY_NAMES.items()}
_OPERATORS: dict[type[ast.AST], Any] = {
    node: getattr(operator, f"__{name}__") for node, name in _BINARY_NAMES.items()
} | {
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}

_READ_ONE_SEQUENCE = tuple(map(Static, (all, any, len, max, min, sorted, sum, tuple)))
_JOINERS = (Static(np.r_), Static(np.c_))
_BLOCK = Static(np.block)

_OUTSIDE = "Do this outside the kernel."
_UNSUPPORTED: dict[type[ast.AST], tuple[str, str]] = {
    ast.TryStar: ("`except*`", "Use a plain `except`."),
    ast.ClassDef: ("a class", "Define it outside the kernel."),
}


class Evaluated(ast.expr):
    """Stands in a tree for an expression that has been translated already."""

    def __init__(self, value: Value) -> None:
        super().__init__()
        self.result = value


def refuse_syntax(frame: Frame, node: ast.AST) -> NoReturn:
    if isinstance(node, ast.expr | ast.stmt):
        frame.move_to(node)
    what, hint = _UNSUPPORTED.get(type(node), ("this syntax", _OUTSIDE))
    frame.b.refuse(f"{what} cannot be compiled", hint)


def evaluate(frame: Frame, node: ast.expr) -> Value:
    """Emit the code of an expression, and return its value."""
    return settle(frame.b, evaluate_operand(frame, node))


def evaluate_operand(frame: Frame, node: ast.expr) -> Value:
    """Do as `evaluate`, but an int may be deferred. So the value must go to `apply`."""
    outer, mark = frame.b.loc, frame.b.mark()
    frame.move_to(node)
    value = _with_text(frame, node, _settled(frame, node, _evaluate(frame, node), mark))
    frame.b.rules.end_expression(frame.b, value)
    frame.b.loc = outer
    return value


def _with_text(frame: Frame, node: ast.expr, value: Value) -> Value:
    """Make a deferred string real, unless it is only printed or raised."""
    if not is_deferred(value):
        return value
    is_message = node in messages_in(frame.routine.node) or node in frame.b.translation.logged
    if is_message and not (frame.b.handlers and may_fail(value)):
        return value
    with frame.b.within((node, "text")):
        return made(frame.b, value)


def _settled(frame: Frame, node: ast.expr, value: Value, mark: int) -> Value:
    """Return an array made since the mark in NumPy's memory order, unless that cannot be seen."""
    b = frame.b
    if b.unsettled_orders and isinstance(value, Tuple) and isinstance(node, ast.Call):
        return replace(value, items=tuple(_settled(frame, node, x, mark) for x in value.items))
    is_open = isinstance(value, Array) and value.buffer in b.unsettled_orders
    if not is_open or is_only_stored(frame, node):
        return value
    return value.in_numpys_order(b, mark, is_users=not frame.is_library)


def _evaluate(frame: Frame, node: ast.expr) -> Value:
    b = frame.b
    if known := b.rules.literal(node):
        return known
    match node:
        case ast.Name(name):
            return frame.read(name)
        case ast.Constant(literal):
            return constant(literal)
        case ast.BinOp():
            return _binary(frame, node)
        case ast.Subscript(container, index):
            subject = evaluate(frame, container)
            return call(b, operator.getitem, subject, _subscript(frame, subject, index))
        case ast.Attribute(owner, name):
            if frame.is_library and (module := _library_module(frame, owner)):
                return constant(getattr(module, name))
            if reference := _held_reference(frame, node):
                return frame.outside(reference)
            reference = _held_reference(frame, owner)
            if (
                reference
                and is_global_object(b, reference)
                and not needs_shadow(b, reference, name)
            ):
                return get_attribute(b, GlobalObject.at(b, reference), name)
            return get_attribute(b, evaluate(frame, owner), name, is_library=frame.is_library)
        case ast.Call(function):
            return _call(frame, node, evaluate(frame, function))
        case ast.Tuple(items):
            found = sequence_display(b, items, partial(evaluate, frame))
            if not isinstance(node, ListAsTuple):
                return found
            return found.items if isinstance(found, OpenTuple) else replace(found, is_display=True)
        case ast.Slice(start, stop, step):
            return Slice(tuple(evaluate(frame, x) if x else NONE for x in (start, stop, step)))
        case ast.UnaryOp(ast.Not(), operand):
            return b.share(boolean(expr_builders.not_(condition(frame, operand))))
        case ast.UnaryOp(op, operand):
            marks = (_unless_named(frame, operand, b.mark()),)
            given = (evaluate_operand(frame, operand),)
            return _operated(frame, node, _OPERATORS[type(op)], given, marks)
        case ast.Compare(left, ops, others):
            return _compare(frame, evaluate(frame, left), ops, others)
        case ast.BoolOp(logic, operands):
            return _short_circuit(frame, isinstance(logic, ast.And), operands)
        case ast.IfExp(test, body, orelse):
            paths = (partial(_given, frame, test, *x) for x in ((True, body), (False, orelse)))
            return b.share(branch(b, condition(frame, test), *paths))
        case ast.NamedExpr(target, source):
            frame.write(target.id, value := evaluate(frame, source))
            return value
        case ast.Lambda():
            return define(frame, node)
        case ast.List(items):
            with b.within(node):
                return call(b, list, sequence_display(b, items, partial(evaluate, frame)))
        case ast.GeneratorExp():
            return generator_expression(frame, node, _OWN)
        case ast.Yield(item) if frame.yield_:
            yielded = evaluate(frame, item) if item else NONE
            with b.within(node):
                frame.yield_(yielded)
            return NONE
        case ast.YieldFrom(source) if frame.yield_:
            iterable = evaluate(frame, as_tuple(source, nested=False))
            with b.within(node):
                return for_each(b, iterable, frame.yield_, may_roll=not frame.is_library)
        case ast.ListComp():
            with b.within(node):
                return call(b, list, items_of(frame, node, _OWN))
        case ast.Dict():
            return dict_display(frame, node, evaluate)
        case ast.Set():
            return set_display(frame, node, evaluate)
        case ast.DictComp():
            with b.within(node):
                return dict_comprehension(frame, node, _OWN)
        case ast.SetComp():
            with b.within(node):
                return call(b, set, items_of(frame, node, _OWN))
        case Evaluated():
            return node.result
        case ast.JoinedStr(pieces):
            return formatted(b, [_text_piece(frame, piece) for piece in pieces])
    refuse_syntax(frame, node)


def evaluate_call(frame: Frame, node: ast.Call, callee: Value) -> Value:
    """Do as `evaluate`, for a call whose function has been evaluated already."""
    outer = frame.b.loc
    frame.move_to(node)
    value = settle(frame.b, _call(frame, node, callee))
    frame.b.loc = outer
    return value


def _call(frame: Frame, node: ast.Call, callee: Value) -> Value:
    b, args, keywords = frame.b, node.args, node.keywords
    callee = b.rules.callee(frame, node.func, callee)
    is_plain = not keywords and not any(isinstance(arg, ast.Starred) for arg in args)
    if is_plain and (taker := takes_deferred(callee)):
        marks = tuple(_unless_named(frame, x, b.mark()) for x in args)
        operands = tuple(
            evaluate_operand(frame, as_tuple(x) if is_numpys(callee) else x) for x in args
        )
        with b.within(node):
            return _operated(frame, node, taker, operands, marks)
    is_translation = isinstance(callee, Method) and callee.function is translate and len(args) == 1
    held = _held_reference(frame, args[0]) if is_translation and not frame.is_library else None
    if table := held and global_table(b, held):
        args = [ast.copy_location(Evaluated(table), args[0])]
    elif callee == _BLOCK and len(args) == 1:
        args = [ast.copy_location(Evaluated(_blocks(frame, args[0])), args[0])]
    elif takes_displays(callee):
        args = list(map(as_tuple, args))
    elif is_numpys(callee) or (len(args) == 1 and callee in _READ_ONE_SEQUENCE):
        args = [as_tuple(arg, nested=is_numpys(callee)) for arg in args]

    def finish(positional: tuple[Value, ...], named: dict[str, Value]) -> Value:
        with b.within(node):
            if isinstance(callee, Static) and _is_operator(callee.value) and not named:
                return operate(b, callee.value, *positional)
            return call(b, callee, *positional, **named)

    keywords = [ast.keyword(k.arg, keyword_value(callee, k)) for k in keywords]
    outer = b.translation.logged
    b.translation.logged = logged_in(node) if is_logging(callee) else outer
    try:
        return call_with_arguments(b, callee, args, keywords, partial(evaluate, frame), finish)
    finally:
        b.translation.logged = outer


def evaluate_iterable(frame: Frame, node: ast.expr) -> Value:
    """Return what a loop runs over. Nothing else sees a list that is made here, so none need be."""
    match node:
        case ast.Call(ast.Attribute(owner, "tolist") as method, [], []):
            array = evaluate(frame, owner)
            if type(array) is Array and array.rank:
                frame.move_to(node)
                with frame.b.within(node):
                    return listed_rows(frame.b, array)
            known = ast.copy_location(Evaluated(array), owner)
            function = ast.copy_location(ast.Attribute(known, "tolist", ast.Load()), method)
            with frame.b.within(node):
                callee = evaluate(frame, function)
            return evaluate_call(frame, node, callee)
        case ast.Call(ast.Name("zip" | "enumerate") as name, args, keywords) if _are_plain(node):
            if (callee := evaluate(frame, name)) not in (Static(zip), Static(enumerate)):
                return evaluate_call(frame, node, callee)
            given = [evaluate_iterable(frame, arg) for arg in args]
            named = {x.arg or "": evaluate(frame, x.value) for x in keywords}
            frame.move_to(node)
            with frame.b.within(node):
                return call(frame.b, callee, *given, **named)
    return evaluate(frame, as_tuple(node, nested=False))


def _are_plain(node: ast.Call) -> bool:
    has_star = any(isinstance(arg, ast.Starred) for arg in node.args)
    return not has_star and all(keyword.arg for keyword in node.keywords)


def _subscript(frame: Frame, subject: Value, index: ast.expr) -> Value:
    joins_items = isinstance(index, ast.Tuple) and subject in _JOINERS
    if joins_items or (isinstance(subject, Structured) and isinstance(index, ast.List)):
        index = as_tuple(index)
    return evaluate(frame, index)


def _given(frame: Frame, test: ast.expr, holds: bool, node: ast.expr) -> Value:
    assume(frame, test, holds, evaluate)
    return evaluate(frame, node)


def _binary(frame: Frame, node: ast.BinOp) -> Value:
    """Return a chain's value. It follows the left operands in a loop, since a sum nests deeply."""
    chain = [node]
    while isinstance(chain[-1].left, ast.BinOp) and not frame.b.rules.literal(chain[-1].left):
        chain.append(chain[-1].left)
    b, start = frame.b, frame.b.mark()
    value = evaluate_operand(frame, chain[-1].left)
    for link in reversed(chain):
        marks = _unless_named(frame, link.left, start), _unless_named(frame, link.right, b.mark())
        function, right = _OPERATORS[type(link.op)], evaluate_operand(frame, link.right)
        frame.move_to(link)
        with b.within(link):
            value = _operated(frame, link, function, (value, right), marks)
        value = _with_text(frame, link, value)
    return value


def _operated(
    frame: Frame, node: ast.expr, function: Operator, operands: tuple[Value, ...], marks: Marks
) -> Value:
    """Return an operator's result, in the layout that NumPy gives it."""
    b, mark = frame.b, frame.b.mark()

    def usual(*given: Value) -> Value:
        return _settled(frame, node, apply(b, function, *given), mark)

    may_show = b.rules.has_numpys_operators and may_reuse(function, operands, marks)
    if may_show and not is_only_stored(frame, node):
        return reusing(b, function, operands, marks, usual)
    return usual(*operands)


def _unless_named(frame: Frame, node: ast.expr, mark: int) -> int | None:
    """Return the mark if the node is the user's, and its value may be a temporary."""
    is_named = isinstance(node, ast.Name | ast.NamedExpr | ast.Attribute)
    return None if is_named or frame.is_library else mark


def _blocks(frame: Frame, node: ast.expr) -> Value:
    """Return `np.block`'s argument, with tuples for list displays. NumPy rejects real ones."""
    if isinstance(node, ast.List) and not any(isinstance(x, ast.Starred) for x in node.elts):
        return Tuple(tuple(_blocks(frame, item) for item in node.elts))
    value = evaluate(frame, node)
    if issubclass(value.cls, tuple):
        frame.b.fail(TypeError, "only lists can be used to arrange blocks, not tuples")
    return value


def _is_operator(function: object) -> bool:
    return any(function is known for known in (*_OPERATORS.values(), *IN_PLACE.values()))


def _library_module(frame: Frame, node: ast.expr) -> ModuleType | None:
    """Return the module that Tilery's own code names here, if any. No patch concerns that code."""
    found: object = None
    if isinstance(node, ast.Name) and (reference := frame.reference(node.id)):
        found = resolve(reference)
    elif isinstance(node, ast.Attribute) and (package := _library_module(frame, node.value)):
        found = getattr(package, node.attr)
    return found if isinstance(found, ModuleType) else None


def _held_reference(frame: Frame, node: ast.expr) -> Reference | None:
    """Return where to find a global, or a stored attribute of a global object, or None."""
    if isinstance(node, ast.Name):
        return frame.reference(node.id)
    if isinstance(node, ast.Attribute):
        holder = _held_reference(frame, node.value)
        is_held = holder and is_global_object(frame.b, holder)
        is_held = holder and is_held and not needs_shadow(frame.b, holder, node.attr)
        if holder and is_held and not getter_of(type(current(frame.b, holder)), node.attr):
            return replace(holder, attributes=(*holder.attributes, node.attr))
    return None


def condition(frame: Frame, node: ast.expr) -> Expr:
    """Return an expression's truth. It does not need the value of `a and b`, whatever its type."""
    if not isinstance(node, ast.BoolOp):
        value, outer = evaluate(frame, node), frame.b.loc
        frame.move_to(node)
        holds, frame.b.loc = truth(frame.b, value), outer
        return frame.b.rules.tested(frame, node, holds)
    holds = condition(frame, node.values[0])
    for operand in node.values[1:]:
        holds = _also(frame, holds, isinstance(node.op, ast.And), operand)
    return holds


def _also(frame: Frame, holds: Expr, is_and: bool, operand: ast.expr) -> Expr:
    """Return the truth of `holds and operand`, or of `holds or operand`."""

    def further() -> Value:
        return boolean(condition(frame, operand))

    paths = (further, lambda: boolean(FALSE)) if is_and else (lambda: boolean(TRUE), further)
    return frame.b.let(truth(frame.b, branch(frame.b, holds, *paths)))


def _short_circuit(frame: Frame, is_and: bool, operands: Sequence[ast.expr]) -> Value:
    def combine(first: Value, test: ast.expr, operand: ast.expr) -> Value:
        paths = (lambda: evaluate(frame, operand), lambda: first)
        holds = b.rules.tested(frame, test, truth(b, first))
        return b.share(branch(b, holds, *(paths if is_and else paths[::-1])))

    b, value = frame.b, evaluate(frame, operands[0])
    for test, operand in pairwise(operands):
        value = combine(value, test, operand)
    return value


def _compare(
    frame: Frame, left: Value, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]
) -> Value:
    b, op, other = frame.b, ops[0], others[0]
    if isinstance(op, ast.In | ast.NotIn):
        if isinstance(other, ast.List | ast.Set):
            other = ast.copy_location(ast.Tuple(other.elts), other)
        right = evaluate(frame, other)
        found = truth(b, call(b, operator.contains, right, left))
        result: Value = boolean(
            found if isinstance(op, ast.In) else b.let(expr_builders.not_(found))
        )
    else:
        right = evaluate(frame, other)
        result = operate(b, _OPERATORS[type(op)], left, right)
    if len(ops) == 1:
        return result
    paths = (lambda: _compare(frame, right, ops[1:], others[1:]), lambda: result)
    return b.share(branch(b, truth(b, result), *paths))


def _text_piece(frame: Frame, piece: ast.expr) -> str | tuple[Value, int, Value]:
    if isinstance(piece, ast.FormattedValue):
        value = evaluate(frame, piece.value)
        spec = evaluate(frame, piece.format_spec) if piece.format_spec else Static("")
        return value, piece.conversion, spec
    assert isinstance(piece, ast.Constant)
    return str(piece.value)


def define(frame: Frame, node: FunctionNode) -> Value:
    """Return an inner function. Its defaults are kept in variables that no source can name."""
    b, a = frame.b, node.args
    positional = [*a.posonlyargs, *a.args]
    pairs = zip(positional[len(positional) - len(a.defaults) :], a.defaults, strict=True)
    defaults = []
    with b.within(node):
        for parameter, default in (*pairs, *zip(a.kwonlyargs, a.kw_defaults, strict=True)):
            if default:
                variable = Variable(b.site, parameter.arg)
                b.bindings[variable] = assigned(b, evaluate(frame, default))
                defaults.append((parameter.arg, variable))
    inner = replace(inner_routine(frame, node), defaults=tuple(defaults))
    return as_value(b, replace(inner, loop_depth=b.loop_depth) if defaults else inner)


def assign(frame: Frame, target: ast.expr, value: Value) -> None:
    b, outer = frame.b, frame.b.loc
    frame.move_to(target)
    match target:
        case ast.Name(name):
            frame.write(name, value)
        case ast.Subscript(container, index):
            subject = evaluate(frame, container)
            apply(b, operator.setitem, subject, _subscript(frame, subject, index), value)
        case ast.Attribute(holder):
            store_attribute(frame, target, evaluate(frame, holder), value)
        case ast.Tuple(targets) | ast.List(targets):
            star = next((i for i, t in enumerate(targets) if isinstance(t, ast.Starred)), None)
            with b.within(target):
                items = unpack(b, value, len(targets), star)
            for part, item in zip(targets, items, strict=True):
                assign(frame, part.value if isinstance(part, ast.Starred) else part, item)
        case _:
            refuse_syntax(frame, target)
    b.loc = outer


def store_attribute(frame: Frame, target: ast.Attribute, owner: Value, value: Value) -> None:
    b = frame.b
    if target.attr in ASSIGNABLE and all(isinstance(x, Array) for x in alternatives(owner)):
        assign_attribute(frame, target, owner, value)
    else:
        set_attribute(b, owner, target.attr, value, is_library=frame.is_library)


_OWN = Expressions(evaluate, evaluate_iterable, condition, assign)
