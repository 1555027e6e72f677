"""The functions for threads, under the path at which Numba defines them."""

from tilery.numba.threads import *  # noqa: F403


def _launch_threads() -> None:
    """Do nothing: the pool starts with the first loop that needs it."""
