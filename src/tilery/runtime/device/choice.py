"""Reads TILERY_DEVICE, which narrows each target's choice of a device."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import Protocol, TypeVar

from tilery.errors import DeviceError


class _Listed(Protocol):
    @property
    def number(self) -> int: ...

    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_Listed)


def allowed(found: Sequence[T]) -> list[T]:
    """Return the devices with that number, or that part of a name. Raises DeviceError if none."""
    wanted = os.environ.get("TILERY_DEVICE", "").strip()
    if wanted.isdecimal():
        matching = [device for device in found if wanted == str(device.number)]
    else:
        matching = [device for device in found if wanted.casefold() in device.name.casefold()]
    if not matching:
        listed = ", ".join(f"{device.number} ({device.name})" for device in found)
        raise DeviceError(f"TILERY_DEVICE={wanted!r} matches none of the devices: {listed}")
    return matching
