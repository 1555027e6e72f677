"""The settings that the whole process shares."""

from __future__ import annotations

from tilery.abi.native.language import Record, Words, c, machine


class RuntimeSettings(Record):
    process_limit: Words  # This limits the number of threads.
    # This is a key of CPython's thread-specific storage, where 0 is no limit.
    thread_limit_key: int
    grow_pool: int  # This is a Python callable that takes the number of workers wanted.
    main_thread: int
    started_workers: int
    stack_key: int
    errstate_variable: int
    default_errstate: int  # This is the variable's default, under which NumPy only warns.


def settings() -> RuntimeSettings:
    return RuntimeSettings(machine.static(RuntimeSettings.WORDS))


def initialise(process_limit: Words, thread_limit_key: int, grow_pool: int) -> None:
    settings().process_limit = process_limit
    settings().thread_limit_key = thread_limit_key
    settings().grow_pool = grow_pool
    c.pthread_key_create(machine.address(settings().stack_key), 0)


def watch_errstate(variable: int) -> None:
    settings().errstate_variable = variable
    empty = c.PyContext_New()
    c.PyContext_Enter(empty)
    c.PyContextVar_Get(variable, 0, machine.address(settings().default_errstate))
    c.PyContext_Exit(empty)
    c.Py_DecRef(empty)


def handled_errors() -> int:
    """Return what `runtime.errstate.handled_errors` returns."""
    capsule = machine.stack(1)
    c.PyContextVar_Get(settings().errstate_variable, 0, capsule)
    modes = 0
    if capsule[0] != settings().default_errstate:
        # NumPy's structure starts with three bits for each error: 0 ignores it, and 1 warns.
        modes = Words(c.PyCapsule_GetPointer(capsule[0], c.PyCapsule_GetName(capsule[0])))[0]
    c.Py_DecRef(capsule[0])
    return (modes >> 1 | modes >> 2) & 0o1111


def set_main_thread(ident: int) -> None:
    settings().main_thread = ident


def set_started_workers(count: int) -> None:
    settings().started_workers = count


def thread_limit() -> int:
    """Return what `runtime.threads.get_num_threads` returns."""
    own: int = c.PyThread_tss_get(settings().thread_limit_key)
    shared: int = settings().process_limit[0]
    return own if own and own < shared else shared
