"""A bounded folder of checksummed files, shared by processes. Trouble with it costs only time."""

from __future__ import annotations

import os
import re
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path

MAX_BYTES = 256 << 20
MAX_FILES = 4096

_DIGEST_BYTES = 16
# Nothing else is ever deleted, since the user may have named a folder that holds other files.
_OURS = re.compile(r"[0-9a-f]{32}-[0-9a-f]{32}\.(kernel|library|pipeline)(\.[0-9a-f]+\.tmp)?")
# Each returns a folder that the user has chosen, or nothing. The first choice counts.
FOLDER_SETTINGS: list[Callable[[], str | None]] = [lambda: os.environ.get("TILERY_CACHE_DIR")]


def folder() -> Path:
    if chosen := next(filter(None, (setting() for setting in FOLDER_SETTINGS)), None):
        return Path(os.path.expanduser(chosen))
    base = os.environ.get("XDG_CACHE_HOME", "")
    if not os.path.isabs(base):
        base = os.path.expanduser("~/Library/Caches" if sys.platform == "darwin" else "~/.cache")
    has_home = os.path.isabs(base)
    return Path(base, "tilery") if has_home else Path(f"/tmp/tilery-{os.geteuid()}")


def digest(description: object) -> str:
    return blake2b(ascii(description).encode(), digest_size=_DIGEST_BYTES).hexdigest()


def files(prefix: str = "") -> list[tuple[Path, os.stat_result]]:
    """Return the cache's own files, the most recently used first."""
    found = []
    with suppress(OSError), os.scandir(folder()) as entries:
        for entry in entries:
            if entry.name.startswith(prefix) and _OURS.fullmatch(entry.name):
                with suppress(OSError):  # Another process has removed it.
                    found.append((Path(entry), entry.stat()))
    return sorted(found, key=lambda file: -file[1].st_mtime_ns)


def read(key: str) -> Iterator[tuple[Path, bytes]]:
    """Yield every intact variant that is stored under a key."""
    for path, status in files(key):
        if path.suffix != ".tmp" and _is_private(status):
            try:
                with path.open("rb") as file:
                    data = file.read() if _is_private(os.fstat(file.fileno())) else b""
            except OSError:
                continue
            checksum, payload = data[:_DIGEST_BYTES], data[_DIGEST_BYTES:]
            if checksum == _checksum(path.name, payload):
                yield path, payload


def mark_used(path: Path) -> None:
    with suppress(OSError):
        os.utime(path)


def write(key: str, variant: str, kind: str, payload: bytes) -> None:
    path = folder() / f"{key}-{variant}.{kind}"
    temporary = path.with_name(f"{path.name}.{os.urandom(8).hex()}.tmp")
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            with open(
                os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb"
            ) as file:
                file.write(_checksum(path.name, payload) + payload)
            temporary.replace(path)
        finally:
            temporary.unlink(missing_ok=True)
        _evict()


def _evict() -> None:
    total = 0
    for count, (path, status) in enumerate(files(), 1):
        total += status.st_size
        if total > MAX_BYTES or count > MAX_FILES:
            path.unlink(missing_ok=True)


def _is_private(status: os.stat_result) -> bool:
    """Return whether only this user can have written a file. An entry is code that will run."""
    is_ours = status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)
    return is_ours and stat.S_ISREG(status.st_mode) and status.st_size <= MAX_BYTES


def _checksum(name: str, payload: bytes) -> bytes:
    return blake2b(name.encode() + payload, digest_size=_DIGEST_BYTES).digest()
