"""What the host's compiled code calls, to start shaders and to keep both copies of memory right.

Native code tries each one's shortcut first, so Python sees only transfers, waits and first uses.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

from tilery.abi.native.writer import RecordWriter, RuntimeFunction, fields_of
from tilery.location import Location
from tilery.runtime.device.interface import Shader
from tilery.runtime.device.mirrors import bytes_at
from tilery.runtime.device.native import launches, sessions
from tilery.runtime.device.native.records import AXES, LaunchSite
from tilery.runtime.device.routines import blocking, native
from tilery.runtime.device.session import Session
from tilery.runtime.native.records import Shortcut

F = TypeVar("F", bound=Callable[..., None])


def _with_shortcut(routine: RuntimeFunction) -> Callable[[F], F]:
    def mark(hook: F) -> F:
        vars(hook)["write_shortcut"] = lambda writer: writer.record(Shortcut, take_shortcut=routine)
        return hook

    return mark


class Launch:
    """Queues a shader. It takes three counts of workgroups, and then the shader's parameters.

    The first of those are host addresses, which are translated.
    """

    __name__ = "launch"

    def __init__(self, shader: Shader, word_count: int, may_not_end: bool) -> None:
        self._shader, self._word_count, self._may_not_end = shader, word_count, may_not_end
        self._writes = (ctypes.c_int64 * len(shader.writes))(*shader.writes)
        self._site = fields_of(LaunchSite)(
            shader_arrays=len(shader.writes),
            written_arrays=ctypes.addressof(self._writes),
            parameter_count=word_count,
            workgroup_size=shader.size,
            is_awaited=bool(shader.failures or may_not_end),
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Launch, (self._shader, self._word_count, self._may_not_end)

    def write_shortcut(self, writer: RecordWriter) -> int:
        self._site.take_shortcut = writer.routine(launches.launch_shortcut)
        return ctypes.addressof(self._site)

    def __call__(self, *values: int) -> None:
        session, site, shader = Session.active(), self._site, self._shader
        connection, slots = session.connection, (ctypes.c_int64 * len(values))(*values)
        places = session.address, ctypes.addressof(site), ctypes.addressof(slots)
        while True:
            connection.check_driver()
            if blocking(launches.has_failed)(session.address):
                session.wait()
                session.synchronise()
            if site.loaded_on != connection.address:
                site.loaded_code = connection.device.load(shader, cache=session.uses_cache)
                site.loaded_on, site.shader_number = (
                    connection.address,
                    connection.number_of(shader),
                )
            for address, write in zip(values[AXES:], shader.writes, strict=False):
                if mirror := session.mirror_at(address):
                    mirror.for_device(write=write)
            if blocking(launches.queue_launch)(*places):
                return


@_with_shortcut(sessions.adopt_shortcut)
def adopt(address: int) -> None:
    """Hand a new array to code that runs on the host, and that calls no other hook."""
    if mirror := Session.active().mirror_at(address):
        mirror.for_host(write=True)


@_with_shortcut(launches.backups_shortcut)
def keep_backups() -> None:
    """Have each array that lives on the device copied there, before it is first written."""
    native(launches.backups_shortcut)(0, 0, 0)


@_with_shortcut(launches.synchronise_shortcut)
def synchronise() -> None:
    Session.active().synchronise()


@_with_shortcut(launches.to_host_shortcut)
def to_host(address: int, write: int) -> None:
    session = Session.active()
    session.synchronise()
    if mirror := session.mirror_at(address):
        mirror.for_host(write=bool(write))


def all_to_host(write: int) -> None:
    session = Session.active()
    session.synchronise()
    session.all_to_host(write=bool(write))


@_with_shortcut(launches.peek_shortcut)
def peek(address: int, size: int, target: int) -> None:
    """Copy one element to the host address `target`, and leave its array where it is."""
    session = Session.active()
    session.synchronise()
    mirror = session.mirror_at(address)
    assert mirror
    mirror.read(address, bytes_at(target, size))


def ran_on_cpu(loc: Location | None, reason: str) -> None:
    Session.active().cpu_parts.setdefault(loc, reason)
