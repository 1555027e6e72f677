"""Describes a specialisation to the run-time library, in the records of `native.records`."""

from __future__ import annotations

import ctypes
import threading
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from types import FunctionType

from tilery.abi.crossing import Crossing
from tilery.abi.delegation import Delegate
from tilery.abi.inner_loops import InnerLoop
from tilery.abi.models.arrays import ViewSig, box_bases_first
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.texts import PureCall
from tilery.abi.models.tuples import TupleSig
from tilery.abi.native.language import OFFSETS, symbol
from tilery.abi.native.records import Converter
from tilery.abi.native.writer import RecordWriter, fields_of
from tilery.abi.references import Capture
from tilery.abi.signature import Sig, all_parts, converters, slots_of
from tilery.abi.weak_values import functions_in, weakly
from tilery.errors import (
    CallUndone,
    FloatLimitError,
)
from tilery.ir.types import OWNER
from tilery.runtime import callbacks, draws, printing
from tilery.runtime.artifact import (
    CROSSING_SYMBOL,
    ENTRY_SYMBOL,
    Artifact,
    Callback,
    Failure,
    InCallee,
    Site,
)
from tilery.runtime.capture_paths import by_identity, holders_of, write_capture_path
from tilery.runtime.crossings import CrossingWriter
from tilery.runtime.delegates import write_delegate_site
from tilery.runtime.file_maps import shifts_of
from tilery.runtime.inner_loops import write_loop_site
from tilery.runtime.library import Library
from tilery.runtime.native import pool, records, resumable_calls
from tilery.runtime.site_handlers import (
    handle,
    is_for_sizes,
    is_for_surprise,
    is_limit,
    may_miss_handler,
    note_surprise,
)
from tilery.runtime.switching import switch_handler

_HANDLED = (Callback, Failure, InCallee)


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
        self._undoes_limits = undo and any(is_limit(x) or may_miss_handler(x) for x in plain)
        self._undoes_misses, self._has_device = saves, has_device
        # An unexpected item cannot simply decline a call that prints or draws.
        self.may_repeat = artifact.crossing.has_effects and any(map(is_for_surprise, plain))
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
        tested = list(map(by_identity, artifact.captures))
        sigs = (*artifact.arguments, *(capture.sig for capture in tested))
        writer.row_words = len(slots_of(sigs))
        inputs, count = converters(writer, sigs, 0), len(artifact.arguments)
        input_words, outputs = writer.row_words, artifact.result.slots
        owners = [position for position, type_ in enumerate(outputs) if type_ == OWNER]
        sites = [self._site(site, artifact.sites) for site in artifact.sites]
        lent = [Capture(x, ConstantSig(None)) for x in draws.bit_generators_of(artifact.captures)]
        writes = any(node.is_written for node in artifact.crossing.nodes)
        holders = [Capture(x, ConstantSig(None)) for x in holders_of(artifact) if writes]
        path = partial(write_capture_path, writer)
        self.address = writer.record(
            records.EntryPoint,
            run=self._image.address(ENTRY_SYMBOL),
            argument_count=count,
            arguments=writer.words(inputs[:count]),
            capture_count=len(artifact.captures),
            captures=writer.words(map(path, tested, inputs[count:])),
            generator_count=len(lent),
            generator_paths=writer.words(path(x, 0) for x in lent),
            holder_count=len(holders),
            holder_paths=writer.words(path(x, 0) for x in holders),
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
        is_surprise = is_for_surprise(plain)
        undoes = self.may_repeat if is_surprise else self._undoes_limits and is_limit(plain)
        if undoes and is_surprise:
            handler, sigs = partial(note_surprise, self.met_unexpected_item, plain), ()
        elif undoes:  # No Python code runs, as this may be frequent.
            handler, sigs = partial(CallUndone, plain), ()
        else:
            handler, sigs = partial(handle, site, sites, self._undoes_misses), site.sigs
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
            declines_call=not undoes and (is_surprise or is_for_sizes(plain)),
            raises=called is callbacks.leave,
            delegate_site=write_delegate_site(writer, called)
            if isinstance(called, Delegate)
            else 0,
        )


def _device_shifts(writer: RecordWriter) -> Callable[..., object]:
    """Let a device's session move the arrays that the writer's converters match."""
    from tilery.runtime.device import session

    writer.moves_arrays = ctypes.addressof(session.MOVES_ARRAYS)
    return session.shifts_of


def _uses_pool(artifact: Artifact) -> bool:
    is_threaded = symbol(pool.run_parallel.__name__).encode() in artifact.code
    return is_threaded or any(isinstance(site, InnerLoop) for site in artifact.sites)


def _needs_python(artifact: Artifact) -> bool:
    """Return whether a call must begin under the GIL, or may have to be made again."""
    plain = (site.site if isinstance(site, InCallee) else site for site in artifact.sites)
    if any(isinstance(site, InnerLoop) or is_for_sizes(site) for site in plain):
        return True
    sources = (capture.reference.source for capture in artifact.captures)
    may_draw = any(getattr(source, "__module__", None) == draws.__name__ for source in sources)
    return may_draw or artifact.may_wait or bool(artifact.crossing.nodes)


def _scopes_of(function: object) -> list[int]:
    """Return the addresses of the globals and the cells that a function keeps alive."""
    if not isinstance(function, FunctionType):
        return []
    return list(map(id, (function.__globals__, *(function.__closure__ or ()))))


def _retire(flag: ctypes.c_int64, freed: object) -> None:
    flag.value = True
