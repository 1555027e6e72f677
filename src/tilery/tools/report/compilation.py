"""One run of the compiler, with all that it made on the way."""

from __future__ import annotations

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from types import FunctionType

import numpy as np

from tilery import pipeline
from tilery.abi.binding import parameter_names
from tilery.abi.models.arrays import ArraySig
from tilery.abi.models.held import HeldSig
from tilery.abi.models.long_tuples import LongTupleSig
from tilery.abi.models.objects import ObjectSig
from tilery.abi.models.records import RecordSig
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.models.texts import TextSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.references import resolve
from tilery.abi.signature import Sig
from tilery.analysis.definitions import Definitions
from tilery.analysis.effects import effects
from tilery.analysis.integers.constants import evaluate
from tilery.api.specialise import compiling
from tilery.ir.expressions import AddressOf, Buffer, Const, Expr, ThreadCount, Var
from tilery.ir.grids import Grid
from tilery.ir.printer import show
from tilery.ir.statements import Bind, Function, Program
from tilery.ir.visit import map_children, statements
from tilery.options import Options
from tilery.polyhedral.scop import Scop
from tilery.remarks import Remark, Topic
from tilery.runtime.draws import StandIn
from tilery.runtime.threads import get_num_threads

_MAX_SPELLED_DEPTH = 6  # Lets within lets are written out to this depth.


class SlotRole(StrEnum):
    """What a slot tells of an array."""

    ADDRESS = "address"
    SHAPE = "shape"
    STRIDES = "strides"


@dataclass(frozen=True)
class Slot:
    """A parameter of the compiled function."""

    spelling: str  # This is how the user would write it, such as `A.shape[0]`.
    value: float | None
    array: str = ""  # This names the array that it describes, if any.
    role: SlotRole | None = None


@dataclass(frozen=True)
class Compilation:
    function: FunctionType
    arguments: tuple[Sig, ...]
    options: Options
    remarks: list[Remark]
    stages: dict[str, Program]  # This holds the program after each pass, by the pass's name.
    slots: dict[Expr, Slot]
    _values: dict[Expr, Const | None] = field(default_factory=dict)

    @staticmethod
    def of(
        function: FunctionType,
        arguments: tuple[Sig, ...],
        options: Options,
        values: Sequence[object] = (),
    ) -> Compilation:
        """Compile a function and record each stage. This runs nothing, and keeps no value alive."""
        stages: dict[str, Program] = {}
        options = replace(options, target=options.target.fitted())

        def keep(name: str, program: Program) -> None:
            count = sum(known.partition("#")[0] == name for known in stages)
            stages[f"{name}#{count + 1}" if count else name] = program

        with compiling(function), warnings.catch_warnings(action="ignore"):
            program, remarks = pipeline.lower(function, arguments, options, keep)
        names = parameter_names(function.__code__)
        inputs = list(zip(names, arguments, values or [None] * len(names), strict=True))
        for capture in program.captures:
            place = capture.reference
            inputs.append((".".join((place.name, *place.attributes)), capture.sig, resolve(place)))
        found = [slot for given in inputs for slot in _slots(*given)]
        slots: dict[Expr, Slot] = dict(zip(program.functions[0].params, found, strict=True))
        for callee in program.functions[1:]:
            slots = _callee_slots(callee) | slots
        return Compilation(function, arguments, options, remarks, stages, slots)

    @property
    def signature(self) -> str:
        pairs = zip(parameter_names(self.function.__code__), self.arguments, strict=True)
        return ", ".join(f"{name}: {_type(sig)}" for name, sig in pairs if not name.startswith("<"))

    @property
    def scops(self) -> list[Scop]:
        found = (remark.detail for remark in self.remarks if remark.topic is Topic.SCOP)
        return [scop for scop in found if isinstance(scop, Scop) and scop.loops]

    @property
    def final(self) -> Program:
        return list(self.stages.values())[-1]

    @property
    def _planner(self) -> str:
        """The name of the pass that schedules the loops."""
        return next(pipeline.schedule_passes(self.options, [])).name

    @property
    def planned(self) -> Program:
        """The program with its loops transformed, but not yet in vector form."""
        return self.stages.get(self._planner, self.final)

    @property
    def unplanned(self) -> Program:
        names, planner = list(self.stages), self._planner
        return self.stages[names[names.index(planner) - 1] if planner in names else names[-1]]

    @cached_property
    def lets(self) -> dict[str, Expr]:
        entry = self.planned.functions[0]
        on_device = effects(*(x for x in statements(entry.body) if isinstance(x, Grid))).binds
        ambiguous = on_device | effects(*(x.body for x in self.planned.functions[1:])).binds
        return {k: v for k, v in Definitions(entry).values.items() if k not in ambiguous}

    @cached_property
    def _addresses(self) -> dict[Buffer, Expr]:
        found = statements(self.planned.functions[0].body)
        return {stmt.buffer: stmt.address for stmt in found if isinstance(stmt, Bind)}

    def value(self, expr: Expr) -> Const | None:
        """Return its value with these arguments, or None unless that is known before the call."""
        return evaluate(expr, self._known)

    def _known(self, expr: Expr) -> Const | None:
        if isinstance(expr, ThreadCount):
            return Const(get_num_threads())
        if isinstance(expr, AddressOf) and expr.buffer in self._addresses:
            return self.value(self._addresses[expr.buffer])
        if not isinstance(expr, Var):
            return None
        if slot := self.slots.get(expr):
            if slot.value is None:
                return None
            return Const(slot.value) if slot.array else Const(slot.value, type=expr.type)
        if expr not in self._values:
            self._values[expr] = None
            if expr.name in self.lets:
                self._values[expr] = self.value(self.lets[expr.name])
        return self._values[expr]

    def expanded(self, expr: Expr, depth: int = _MAX_SPELLED_DEPTH) -> Expr:
        """Return the expression with its lets written out."""
        if isinstance(expr, Var) and expr.name in self.lets and depth:
            return self.expanded(self.lets[expr.name], depth - 1)
        return map_children(expr, lambda child: self.expanded(child, depth))

    def spelled(self, expr: Expr) -> str:
        """Return the expression as text, in the user's names."""

        def rename(node: Expr) -> Expr:
            slot = self.slots.get(node) if isinstance(node, Var) else None
            return Var(slot.spelling, type=node.type) if slot else map_children(node, rename)

        return show(rename(self.expanded(expr)))


def _callee_slots(function: Function) -> dict[Expr, Slot]:
    """Return the parameters of a called function. Their values are known only while it runs."""
    prefix = f"{function.name}."
    found: dict[Expr, Slot] = {x: Slot(x.name.removeprefix(prefix), None) for x in function.params}
    for view in function.body.body:
        if isinstance(view, Bind) and view.address in function.params:
            name = view.buffer.name
            found[view.address] = Slot(f"{name}.ctypes.data", None, name, SlotRole.ADDRESS)
            for role, parts in ((SlotRole.SHAPE, view.shape), (SlotRole.STRIDES, view.strides)):
                own = ((axis, x) for axis, x in enumerate(parts) if x in function.params)
                found |= {x: Slot(f"{name}.{role}[{axis}]", None, name, role) for axis, x in own}
    return found


def _slots(name: str, sig: Sig, value: object) -> Iterator[Slot]:
    """Yield an argument's slots, in the order of `Sig.slots`."""
    match sig:
        case ScalarSig(dtype) if dtype.kind == "c":
            yield from (Slot(f"{name}.{part}", None) for part in ("real", "imag"))
        case ScalarSig():
            yield Slot(name, None if value is None else np.asarray(value).item())
        case TupleSig(items):
            for n, item in enumerate(items):
                part = value[n] if isinstance(value, tuple) else None
                yield from _slots(f"{name}[{n}]", item, part)
        case ArraySig():
            array = value if isinstance(value, np.ndarray) else None
            yield Slot(name, None, name)
            address = None if array is None else array.ctypes.data
            yield Slot(f"{name}.ctypes.data", address, name, SlotRole.ADDRESS)
            for role in (SlotRole.SHAPE, SlotRole.STRIDES):
                for axis in range(sig.rank):
                    number = None if array is None else getattr(array, role)[axis]
                    yield Slot(f"{name}.{role}[{axis}]", number, name, role)
        case RecordSig(items):
            for attribute, item in zip(sig.fields, items, strict=True):
                yield from _slots(f"{name}.{attribute}", item, getattr(value, attribute, None))
        case _:
            yield from (Slot(spelling, None) for spelling in sig.slot_names(name))


def _type(sig: Sig) -> str:
    match sig:
        case ScalarSig(dtype, python):
            return type(dtype.type().item()).__name__ if python else str(dtype)
        case ArraySig(dtype, order, unit_stride):
            axes = ("::1" if unit_stride and axis == order[-1] else ":" for axis in sorted(order))
            return f"{dtype}[{', '.join(axes)}]"
        case LongTupleSig(item, length):
            return f"tuple of {length} {_type(item)}"
        case RecordSig() | ObjectSig() | HeldSig():
            return sig.cls.__name__
        case TupleSig(cls=cls) if cls is StandIn:
            return "Generator"
        case TupleSig(items):
            return f"({', '.join(map(_type, items))})"
        case TextSig(cls, value=None):
            return cls.__name__
    value = getattr(sig, "value", None)
    return str(getattr(value, "__name__", repr(value)))
