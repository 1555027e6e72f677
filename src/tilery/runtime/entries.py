"""Describes a specialisation to the run-time library, in the records of `native.records`."""

from __future__ import annotations

import ctypes
import struct
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from types import FunctionType, ModuleType
from typing import Any, NamedTuple, cast

from tilery.abi.classes import CLASS_QUERIES
from tilery.abi.crossing import Crossing, Kind, UnexpectedItemError, kind_of_class
from tilery.abi.delegation import Delegate
from tilery.abi.inner_loops import InnerLoop
from tilery.abi.introspection import getter_of, method_of, overrides_of
from tilery.abi.lookup_log import Undefined, peek
from tilery.abi.models.arrays import ViewSig, box_bases_first
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.texts import PureCall
from tilery.abi.models.tuples import TupleSig
from tilery.abi.native.language import OFFSETS, symbol
from tilery.abi.native.records import Converter
from tilery.abi.native.writer import RecordWriter, fields_of
from tilery.abi.patches import describe_member
from tilery.abi.references import Capture, Lookup, Query, Reference, position_of
from tilery.abi.signature import Sig, all_parts, converters, slots_of
from tilery.abi.weak_values import functions_in, weakly
from tilery.errors import (
    CallDeclined,
    CallUndone,
    FloatLimitError,
    LimitError,
    MissedHandlerError,
    RareOrderError,
    UnsupportedValueError,
)
from tilery.ir.types import OWNER
from tilery.location import Location
from tilery.runtime import callbacks, class_memos, draws, printing
from tilery.runtime.artifact import (
    CROSSING_SYMBOL,
    ENTRY_SYMBOL,
    Artifact,
    Callback,
    Failure,
    InCallee,
    Site,
)
from tilery.runtime.crossings import CrossingWriter
from tilery.runtime.delegates import write_delegate_site
from tilery.runtime.file_maps import shifts_of
from tilery.runtime.inner_loops import write_loop_site
from tilery.runtime.library import Library
from tilery.runtime.linker import python_address
from tilery.runtime.loans import Terms
from tilery.runtime.native import calls, captures, class_queries, pool, records, resumable_calls
from tilery.runtime.switching import switch_handler
from tilery.runtime.tracebacks import callers, compiled_part, traceback_at

_ABOUT_MEMBERS = (getter_of, method_of, overrides_of)
_HANDLED = (Callback, Failure, InCallee)


class Surround:
    """A function that calls a kernel's entries, with whatever must surround each call of them."""

    gate = 0  # This is the address of a `Gate` that can do so for some calls, with no Python.


class Entry:
    """A loaded artifact. It keeps alive everything that its records point to, but for functions.

    Those are matched before they are used, and the entry is retired once one is freed. If it was
    compiled with `undo`, each limit ends the call with `CallUndone`.
    """

    def __init__(
        self,
        artifact: Artifact,
        library: Library,
        name: str = "kernel",
        *,
        undo: bool = False,
        handled_errors: int = 0,
        has_device: bool = False,
    ) -> None:
        plain = [site.site if isinstance(site, InCallee) else site for site in artifact.sites]
        self.handled_errors = handled_errors
        saves = undo and not has_device
        undo |= any(isinstance(x, Failure) and x.exception is FloatLimitError for x in plain)
        self._undoes_limits = undo and any(_is_limit(x) or _may_miss_handler(x) for x in plain)
        self._undoes_misses, self._has_device = saves, has_device
        # An unexpected item cannot simply decline a call that prints or draws.
        self.may_repeat = artifact.crossing.has_effects and any(map(_is_surprise, plain))
        self.may_undo = self._undoes_limits or artifact.crossing.may_give_way
        errors = (x.exception for x in plain if isinstance(x, Failure))
        self.misuses_a_type = any(error in (TypeError, AttributeError) for error in errors)
        self.met_unexpected_item = threading.Event()
        called = [x.function for x in plain if isinstance(x, Callback)]
        may_warn = artifact.crossing.may_give_way and any(isinstance(x, PureCall) for x in called)
        self.prints = may_warn or any(x is printing.write for x in called)
        functions = functions_in((*artifact.arguments, *(x.sig for x in artifact.captures)))
        self._captures = weakly(artifact.captures, functions)
        self._result_sig = weakly(artifact.result, functions)
        self._crossing = weakly(artifact.crossing, functions)
        self._image = library.load(artifact, f"tilery:{name}", has_device=has_device)
        self._writer = writer = RecordWriter(library.address)
        find_shifts = _device_shifts(writer) if has_device else shifts_of
        writer.unowned.update(functions, *map(_scopes_of, functions.values()))
        plan, has_views = 0, False
        if artifact.crossing.nodes:
            crossing = CrossingWriter(
                writer, artifact.crossing, self._image.address(CROSSING_SYMBOL)
            )
            plan, has_views = crossing.plan, crossing.has_views
        self.changes_objects = any(node.is_written for node in artifact.crossing.nodes)
        if self.changes_objects and _uses_pool(artifact):
            library.start_workers()
        self.has_shadows = bool(artifact.crossing.roots)
        self.needs_python = self._undoes_limits or _needs_python(artifact)
        # Once another thread has drawn, an undo could not give the call's own numbers back.
        # Nor may a thread that is let in to draw change the call's objects.
        keeps_draws = self._undoes_limits or self.may_repeat or self.changes_objects
        shares_draws = artifact.may_wait or not keeps_draws
        must_guard = self.changes_objects and not (
            artifact.crossing.may_give_way or artifact.may_wait
        )
        on_switch = switch_handler(artifact.arguments, self._captures, shares_draws=shares_draws)
        tested = list(map(_by_identity, artifact.captures))
        sigs = (*artifact.arguments, *(capture.sig for capture in tested))
        writer.row_words = len(slots_of(sigs))
        inputs, count = converters(writer, sigs, 0), len(artifact.arguments)
        input_words, outputs = writer.row_words, artifact.result.slots
        owners = [position for position, type_ in enumerate(outputs) if type_ == OWNER]
        sites = [self._site(site, artifact.sites) for site in artifact.sites]
        lent = [Capture(x, ConstantSig(None)) for x in draws.bit_generators_of(artifact.captures)]
        writes = any(node.is_written for node in artifact.crossing.nodes)
        holders = [Capture(x, ConstantSig(None)) for x in _holders(artifact) if writes]
        self.address = writer.record(
            records.EntryPoint,
            run=self._image.address(ENTRY_SYMBOL),
            argument_count=count,
            arguments=writer.words(inputs[:count]),
            capture_count=len(artifact.captures),
            captures=writer.words(map(self._capture_path, tested, inputs[count:])),
            generator_count=len(lent),
            generator_paths=writer.words(self._capture_path(x, 0) for x in lent),
            holder_count=len(holders),
            holder_paths=writer.words(self._capture_path(x, 0) for x in holders),
            input_words=input_words,
            result=self._result(artifact.result, has_views),
            crossing_plan=plan,
            is_undoable=undo and self.may_undo,
            must_keep_random=not shares_draws,
            must_guard_objects=must_guard,
            output_words=len(outputs),
            owner_count=len(owners),
            owner_slots=writer.words(owners),
            entry_sites=writer.words(sites),
            handled_errors=handled_errors,
            find_shifts=writer.object(find_shifts),
            moves_lone_array=has_device,
            undone=writer.object(CallUndone),
            on_switch=writer.object(on_switch) if on_switch else 0,
        )
        self._has_declined = ctypes.c_int64.from_address(self.address + OFFSETS["has_declined"])
        self._has_reported = False
        self._was_surprised = ctypes.c_int64.from_address(self.address + OFFSETS["was_surprised"])
        retire = partial(_retire, ctypes.c_int64.from_address(self.address + OFFSETS["is_retired"]))
        self._watchers = [weakref.ref(function, retire) for function in functions.values()]

    @property
    def captures(self) -> tuple[Capture, ...]:
        """The captures, of which a retired entry has none."""
        try:
            return self._captures()
        except ReferenceError:
            return ()

    @property
    def result(self) -> Sig:
        return self._result_sig()

    @property
    def crossing(self) -> Crossing:
        return self._crossing()

    @property
    def shadows_made(self) -> int:
        return ctypes.c_int64.from_address(self.address + OFFSETS["shadows_made"]).value

    def make_resumable(self) -> None:
        """Have each call give a capsule for `resumable_calls.next_item`. It must take an object."""
        fields = fields_of(records.EntryPoint).from_address(self.address)
        fields.entry_object = id(self)
        fields.start_run = self._writer.routine(resumable_calls.start_resumable)

    def reports_decline(self) -> bool:
        """Return whether it has declined a call for its sizes. That is reported only once."""
        is_news = bool(self._has_declined.value) and not self._has_reported
        self._has_reported |= is_news
        return is_news

    def reports_surprise(self) -> bool:
        """Return whether a call's objects have held something unexpected. That is reported once."""
        was_surprised, self._was_surprised.value = self._was_surprised.value, False
        return bool(was_surprised)

    def _result(self, sig: Sig, has_views: bool) -> int:
        writer = self._writer
        converter = sig.converter(writer, 0)
        if not (has_views or any(isinstance(part, ViewSig) for part in all_parts(sig))):
            return converter
        return writer.record(Converter, box=box_bases_first, items=writer.words([converter]))

    def _site(self, site: Site, sites: Sequence[Site]) -> int:
        writer = self._writer
        if isinstance(site, InnerLoop):
            return write_loop_site(writer, site)
        if not isinstance(site, _HANDLED):
            return writer.object(site)
        plain = site.site if isinstance(site, InCallee) else site
        handler: Callable[..., object]
        sigs: tuple[Sig, ...]
        is_surprise = _is_surprise(plain)
        undoes = self.may_repeat if is_surprise else self._undoes_limits and _is_limit(plain)
        if undoes and is_surprise:
            handler, sigs = partial(_note_surprise, self.met_unexpected_item, plain), ()
        elif undoes:  # No Python code runs, as this may be frequent.
            handler, sigs = partial(CallUndone, plain), ()
        else:
            handler, sigs = partial(_handle, site, sites, self._undoes_misses), site.sigs
        values = TupleSig(sigs).converter(writer, 0)
        called = plain.function if isinstance(plain, Callback) else None
        pure = called if isinstance(called, PureCall) else None
        write_shortcut = getattr(called, "write_shortcut", None) if self._has_device else None
        return writer.record(
            records.HostSite,
            shortcut=write_shortcut(writer) if write_shortcut else 0,
            pure_function=writer.object(pure.function) if pure else 0,
            pure_result=pure.result.converter(writer, 0) if pure else 0,
            handler=writer.object(handler),
            values=values,
            undoes_call=undoes,
            only_prints=called is printing.write,
            declines_call=not undoes and (is_surprise or _is_for_sizes(plain)),
            raises=called is callbacks.leave,
            delegate_site=write_delegate_site(writer, called)
            if isinstance(called, Delegate)
            else 0,
        )

    def _path(self, reference: Reference) -> tuple[object, list[tuple[int, object]]]:
        """Return an object, and the look-ups that lead from it to where the attributes begin."""
        get_attribute, get_item = map(python_address, ("PyObject_GetAttr", "PyObject_GetItem"))
        source, name = reference.source, reference.name
        if isinstance(source, Query) and source.function is getattr:
            holder, key = source.arguments
            if _is_module_member(source):
                return vars(holder), [(get_item, key)]
            return holder, [(get_attribute, key)]
        if isinstance(source, Query) and source.function in {*_ABOUT_MEMBERS, *CLASS_QUERIES}:
            look_up = self._writer.routine(class_queries.look_up_answer)
            return source.arguments[0], [(look_up, class_memos.memo(source))]
        if isinstance(source, Query):
            return source.function, [(python_address("PyObject_CallObject"), source.arguments)]
        code = source.__code__
        match reference.kind:
            case Lookup.CODE:
                return source, [(self._writer.routine(captures.look_up_code), None)]
            case Lookup.GLOBAL:
                key = (sys.intern(name), cast(Any, source).__builtins__)
                return source.__globals__, [(self._writer.routine(captures.look_up_global), key)]
            case Lookup.ARGUMENT:
                return None, []
            case Lookup.CELL:
                cell = (source.__closure__ or ())[code.co_freevars.index(name)]
                return cell, [(python_address("PyCell_Get"), None)]
        if (position := code.co_varnames.index(name) - code.co_argcount) < 0:
            return source, [(get_attribute, "__defaults__"), (get_item, position)]
        return source, [(get_attribute, "__kwdefaults__"), (get_item, name)]

    def _capture_path(self, capture: Capture, converter: int) -> int:
        """Write the look-ups that `references.resolve` makes."""
        root, steps = self._path(capture.reference)
        outer, position = _outer_scope(capture.reference, root), position_of(capture.reference)
        constant = 0
        if outer is not None and isinstance(capture.sig, ConstantSig):
            is_kept = id(capture.sig.value) not in self._writer.unowned
            constant = id(capture.sig.value) if is_kept and not capture.reference.attributes else 0
        get_attribute = python_address("PyObject_GetAttr")
        steps += [(get_attribute, attribute) for attribute in capture.reference.attributes]
        step = 0
        for look_up, key in reversed(steps):
            interned = self._writer.object(sys.intern(key) if isinstance(key, str) else key)
            step = self._writer.record(records.Step, look_up=look_up, key=interned, next_step=step)
        return self._writer.record(
            records.CapturePath,
            root=0 if position is not None else self._writer.object(root),
            root_position=position or 0,
            first_step=step,
            expected=converter,
            outer_scope=0 if outer is None else self._writer.object(outer),
            root_version=-1,
            kept_constant=constant,
        )


class Redirect(NamedTuple):
    """A dispatcher's `otherwise` returns this to have a function called with the same arguments.

    It then leaves no frame on the stack, to count toward the recursion limit.
    """

    function: Callable[..., Any]


def dispatcher(
    library: Library,
    entries: Sequence[Entry],
    otherwise: Callable[..., Any],
    binds_like: FunctionType | None = None,
    after_undo: Callable[..., Any] | None = None,
    terms: Terms | None = None,
    surround: Surround | None = None,
) -> Callable[..., Any]:
    """Return a builtin function that runs the first entry that its arguments match.

    It also takes the keywords and defaults of a function whose parameters are all positional.
    A call that is undone goes to `after_undo`, or else raises `CallUndone`.
    Generators are lent on the `terms` while the entries are tried. With a `surround`, they are
    tried only through its gate.
    """
    names: tuple[str | None, ...] = ()
    if binds_like:
        code = binds_like.__code__
        names = (None,) * code.co_posonlyargcount
        names += code.co_varnames[len(names) : code.co_argcount]
    addresses = _addresses(terms, entries, surround.gate if surround else 0)
    table = [addresses, otherwise, binds_like, names, after_undo, Redirect]
    full = RecursionError, "maximum recursion depth exceeded: the thread's stack is full"
    return library.builtin(calls.dispatch, [*table, *full, tuple(entries), terms, surround])


def on_loan(
    library: Library, entries: Sequence[Entry], terms: Terms, run: Callable[..., Any]
) -> Callable[..., Any]:
    """Return `run`, made to borrow the generators that its arguments and the entries lead to."""
    table = [_addresses(terms, entries), run, tuple(entries), terms]
    return library.builtin(calls.call_on_loan, table)


def _addresses(terms: Terms | None, entries: Sequence[Entry], gate: int = 0) -> bytes:
    words = [terms.address if terms else 0, gate, *(entry.address for entry in entries), 0]
    return struct.pack(f"{len(words)}q", *words)


def _device_shifts(writer: RecordWriter) -> Callable[..., object]:
    """Let a device's session move the arrays that the writer's converters match."""
    from tilery.runtime.device import session

    writer.moves_arrays = ctypes.addressof(session.MOVES_ARRAYS)
    return session.shifts_of


def _outer_scope(reference: Reference, root: object) -> object:
    """Return the last dict that the first look-up searches, if versions can tell its result."""
    is_global = reference.kind is Lookup.GLOBAL
    outer = cast(Any, reference.source).__builtins__ if is_global else root
    is_plain = type(root) is dict and type(outer) is dict
    is_member = isinstance(reference.source, Query) and _is_module_member(reference.source)
    return outer if captures.DICTS_HAVE_VERSIONS and is_plain and (is_global or is_member) else None


def _is_module_member(query: Query) -> bool:
    if query.function is not getattr:
        return False
    holder, key = query.arguments
    return type(holder) is ModuleType and key in vars(holder)


def _by_identity(capture: Capture) -> Capture:
    """Return the capture, or for a library's member a quicker one: that it is still this object."""
    source = capture.reference.source
    if not isinstance(source, Query) or source.function is not describe_member:
        return capture
    module, name = source.arguments
    member = Reference(Query(getattr, (sys.modules.get(str(module)), name)), Lookup.QUERY)
    value = peek(member)
    if isinstance(value, Undefined) or ConstantSig(peek(capture.reference)) != capture.sig:
        return capture
    return Capture(member, ConstantSig(value))


def _uses_pool(artifact: Artifact) -> bool:
    is_threaded = symbol(pool.run_parallel.__name__).encode() in artifact.code
    return is_threaded or any(isinstance(site, InnerLoop) for site in artifact.sites)


def _needs_python(artifact: Artifact) -> bool:
    """Return whether a call must begin under the GIL, or may have to be made again."""
    plain = (site.site if isinstance(site, InCallee) else site for site in artifact.sites)
    if any(isinstance(site, InnerLoop) or _is_for_sizes(site) for site in plain):
        return True
    sources = (capture.reference.source for capture in artifact.captures)
    may_draw = any(getattr(source, "__module__", None) == draws.__name__ for source in sources)
    return may_draw or artifact.may_wait or bool(artifact.crossing.nodes)


def _holders(artifact: Artifact) -> list[Reference]:
    """Return the paths of the global instances whose fields are captured."""
    found: dict[Reference, None] = {}
    for path in (x.reference for x in artifact.captures if position_of(x.reference) is None):
        holders = (
            replace(path, attributes=path.attributes[:n]) for n in range(len(path.attributes))
        )
        for holder in holders:
            cls = type(peek(holder))
            if kind_of_class(cls) is Kind.INSTANCE and cls.__dictoffset__:
                found[holder] = None
            if getter_of(cls, path.attributes[len(holder.attributes)]):
                break  # To go on might run the user's code.
    return list(found)


def _is_surprise(site: Site) -> bool:
    return isinstance(site, Failure) and site.exception is UnexpectedItemError


def _note_surprise(event: threading.Event, site: Site, values: tuple[()]) -> CallUndone:
    event.set()
    return CallUndone(site, values)


def _is_limit(site: Site) -> bool:
    return isinstance(site, Failure) and issubclass(site.exception, LimitError)


def _may_miss_handler(site: Site) -> bool:
    if not (isinstance(site, Callback | Failure) and site.loc and site.loc.missed_classes):
        return False
    return isinstance(site, Callback) or (
        site.exception is MemoryError and site.loc.misses(MemoryError)
    )


def _as_limit(error: Exception, loc: Location, undoes: bool) -> Exception:
    """Return what ends a call in place of an exception that a handler should have seen."""
    message = f"compiled code cannot take this {type(error).__name__} to its handler"
    if undoes:
        return CallUndone(Failure(MissedHandlerError, message, (), loc))
    limit = UnsupportedValueError(message)
    limit.__cause__ = error
    return limit


def _is_for_sizes(site: Site) -> bool:
    return isinstance(site, Failure) and site.exception in (CallDeclined, RareOrderError)


def _scopes_of(function: object) -> list[int]:
    """Return the addresses of the globals and the cells that a function keeps alive."""
    if not isinstance(function, FunctionType):
        return []
    return list(map(id, (function.__globals__, *(function.__closure__ or ()))))


def _retire(flag: ctypes.c_int64, freed: object) -> None:
    flag.value = True


def _handle(
    site: Callback | Failure | InCallee,
    sites: Sequence[Site],
    undoes: bool,
    values: tuple[Any, ...],
    *outcome: object,
) -> BaseException | None:
    """Call a site's function, and return any exception, so that this one stays out of its
    traceback. Only a `Delegate` or a `PureCall` is given an outcome.
    """
    record = 0
    if isinstance(site, InCallee):
        site, values, record = site.site, values[:-1], int(values[-1])
    try:
        function: Callable[..., object] = site.function
        function(*outcome, *values)
    except BaseException as error:
        entries = compiled_part(error.__traceback__) or traceback_at(site.loc, None)
        for caller in map(sites.__getitem__, callers(record)):
            entries = traceback_at(caller, entries) if isinstance(caller, Location) else entries
        is_missed = site.loc and _may_miss_handler(site) and site.loc.misses(type(error))
        if site.loc and is_missed and isinstance(error, Exception):
            return _as_limit(error, site.loc, undoes).with_traceback(entries)
        return error.with_traceback(entries)
    return None
