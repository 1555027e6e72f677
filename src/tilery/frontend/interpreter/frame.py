"""Defines a routine, which is a function as a value, and a frame, which is one run of it."""

from __future__ import annotations

import ast
import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from types import FunctionType

from tilery.abi.introspection import is_library
from tilery.abi.lookup_log import look_up_query
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.references import Lookup, Reference, resolve
from tilery.errors import CompileError
from tilery.frontend.core import variables
from tilery.frontend.core.bindings import Binding, Merged, Variable
from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.control import Leave
from tilery.frontend.core.drafts import Draft
from tilery.frontend.core.iteration import Body, Iterator
from tilery.frontend.core.latest import latest
from tilery.frontend.core.survey import UnknownValueError
from tilery.frontend.core.translation import Translation
from tilery.frontend.core.values import (
    UNBOUND,
    UNKNOWN,
    Scalar,
    SingletonType,
    Tuple,
    Union,
    Value,
    alternatives,
    constant,
)
from tilery.frontend.interpreter.namespaces import Namespace, Reach, reach_of
from tilery.frontend.objects.field_paths import at_path
from tilery.frontend.objects.outer_variables import assign_outer
from tilery.ir.expressions import Const, Expr, Var
from tilery.location import Location
from tilery.options import RESULT, LocalTypes, NumberTypes
from tilery.syntax.closures import inner_functions
from tilery.syntax.liveness import Liveness, liveness
from tilery.syntax.names import Names, union
from tilery.syntax.source import FunctionNode, Source, has_source, source_of
from tilery.syntax.symbols import symbols


@dataclass(frozen=True)
class Routine(Value):
    """A Python function, or one that is defined inside compiled code."""

    node: FunctionNode
    function: FunctionType  # This is the outermost function, whose globals and cells it sees.
    source: Source = field(compare=False, repr=False)
    enclosing: Namespace | None = None
    defaults: tuple[tuple[str, Variable], ...] = ()  # Only an inner function has these.
    loop_depth: int = 0
    # Each of these names is a field of the struct in a parameter. See `namespaces`.
    holders: tuple[tuple[str, str], ...] = ()
    translation: Translation | None = field(default=None, compare=False, repr=False)
    mode: Mode | None = field(default=None, compare=False)  # An inner function has its definer's.
    local_types: LocalTypes = ()

    @staticmethod
    def of(function: FunctionType, used_at: Location | None) -> Routine:
        try:
            source = source_of(function, used_at)
        except CompileError:  # The refusal lasts only while the source is missing.
            look_up_query(has_source, function)
            raise
        if isinstance(source.node, ast.AsyncFunctionDef):
            loc = source.locate(source.node, source.node.name, used_at)
            raise CompileError("`async` cannot be compiled", loc, "Compile a plain helper instead.")
        return Routine(source.node, function, source)

    @property
    def cls(self) -> type:
        return FunctionType

    @property
    def name(self) -> str:
        return getattr(self.node, "name", "<lambda>")

    @property
    def is_library(self) -> bool:
        """Whether it is Tilery's own. Its globals are then constant, and it has no lines."""
        return is_library(str(self.function.__globals__.get("__name__")))

    def returning(self, declared: NumberTypes) -> Routine:
        if isinstance(declared, tuple) and not declared:
            return self
        return replace(self, local_types=(*self.local_types, (RESULT, declared)))

    def value_type(self) -> SingletonType:
        return _InnerFunctionType(self) if self.translation else SingletonType(self)


class _InnerFunctionType(SingletonType):
    value: Routine

    def check_lifetime(self, loop_depth: int) -> None:
        if self.value.translation and self.value.loop_depth > loop_depth:
            self.value.translation.move_to_tier(self.value.node, Reach.ESCAPES)


def open_calls(b: Builder, routine: Routine) -> int:
    """Return how many calls of the routine's code are being translated."""
    keys = (key for key in b.inlining if isinstance(key, tuple))
    return sum(isinstance(key[0], Routine) and key[0].node is routine.node for key in keys)


@dataclass(frozen=True)
class Keywords(Tuple):
    """What is passed for `**kwargs`: each name, and then its value. The callee makes the dict."""


@dataclass(frozen=True)
class LoopEntry:
    """The state of the translation just before a loop."""

    stmt: ast.For | ast.While
    mark: int
    bindings: dict[Variable, Binding]


@dataclass
class LoopContext:
    """Where `break` and `continue` go, and what is live there."""

    entry: LoopEntry
    break_: Leave
    after: Names
    continue_: Leave
    head: Names


class Frame:
    """The variables and open loops of one translation of a routine's body."""

    def __init__(
        self, b: Builder, routine: Routine, return_: Leave, caller: Location | None = None
    ) -> None:
        self.b = b
        self.routine = routine
        self.return_ = return_
        self.yield_: Body | None = None  # An inlined generator hands its items to this.
        # Each generator expression has the names that it reads, and a test of whether it still may.
        self.lazy_reads: list[tuple[Names, Callable[[], bool]]] = []
        # Within each of these drafts, a binding has only the types that pass a test.
        self.narrowings: dict[Binding, list[tuple[Draft, Callable[[Value], bool]]]] = {}
        self.caller = caller
        self.is_library = routine.is_library
        self.liveness: Liveness = liveness(routine.node)
        self.symbols = symbols(routine.node)
        self.namespace = Namespace.enter(
            b, routine.node, self.symbols.locals, routine.enclosing, dict(routine.holders)
        )
        self.loops: list[LoopContext] = []
        self.remembered: dict[str, Value] = {}  # `stops` maintains this and the next.
        self.stopped_line = 0
        self.loop_variables: tuple[tuple[str, Expr], ...] = ()

    def move_to(self, node: ast.expr | ast.stmt | ast.pattern) -> None:
        if not self.is_library:
            self.b.loc = self.routine.source.locate(node, self.routine.name, self.caller)
        elif not self.b.loc.is_internal and not _loops_for_user(self.routine.source.file):
            self.b.loc = replace(self.b.loc, is_internal=True)

    def _variable(self, name: str) -> Variable | None:
        return None if name in self.symbols.globals else self.namespace.find(name)

    def _owner(self, name: str) -> Namespace | None:
        return None if name in self.symbols.globals else self.namespace.owner(name)

    def peek(self, name: str) -> Value | None:
        """Return a variable's value, if that takes no code."""
        variable = self._variable(name)
        binding = variable and self.b.bindings.get(variable)
        return binding.value if variable and binding and variable.name == name else None

    def reference(self, name: str) -> Reference | None:
        """Return where a name is found, or None if it is a variable of compiled code."""
        if self._variable(name):
            return None
        function = self.routine.function
        is_cell = name in function.__code__.co_freevars and name not in self.symbols.globals
        return Reference(function, Lookup.CELL if is_cell else Lookup.GLOBAL, name)

    def outside(self, reference: Reference) -> Value:
        if self.is_library:
            return constant(resolve(reference))
        value = at_path(latest(self.b, reference), reference)
        self.b.rules.note_outer(self.b, value)
        return value

    def read(self, name: str) -> Value:
        if reference := self.reference(name):
            return self.outside(reference)
        owner = self._owner(name)
        assert owner
        if self.may_be_unknown(name):
            raise UnknownValueError(name, self.b.loc)
        error = UnboundLocalError if name in self.symbols.locals else NameError
        value = self.b.rules.read(self.b, owner.get(self.b, name))
        value = variables.read(self.b, name, value, error)
        value = self._narrowed(name, value)
        if not self.is_library and name not in dict(self.b.source_variables):
            self.b.source_variables += shown(name, value)
        return value

    def union_binding(self, name: str) -> Binding | None:
        """Return the binding of a plain variable that may have several types, or else None."""
        variable = self._variable(name)
        binding = self.b.bindings.get(variable) if variable and variable.name == name else None
        if isinstance(binding, Merged):
            return binding if len(binding.type_set.members) > 1 else None
        return binding if binding and isinstance(binding.value, Union) else None

    def narrow(self, name: str, is_possible: Callable[[Value], bool]) -> None:
        if binding := self.union_binding(name):
            self.narrowings.setdefault(binding, []).append((self.b.draft, is_possible))

    def keep_narrowings(self, path: Draft) -> None:
        """Let what holds at the end of a path hold here, where no other path has arrived."""
        for facts in self.narrowings.values() if path is not self.b.draft else ():
            facts += [(self.b.draft, is_possible) for draft, is_possible in facts if draft is path]

    def _narrowed(self, name: str, value: Value) -> Value:
        if not (self.narrowings and isinstance(value, Union)):
            return value
        binding, found = self.union_binding(name), value.cases
        for draft, is_possible in self.narrowings.get(binding, ()) if binding else ():
            if draft in self.b.draft.lineage():
                found = tuple(case for case in found if is_possible(case[1])) or found
        return Union(found) if len(found) > 1 else found[0][1]

    def may_be_unknown(self, name: str) -> bool:
        binding = (variable := self._variable(name)) and self.b.bindings.get(variable)
        if isinstance(binding, Merged):
            return UNKNOWN in binding.type_set.members
        return bool(binding and binding.value is UNKNOWN)

    def may_hold(self, name: str, kind: ScalarSig) -> bool:
        variable = self._variable(name)
        return kind in variables.type_set_of(variable and self.b.bindings.get(variable)).members

    def write(self, name: str, value: Value) -> None:
        if reference := self.reference(name):
            assign_outer(self.b, reference, value)
            return
        owner = self._owner(name)
        assert owner
        is_tracked = isinstance(value, Iterator) and value.tracking
        if value.is_single_use and not (is_tracked or self.is_library):
            self.b.refuse(
                f"'{name}' would hold an iterator, which compiled code uses only where it is made",
                "Write it in the `for` statement itself, or make it a list.",
            )
        owner.set(self.b, name, self.as_declared(name, value))

    def as_declared(self, name: str, value: Value) -> Value:
        """Return a value as a variable, or the `RESULT`, holds it."""
        return self.b.rules.assigned(self.b, value, dict(self.routine.local_types).get(name, ()))

    def delete(self, name: str) -> None:
        self.read(name)
        if (owner := self._owner(name)) is None:
            raise CompileError(f"compiled code cannot delete '{name}'", hint="Remove the `del`.")
        if name in owner.holders:
            owner.set(self.b, name, UNBOUND)
        else:
            del self.b.bindings[Variable(owner.id, name)]

    def keep(self, live: Names) -> None:
        """Forget this frame's dead variables, so that no join has to store them."""
        self._keep_only(live | self.symbols.captured | self._lazily_read())

    def finish(self, *, has_closures: bool = True) -> None:
        """Forget all the variables but those that code elsewhere may yet use."""
        functions = inner_functions(self.routine.node) if has_closures else {}
        translation = self.b.translation
        shared = self._lazily_read().union(
            *(
                free
                for function, free in functions.items()
                if reach_of(translation, function) is not Reach.ESCAPES
                and getattr(function, "name", None) != "<genexpr>"
            )
        )
        self._keep_only(shared & (self.symbols.captured | self._lazily_read()))
        self.namespace.forget_holders(self.b, but_for=shared)

    def _lazily_read(self) -> Names:
        return union(names for names, is_pending in self.lazy_reads if is_pending())

    def _keep_only(self, live: Names) -> None:
        own = self.namespace.id
        self.b.bindings = {
            variable: binding
            for variable, binding in self.b.bindings.items()
            if variable.frame != own
            or variable.name in live
            or variable.name not in self.namespace.names
        }


def shown(name: str, value: Value) -> tuple[tuple[str, Expr], ...]:
    """Return the entry for `Stmt.variables`, or none unless the value is one machine scalar."""
    parts = {case.parts if isinstance(case, Scalar) else () for case in alternatives(value)}
    match list(parts):
        case [(Var() | Const() as expr,)]:
            return ((name, expr),)
    return ()


@cache
def _loops_for_user(file: str) -> bool:
    """Return whether a file of the library has loops that users care about, as those on arrays."""
    *_, folder, name = file.split(os.sep)
    return folder in ("arrays", "random", "scalars") or name in ("builtins.py", "sums.py")
