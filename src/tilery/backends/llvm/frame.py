"""Keeps track of the references that one function holds, and calls the run-time library for it."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial, reduce

from tilery.abi.native.language import WORD, symbol
from tilery.backends.llvm import counting
from tilery.backends.llvm.access import alias_tag
from tilery.backends.llvm.expressions import THREAD
from tilery.backends.llvm.ssa import NULL, SsaValue, word
from tilery.backends.llvm.unit import Unit, store_slots
from tilery.backends.llvm.writer import FunctionWriter
from tilery.ir.statements import Role
from tilery.ir.types import INDEX, Type
from tilery.location import Location
from tilery.runtime.artifact import CROSSING_SYMBOL, ENTRY_SYMBOL, Callback, Failure, InCallee
from tilery.runtime.native import calls, memory

_HELD = SsaValue("ptr", "%held")
HELD_CLASS = "held"  # This is the alias class of that array.
_MAX_INLINE_RELEASES = 4


class StackFrame:
    """Gives every reference that a function holds a place in one array, which is null otherwise.

    So a single block, which releases the whole array, serves every failure.
    """

    def __init__(self, unit: Unit, role: Role) -> None:
        self.unit = unit
        self.role = role
        self.caller = NULL  # It points to the record of this function's call, if any.
        self.b = FunctionWriter(unit.module)
        self.failure = self.b.label()
        self.log = NULL  # This is the undo log of the innermost attempt.
        self.stack_bytes = 0
        self.counts_inline = False  # The code at hand repays inline counts, and is in no task.
        self._scopes: list[dict[Hashable, range]] = []
        self._seldom_held: set[int] = set()  # These places are often null when they are released.
        self._places = 0

    def runtime(
        self,
        routine: Callable[..., object],
        *args: SsaValue,
        result: str = "void",
        attributes: str = "",
    ) -> SsaValue:
        """Call a routine of the run-time library."""
        attributes += " nounwind"
        return self.b.call(result, symbol(routine.__name__), *args, attributes=attributes)

    def retain(self, owner: SsaValue) -> None:
        if self.counts_inline:
            counting.retain(self.b, owner)
        else:
            self.runtime(memory.retain, THREAD, owner)

    def assign(self, place: SsaValue, owner: SsaValue, tag: str) -> None:
        """Make the place, whose alias tag is given, hold a new reference instead of its old one."""
        if not self.counts_inline:
            self.runtime(memory.assign, THREAD, place, owner)
            return
        counting.retain(self.b, owner)
        old = self.b.load("ptr", place, tag)
        self.b.store(owner, place, tag)
        counting.release(self.b, old)

    def hold(self, holder: Hashable, owner: SsaValue) -> None:
        """Keep a reference until the current scope ends."""
        self.b.store(owner, self.place(holder), self.held_tag)

    @property
    def held_tag(self) -> str:
        return alias_tag(self.b, HELD_CLASS)

    def fail_unless(self, succeeded: SsaValue) -> None:
        """Fail unless the word is true. Whoever made it false has recorded the error."""
        if succeeded.type != "i1":
            succeeded = self.b.compare("ne", succeeded, word(0))
        self.b.leave_unless(succeeded, self.failure, likely=True)

    @contextmanager
    def catching(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """Send failures to a new label meanwhile.

        Yield it, and a function that later releases the references that were taken meanwhile.
        """
        outer, first = self.failure, self._places
        self.failure = self.b.label()

        def release() -> None:
            if self._places > first:
                self._release(first, self._places - first)

        yield self.failure, release
        self.failure = outer

    def record_call(self, loc: Location | None) -> SsaValue:
        """Return a record of a call at this place, as `tracebacks.callers` reads it."""
        record = self.b.shared_alloca("{ptr, i64}")
        self.b.store(self.caller, record)
        self.b.store(self.unit.site(self._shown(loc)), self.b.offset(record, WORD))
        return record

    def _shown(self, loc: Location | None) -> Location | None:
        return None if self.role is Role.OPERATION else loc

    def call_host(
        self, plain: Callback | Failure, types: Sequence[Type], values: Sequence[SsaValue]
    ) -> SsaValue:
        """Call back into Python with these values. Return whether it succeeded."""
        site: Callback | Failure | InCallee = plain
        if self.caller != NULL:
            site = InCallee(replace(plain, loc=self._shown(plain.loc)))
            types = [*types, INDEX]
            values = [*values, self.b.convert("ptrtoint", self.caller, "i64")]
        slots = self.b.shared_alloca(f"[{len(values)} x i64]") if values else NULL
        store_slots(self.b, slots, types, values)
        index = self.unit.site(site)
        return self.runtime(calls.call_host, THREAD, index, slots, result="i64", attributes="cold")

    def fail(
        self, site: Failure, types: Sequence[Type] = (), values: Sequence[SsaValue] = ()
    ) -> None:
        """Have Python make the exception, and leave the function."""
        self.call_host(site, types, values)
        self.b.jump(self.failure)

    @property
    def depth(self) -> int:
        return len(self._scopes)

    @contextmanager
    def scope(self) -> Iterator[None]:
        """Release, on leaving, the references that are taken meanwhile."""
        self._scopes.append({})
        yield
        self.release_from(self.depth - 1)
        self._scopes.pop()

    def place(self, holder: Hashable, count: int = 1, *, seldom_held: bool = False) -> SsaValue:
        """Return where `holder` keeps so many references until the current scope ends."""
        self._scopes[-1][holder] = places = range(self._places, self._places + count)
        self._places += count
        self._seldom_held.update(places if seldom_held else ())
        return self.b.offset(_HELD, places.start * WORD)

    def release(self, holder: Hashable) -> None:
        self._release_places(self._scopes[-1].pop(holder, ()))

    def release_from(self, depth: int) -> None:
        """Release what the scopes from this depth on hold. Later places belong to them alone."""
        held = (places for scope in self._scopes[depth:] for places in scope.values())
        self._release_places([place for places in held for place in places])

    def _release_places(self, places: Sequence[int]) -> None:
        if not places:
            return
        b, span = self.b, (min(places), max(places) + 1 - min(places))
        if self.counts_inline and len(places) <= _MAX_INLINE_RELEASES:
            for number in places:
                owner = b.load("ptr", place := b.offset(_HELD, number * WORD), self.held_tag)
                b.store(NULL, place, self.held_tag)
                counting.release(b, owner)
            return
        if not self._seldom_held.issuperset(places):
            self._release(*span)
            return
        are_null = (b.compare("eq", b.load("ptr", b.offset(_HELD, n * WORD)), NULL) for n in places)
        with b.rarely_unless(reduce(partial(b.op, "and"), are_null)):
            self._release(*span)

    def finish(self, name: str, result: str, params: Sequence[object], suffix: str = "") -> None:
        """End the function. On failure it returns all zeros."""
        b = self.b
        b.terminate("unreachable")
        b.start(self.failure)
        if self._places:
            array = f"[{self._places} x ptr]"
            b.on_entry(f"{_HELD.ref} = alloca {array}")
            clear = "llvm.memset.p0.i64"
            b.module.declarations[clear] = f"declare void @{clear}(ptr, i8, i64, i1)"
            b.on_entry(f"call void @{clear}({_HELD}, i8 0, i64 {self._places * WORD}, i1 0)")
            self._release(0, self._places)
        b.terminate(f"ret {result} zeroinitializer")
        width = f'"min-legal-vector-width"="{self.unit.cpu.vector_bytes * 8}"'
        linkage = "" if name in (ENTRY_SYMBOL, CROSSING_SYMBOL) else "internal "
        b.finish(name, linkage + result, params, f'{width} "probe-stack"="inline-asm" {suffix}')

    def _release(self, first: int, count: int) -> None:
        self.runtime(memory.release_all, THREAD, self.b.offset(_HELD, first * WORD), word(count))
