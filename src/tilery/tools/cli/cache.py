"""Inspect or empty the disk cache of compiled kernels."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from tilery.runtime.cache import store


def configure(parser: ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    actions.add_parser("info", help="show where it is and what it holds").set_defaults(run=_info)
    actions.add_parser("clear", help="remove every entry").set_defaults(run=_clear)


def _info(_: Namespace) -> None:
    files = store.files()
    size = sum(status.st_size for _, status in files)
    print(f"folder:  {store.folder()}")
    print(f"kernels: {sum(path.suffix == '.kernel' for path, _ in files)}")
    print(f"size:    {size / 2**20:.2f} MiB of at most {store.MAX_BYTES >> 20} MiB")


def _clear(_: Namespace) -> None:
    files = store.files()
    for path, _status in files:
        path.unlink(missing_ok=True)
    print(f"Removed {len(files)} file{'s' * (len(files) != 1)} from {store.folder()}")
