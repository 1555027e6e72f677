"""The thread pool.

It runs one loop at a time; a caller that finds it busy runs its loop alone. The caller always
works too, and waits only for workers that have joined in. So a worker that is asleep, or that the
system does not schedule, delays nobody.
"""

from __future__ import annotations

from collections.abc import Callable

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.runtime.native.calls import start_thread
from tilery.runtime.native.handover import keeps_gil, nanoseconds, release_gil, stop
from tilery.runtime.native.heap import adopt_chunks, leave_heap
from tilery.runtime.native.memory import free_spares
from tilery.runtime.native.polls import poll
from tilery.runtime.native.records import INTERRUPTED, Invocation, Thread
from tilery.runtime.native.state import settings, thread_limit

MAX_THREADS = 1024
# So many words keep two values out of one cache line, and of the pair that is prefetched.
LINE = 16

# The gate is one word: the loop's number, the workers invited (0 when closed), those at work.
INVITED, NUMBER, COUNT_MASK = 16, 32, 0xFFFF

SPINS_PER_YIELD, SPINS_PER_CLOCK = 256, 128
SPINS_BEFORE_SLEEP = 16 * SPINS_PER_YIELD  # This takes a tenth of a millisecond or so.
NAP_MICROSECONDS = 50
NAPS_WITH_GIL = 1_000_000 // NAP_MICROSECONDS
# OpenBLAS's threads spin for 2**28 cycles after their work, and never yield. A worker that shares a
# core with one may be held up for milliseconds, so it joins only a loop that has proved to be long.
CROWDED_NANOSECONDS, LONG_LOOP_MICROSECONDS = 100_000_000, 1000

Task = Callable[[Thread, int, int], int]


class Pool(Record):
    gate: int
    task: Task
    closure: int
    pool_call: Invocation
    busy: int
    workers: int
    crowded_until: int


class Worker(Record):
    asleep: int
    lock: int


def _pool() -> Pool:
    return Pool(machine.static(LINE))


def _counter() -> Words:
    return machine.static(LINE)


def _worker(index: int) -> Worker:
    return Worker(machine.static(MAX_THREADS * LINE) + index * LINE * WORD)


def run_parallel(thread: Thread, task: Task, closure: int, iterations: int, worth_it: int) -> int:
    """Run a task on every thread, and return whether the kernel may go on.

    A task takes iterations from the counter that it is given, or all of them if that is 0.
    """
    call = thread.call
    pool = _pool()
    invited = (iterations if iterations < call.threads else call.threads) - 1
    if worth_it and invited > 0 and invited >= thread_limit():  # The call has lowered it.
        invited = thread_limit() - 1
    if not worth_it or invited < 1 or thread.in_task or not machine.replace(pool.busy, 0, 1):
        return task(thread, closure, 0)
    if not keeps_gil(thread):
        release_gil(thread)
    if pool.workers < invited:
        _grow(call, invited)
    pool.task = task
    pool.closure = closure
    pool.pool_call = call
    _counter()[0] = 0
    machine.store(pool.gate, (((pool.gate >> NUMBER) + 1) << NUMBER) | (invited << INVITED))
    _wake_two(0, invited)
    thread.in_task = 1
    task(thread, closure, _counter())
    thread.in_task = 0
    machine.add(pool.gate, -(invited << INVITED))
    spins = 0
    while machine.load(pool.gate) & COUNT_MASK:
        spins += 1
        if spins > SPINS_BEFORE_SLEEP:
            c.usleep(NAP_MICROSECONDS)
            if spins > SPINS_BEFORE_SLEEP + NAPS_WITH_GIL:  # A library's loop may need it.
                release_gil(thread)
            poll(thread)
        else:
            _relax(spins)
    machine.store(pool.busy, 0)
    adopt_chunks(thread)
    return not machine.load(call.stopped)


def note_workers(count: int) -> None:
    """Record that so many workers have been started."""
    if count > _pool().workers:
        _pool().workers = count


def _grow(call: Invocation, workers: int) -> None:
    gil = c.PyGILState_Ensure()
    wanted = c.PyLong_FromLongLong(workers)
    result = wanted and c.PyObject_CallOneArg(settings().grow_pool, wanted)
    if result:
        _pool().workers = workers
    else:
        stop(call, INTERRUPTED)
    c.Py_DecRef(result)
    c.Py_DecRef(wanted)
    c.PyGILState_Release(gil)


def work(index: int) -> None:
    """Run a worker, for as long as the process lives."""
    pool = _pool()
    worker = _worker(index)
    worker.lock = c.PyThread_allocate_lock()
    if not worker.lock:
        return
    c.PyThread_acquire_lock(worker.lock, 1)
    thread = Thread(machine.stack(Thread.WORDS))
    start_thread(thread)
    thread.in_task = 1
    thread.thread_number = index + 1
    done = -1
    awaited = -1
    spins = 0
    while True:
        gate = machine.load(pool.gate)
        if not _invites(gate, index, done):
            spins += 1
            _relax(spins)
            if spins == SPINS_BEFORE_SLEEP or (spins % SPINS_PER_CLOCK == 1 and _is_crowded()):
                free_spares(thread)
                _sleep(index, done)
                spins = 0
        elif index < 2 and gate >> NUMBER != awaited and _is_crowded():  # These wake the others.
            awaited = gate >> NUMBER
            c.usleep(LONG_LOOP_MICROSECONDS)
        elif machine.replace(pool.gate, gate, gate + 1):
            _wake_two(2 * index + 2, (gate >> INVITED) & COUNT_MASK)
            thread.call = pool.pool_call
            pool.task(thread, pool.closure, _counter())
            leave_heap(thread)
            machine.add(pool.gate, -1)
            done = gate >> NUMBER
            spins = 0


def note_crowding() -> None:
    """Record that another library's threads have just worked, and so are spinning."""
    machine.store(_pool().crowded_until, nanoseconds() + CROWDED_NANOSECONDS)


def _is_crowded() -> int:
    until = machine.load(_pool().crowded_until)
    return until and nanoseconds() < until


def _invites(gate: int, index: int, done: int) -> int:
    return gate >> NUMBER != done and index < (gate >> INVITED) & COUNT_MASK


def _relax(spins: int) -> None:
    machine.pause()
    if spins & (SPINS_PER_YIELD - 1) == 0:
        c.sched_yield()


def _sleep(index: int, done: int) -> None:
    """Sleep until there is work.

    Whoever else clears `asleep` releases the lock, so take it again.
    """
    worker = _worker(index)
    machine.store(worker.asleep, 1)
    if not _invites(machine.load(_pool().gate), index, done) or not machine.swap(worker.asleep, 0):
        c.PyThread_acquire_lock(worker.lock, 1)


def _wake_two(first: int, invited: int) -> None:
    """Wake two workers. They form a binary tree, so that no thread makes many system calls."""
    for index in range(first, first + 2):
        worker = _worker(index)
        if index < invited and machine.load(worker.asleep) and machine.swap(worker.asleep, 0):
            c.PyThread_release_lock(worker.lock)


def forget_workers() -> None:
    """Forget the workers in the child of a fork, where they do not exist."""
    c.memset(_worker(0), 0, _pool().workers * LINE * WORD)
    c.memset(_pool(), 0, LINE * WORD)
