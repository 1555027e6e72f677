"""Python's half of one call on a device: its transfers, its waits and its outcome."""

from __future__ import annotations

import ctypes
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from tilery.abi.native.writer import fields_of
from tilery.abi.shared_memory import spans_of
from tilery.errors import CallUndone, LimitError
from tilery.ir.types import to_dtype
from tilery.location import Location
from tilery.runtime.artifact import Failure
from tilery.runtime.device.array import DeviceArray
from tilery.runtime.device.connection import Connection
from tilery.runtime.device.mirrors import ArgumentMirror, Array, BorrowedMirror, Mirror, bytes_at
from tilery.runtime.device.native import sessions, views
from tilery.runtime.device.native.records import Borrowing, DeviceGate, DeviceState, SessionState
from tilery.runtime.device.pool import mirror_fields
from tilery.runtime.device.routines import kept, native, object_at, runtime
from tilery.runtime.tracebacks import traceback_at

# While this is set, native code asks `shifts_of` where each NumPy argument is to be found.
MOVES_ARRAYS = ctypes.c_int64()


class ShaderFailed(Exception):
    """Stops the host's code. `Session.failure` then gives the user's exception."""


class Session:
    def __init__(self, state: Any) -> None:
        """Attach to the `fields_of` a `SessionState`, which then owns this object."""
        self.state, self.address = state, ctypes.addressof(state)
        self.connection: Connection = object_at(
            fields_of(DeviceState).from_address(state.device_state).connection
        )
        self.cpu_parts: dict[Location | None, str] = {}  # Each maps to its reason.
        self._failure: tuple[Failure, list[int]] | None = None
        self._known: dict[int, Mirror] = {}  # These last as long as the session.
        self._arguments: list[ArgumentMirror] = []
        self._borrowed: list[BorrowedMirror] = []
        state.companion = kept(self)

    @property
    def uses_cache(self) -> bool:
        return bool(fields_of(DeviceGate).from_address(self.state.device_gate).uses_cache)

    @staticmethod
    def active() -> Session:
        state = fields_of(SessionState).from_address(runtime().active_session)
        session: Session = object_at(state.companion) if state.companion else Session(state)
        return session

    @staticmethod
    @contextmanager
    def opened(connection: Connection) -> Iterator[Session]:
        """Run a session on a device that is held."""
        outer = Session.active() if runtime().active_session else None
        if outer:  # A signal's handler may call a kernel, which must not get the other's failure.
            outer.wait()
        session = Session(fields_of(SessionState)(device_state=connection.address))
        moved, MOVES_ARRAYS.value = MOVES_ARRAYS.value, False
        try:
            native(sessions.open_session)(session.address)
            with connection.guarded():
                yield session
        finally:
            session.drop_backups()
            native(sessions.close_session)(session.address)
            MOVES_ARRAYS.value = moved
            if outer and not (connection.state.is_ready or connection.is_lost):
                connection.wait()

    def borrow(self, arguments: Sequence[object], arrays: Sequence[DeviceArray]) -> list[Array]:
        """Return a stand-in for each argument that lives on the device, given its view."""
        self._borrowings = records = (fields_of(Borrowing) * len(arrays))()
        for record, argument, array in zip(records, arguments, arrays, strict=True):
            record.view = ctypes.cast(ctypes.c_char_p(array._view), ctypes.c_void_p).value
            record.argument, record.memory_keeper = id(argument), id(array._keeper)
        self.state.borrowings, self.state.borrowing_count = ctypes.addressof(records), len(arrays)
        native(views.borrow_all)(self.address)
        return [object_at(record.stand_in) for record in records]

    def add_numpy(self, arrays: Iterable[Array]) -> None:
        for span in spans_of(arrays):
            mirror = ArgumentMirror(self.connection, span)
            if not native(sessions.add_mirror)(self.address, mirror.address):
                raise MemoryError
            self._known[mirror.address] = mirror
            self._arguments.append(mirror)
            MOVES_ARRAYS.value |= mirror.is_moved

    def shift_of(self, array: Array) -> int:
        """Return how far from a NumPy argument its mirror's host copy lies."""
        address = array.ctypes.data
        found = (x for x in self._arguments if x.span.low <= address < x.span.high)
        return next((x.fields.start - x.span.low for x in found), 0) if array.size else 0

    def originals(self) -> dict[int, object]:
        """Return the caller's object for the `id` of each stand-in."""
        count = self.state.borrowing_count
        records = (
            (fields_of(Borrowing) * count).from_address(self.state.borrowings) if count else ()
        )
        return {record.stand_in: object_at(record.argument) for record in records}

    def mirror_at(self, address: int) -> Mirror | None:
        """Return the mirror that holds a host address. Only an empty array has none."""
        found = native(sessions.mirror_at)(self.address, address)
        return self._mirror(found) if found else None

    def mirrors(self) -> list[Mirror]:
        count = self.state.mirror_count
        table = (ctypes.c_int64 * count).from_address(self.state.mirror_table) if count else ()
        return [self._mirror(address) for address in table]

    def _mirror(self, address: int) -> Mirror:
        if known := self._known.get(address):
            return known
        fields = mirror_fields(address)
        if not fields.is_borrowed:
            return Mirror(self.connection, fields)
        self._known[address] = mirror = BorrowedMirror(self.connection, fields)
        self._borrowed.append(mirror)
        return mirror

    def wait(self) -> None:
        """Wait for the device, and note any failure."""
        found = self.connection.wait()
        self._failure = self._failure or found
        self.state.has_failed = bool(self._failure)

    def synchronise(self) -> None:
        """Wait for the checks of the queued shaders. Raises ShaderFailed if one has failed."""
        if self.connection.state.must_wait:
            self.wait()
        if self._failure:
            raise ShaderFailed

    def all_to_host(self, *, write: bool) -> None:
        for mirror in self.mirrors():
            mirror.for_host(write=write)
        for moved in self._arguments:  # Python may be about to look at the arguments themselves.
            if (image := moved.changes()) is not None:
                moved.store(image)

    def drop_backups(self) -> None:
        for mirror in self._borrowed:
            mirror.drop_backup()

    def undo_at_limit(self, on_host: Failure | None) -> None:
        """Raise CallUndone, if the first failure is a limit and the call can be undone."""
        first = self._failure[0] if self._failure else on_host
        if not (first and issubclass(first.exception, LimitError)):
            return
        borrowed = [x for x in self.mirrors() if isinstance(x, BorrowedMirror)]
        if all(mirror.can_be_restored for mirror in borrowed):
            self.undo()
            for mirror in borrowed:
                mirror.restore(map(object_at, self.originals()))
            self.connection.flush()
            raise CallUndone(first)

    def undo(self) -> None:
        for mirror in self._arguments:
            mirror.undo()

    def failure(self) -> BaseException | None:
        """Return the exception for a check that failed in a shader."""
        if not self._failure:
            return None
        check, words = self._failure
        values = (
            np.array([word], np.uint64).view(to_dtype(type_))[0]
            for type_, word in zip(check.types, words, strict=False)
        )
        return check.error(*values).with_traceback(traceback_at(check.loc, None))

    def send_back(self) -> None:
        """Upload what the host has written to the arguments that live on the device."""
        for mirror in self._borrowed:
            if not mirror.fields.is_on_device:
                mirror.for_device()

    def fetch_results(self) -> None:
        """Fill the NumPy arrays that have been made for the kernel's own."""
        for mirror in self.mirrors():
            if address := mirror.fields.result_array:
                target = bytes_at(object_at(address).ctypes.data, mirror.fields.size)
                mirror.read(mirror.fields.start, target)

    def store_arguments(self) -> None:
        """Bring the NumPy arguments up to date. None is written until all have been fetched."""
        for mirror, image in [(mirror, mirror.changes()) for mirror in self._arguments]:
            if image is not None:
                mirror.store(image)


def shifts_of(arrays: list[Array]) -> list[int] | None:
    """Do as `file_maps.shifts_of`, for the arguments of the active session."""
    return list(map(Session.active().shift_of, arrays)) if MOVES_ARRAYS.value else None
