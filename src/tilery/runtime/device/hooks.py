"""What the host's compiled code calls, to start shaders and to keep both copies of memory right."""

from __future__ import annotations

from contextvars import ContextVar

from tilery.location import Location
from tilery.runtime.device.interface import Shader
from tilery.runtime.device.mirrors import Array, Contents, bytes_at
from tilery.runtime.device.session import Session

SESSION: ContextVar[Session] = ContextVar("session")


def launch(shader: Shader, x: int, y: int, z: int, *words: int) -> None:
    if x and y and z:
        SESSION.get().launch(shader, (x, y, z), list(words))


def adopt(view: Array, contents: int) -> None:
    if view.base is not None:  # An empty array has no memory.
        SESSION.get().adopt(view.base, Contents(contents))


def keep_backups() -> None:
    SESSION.get().keep_backups()


def synchronise() -> None:
    SESSION.get().synchronise()


def to_host(address: int, write: int) -> None:
    session = SESSION.get()
    session.synchronise()
    if mirror := session.mirror_at(address):
        mirror.for_host(bool(write))


def all_to_host(write: int) -> None:
    session = SESSION.get()
    session.synchronise()
    session.all_to_host(bool(write))


def peek(address: int, size: int, target: int) -> None:
    """Copy one element to the host address `target`, and leave its array where it is."""
    session = SESSION.get()
    session.synchronise()
    mirror = session.mirror_at(address)
    assert mirror
    mirror.read(address, bytes_at(target, size))


def ran_on_cpu(loc: Location | None, reason: str) -> None:
    SESSION.get().cpu_parts.setdefault(loc, reason)
