"""What the host's compiled code calls, to start shaders and to keep both copies of memory right."""

from __future__ import annotations

from contextvars import ContextVar

from tilery.location import Location
from tilery.runtime.device.regions import Array, Contents, bytes_at
from tilery.runtime.device.shader import Shader
from tilery.runtime.device.visit import Visit

VISIT: ContextVar[Visit] = ContextVar("visit")


def launch(shader: Shader, x: int, y: int, z: int, *words: int) -> None:
    if x and y and z:
        VISIT.get().launch(shader, (x, y, z), list(words))


def adopt(view: Array, contents: int) -> None:
    if view.base is not None:  # or it has no elements
        VISIT.get().adopt(view.base, Contents(contents))


def settle() -> None:
    VISIT.get().settle()


def to_host(address: int, write: int) -> None:
    visit = VISIT.get()
    visit.settle()
    if region := visit.region_at(address):
        region.for_host(bool(write))


def all_to_host(write: int) -> None:
    visit = VISIT.get()
    visit.settle()
    visit.all_to_host(bool(write))


def peek(address: int, size: int, target: int) -> None:
    """Reads one element, and leaves its array where it is."""
    visit = VISIT.get()
    visit.settle()
    region = visit.region_at(address)
    assert region
    region.read(address, bytes_at(target, size))


def ran_on_cpu(loc: Location | None, reason: str) -> None:
    VISIT.get().cpu_parts.setdefault(loc, reason)
