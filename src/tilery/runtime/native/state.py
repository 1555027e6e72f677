"""What the process has just one of."""

from __future__ import annotations

from tilery.runtime.native.language import Record, c, machine


class Settings(Record):
    thread_limit: int
    grow_pool: int  # a Python callable that takes the number of workers wanted
    stack_key: int


def settings() -> Settings:
    return Settings(machine.static(Settings.WORDS))


def initialise(grow_pool: int) -> None:
    settings().grow_pool = grow_pool
    c.pthread_key_create(machine.address(settings().stack_key), 0)


def set_thread_limit(limit: int) -> None:
    settings().thread_limit = limit
