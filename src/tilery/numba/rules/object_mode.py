"""`with objmode`: its block becomes a Python function, which compiled code calls under the GIL."""

from __future__ import annotations

import ast
import marshal
from collections.abc import Sequence
from dataclasses import dataclass
from types import CodeType
from typing import Any

import numpy as np

from tilery.abi.delegation import Sharing
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import call, implements
from tilery.frontend.core.texts import Textual
from tilery.frontend.core.values import Record, Scalar, Static, Tuple, Value, alternatives
from tilery.frontend.interpreter.expressions import assign
from tilery.frontend.interpreter.frame import Frame
from tilery.frontend.interpreter.with_statements import BlockTaker
from tilery.frontend.library.arrays.delegation import Example, call_python, without_unions
from tilery.frontend.library.foreign.conversions import require_host
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.encoded import Encoded
from tilery.numba.core import types
from tilery.numba.core.sigutils import read_signature
from tilery.numba.np.numpy_support import NUMBER_CLASSES, as_dtype, from_dtype
from tilery.numba.object_mode import Block, objmode
from tilery.numba.rules.conversions import cast
from tilery.syntax.liveness import Liveness
from tilery.syntax.names import Names, bound_names, own_nodes


@dataclass(frozen=True)
class _ObjectMode(BlockTaker):
    declared: tuple[tuple[str, types.Type], ...]

    @property
    def cls(self) -> type:
        return objmode

    def take(self, frame: Frame, body: Sequence[ast.stmt], live: Names) -> None:
        b, declared = frame.b, dict(self.declared)
        require_host(b, "`with objmode`")
        assigned = sorted(bound_names(*body) & live - frame.symbols.globals)
        if missing := [name for name in assigned if name not in declared]:
            hint = f"Declare each one's type, as in objmode({missing[0]}='float64')."
            b.refuse(f"Missing type annotation on outgoing variable(s): {missing}", hint)
        outputs = tuple((name, declared[name]) for name in assigned)
        inputs, code = _outlined(frame, body, assigned)
        block = Block(frame.routine.function, marshal.dumps(code), outputs)
        example = Example(tuple(_example(b, type_) for _, type_ in outputs))

        def run(given: Value) -> Value:
            assert isinstance(given, Tuple)
            return call_python(
                b,
                block,
                given.items,
                {},
                [example],
                "objmode",
                sharing=Sharing.ANY,
                is_protected=False,
            )

        values = Tuple(tuple(_checked(b, name, frame.read(name)) for name in inputs))
        results = without_unions(b, values, run)
        assert isinstance(results, Tuple)
        for (name, type_), value in zip(outputs, results.items, strict=True):
            target = ast.copy_location(ast.Name(name, ast.Store()), body[0])
            with b.within(name):
                assign(frame, target, _rebuilt(b, type_, value))


@implements(objmode)
def _objmode(b: Builder, /, **declared: Value) -> Value:
    return _ObjectMode(tuple((name, _type(b, name, x)) for name, x in declared.items()))


def _type(b: Builder, name: str, value: Value) -> types.Type:
    given = value.value if isinstance(value, Static) else None
    if isinstance(given, type) and issubclass(given, np.generic):
        return from_dtype(given)
    try:
        (type_,) = read_signature(given if isinstance(given, str) else (given,)).args
    except (TypeError, ValueError):
        hint = "Give a type, or its text, that is a literal or a global."
        b.refuse(f"objmode cannot read the type of '{name}'", hint)
    return type_


def _outlined(
    frame: Frame, body: Sequence[ast.stmt], outputs: Sequence[str]
) -> tuple[list[str], CodeType]:
    """Return the variables that a block takes, and its code as a function of those."""
    routine, hint = frame.routine, "Assign a variable in the block, and test it afterwards."
    if any(isinstance(x, ast.Return | ast.Yield | ast.YieldFrom) for x in own_nodes(*body)):
        frame.b.refuse("an objmode block cannot return or yield", hint)
    free = routine.function.__code__.co_freevars
    result = f"return ({''.join(f'{name},' for name in outputs)})"
    tree: Any = ast.parse(f"def outer({', '.join(free)}):\n def block(): {result}")
    block = ast.increment_lineno(tree, (body[-1].end_lineno or 2) - 2).body[0].body[0]
    block.body[:0] = body
    try:
        compile(tree, routine.source.file, "exec")
    except SyntaxError as error:
        frame.b.refuse(f"an objmode block must run to its end: {error.msg}", hint)
    needed = Liveness(block.body).before[body[0]]
    inputs = sorted(name for name in needed if not frame.reference(name))
    block.args.args = [ast.arg(name) for name in inputs]
    block.body[:0] = [ast.Global([name]) for name in sorted(frame.symbols.globals)]
    code = compile(ast.fix_missing_locations(tree), routine.source.file, "exec")
    for _ in range(2):
        code = next(x for x in code.co_consts if isinstance(x, CodeType))
    return inputs, code.replace(co_name=routine.name)


def _checked(b: Builder, name: str, value: Value) -> Value:
    """Return an input. Raise CompileError if Python would get a copy, and might change that."""
    for case in alternatives(value):
        if isinstance(case, Record):
            for item in case.items:
                _checked(b, name, item)
        elif not isinstance(case, Scalar | Array | Encoded | Textual | Static):
            hint = "Give it numbers, strings, arrays, and tuples of those."
            b.refuse(f"an objmode block cannot use '{name}', which has a {case.describe()}", hint)
    return value


def _example(b: Builder, type_: Any) -> object:
    """Return something like what `Block` gives for a type."""
    match type_:
        case types.Number() | types.Boolean():
            return as_dtype(type_).type()
        case types.Array():
            order: Any = type_.layout if type_.is_contig else "C"
            array = np.zeros((4,) * type_.ndim, as_dtype(type_.dtype), order)
            return array if type_.is_contig or not type_.ndim else array[..., ::2]
        case types.BaseTuple():
            return tuple(_example(b, item) for item in type_)
        case types.List() if isinstance(type_.dtype, NUMBER_CLASSES):
            return np.zeros(2, as_dtype(type_.dtype))
        case types.UnicodeType():
            return np.zeros(2, np.int64)
        case types.NoneType():
            return None
    hint = "It can give numbers, arrays, strings, lists of numbers, and tuples of those."
    b.refuse(f"an objmode block cannot give a {type_}", hint)


def _rebuilt(b: Builder, type_: Any, value: Value) -> Value:
    match type_, value:
        case _, Scalar() as number:
            return cast(number, number.dtype)
        case types.BaseTuple(), Tuple(items):
            parts = (_rebuilt(b, *pair) for pair in zip(type_, items, strict=True))
            return Tuple(tuple(parts), type_.instance_class)
        case types.List(), _:
            return call(b, list, value)
        case types.UnicodeType(), _:
            return call(b, _decoded, value)
    return value


def _decoded(codes: Any) -> str:
    return "".join([chr(code) for code in codes])
