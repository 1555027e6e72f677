"""Reads TILERY_SAVE_SHADERS, the folder that gets a copy of each shader."""

from __future__ import annotations

import os
from hashlib import blake2b
from pathlib import Path


def save_if_asked(code: bytes, suffix: str) -> None:
    """Save a shader before the driver sees it, so that after a crash the newest is to blame."""
    if folder := os.environ.get("TILERY_SAVE_SHADERS"):
        path = Path(folder).expanduser() / f"{blake2b(code).hexdigest()[:16]}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(code)
