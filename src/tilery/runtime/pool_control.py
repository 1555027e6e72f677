"""Lets threadpoolctl, where it is installed, see and limit the pool."""

from __future__ import annotations

from tilery.runtime.threads import limits


def register_with_threadpoolctl() -> None:
    try:
        from threadpoolctl import LibController, register
    except ImportError:  # Versions before 3.2 lack this too.
        return

    class Controller(LibController):  # type: ignore[misc]
        user_api = internal_api = "tilery"
        # It finds pools by their shared libraries, and this is the one that Tilery always loads.
        filename_prefixes = ("libllvmlite",)

        def get_num_threads(self) -> int:
            return limits().process

        def set_num_threads(self, num_threads: int) -> None:
            limits().process = min(num_threads, limits().most)

        def get_version(self) -> None:
            return None

    register(Controller)
