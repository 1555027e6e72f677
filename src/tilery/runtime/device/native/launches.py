"""The shortcuts of `hooks`. Each returns 0 to leave its work to Python."""

from __future__ import annotations

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.runtime.device.native.records import (
    AXES,
    BEFORE_DEVICE,
    BEFORE_HOST,
    DeviceState,
    LaunchSite,
    Mirror,
    NativeQueue,
    SessionState,
    device_runtime,
)
from tilery.runtime.device.native.sessions import mirror_at, use_on_host
from tilery.runtime.native.handover import offer_gil
from tilery.runtime.native.polls import poll
from tilery.runtime.native.records import Thread

LAUNCHES_PER_POLL = 16


def launch_shortcut(thread: Thread, site: LaunchSite, slots: Words) -> int:
    session = device_runtime().active_session
    session.launch_count += 1
    if session.launch_count % LAUNCHES_PER_POLL == 0 and not poll(thread):
        return True
    offer_gil(thread)  # The driver blocks once its queue is full.
    return queue_launch(session, site, slots)


def queue_launch(session: SessionState, site: LaunchSite, slots: Words) -> int:
    """Queue a shader whose arrays are ready on the device, and return whether that was done."""
    if not (slots[0] and slots[1] and slots[2]):
        return True
    state = session.device_state
    queue = state.native_queue
    if site.loaded_on != state or has_failed(session):
        return False
    words = machine.stack(site.parameter_count)
    c.memcpy(words, slots + AXES * WORD, site.parameter_count * WORD)
    mirrors = machine.stack(site.shader_arrays)
    for index in range(site.shader_arrays):
        mirror = mirror_at(session, words[index])
        if mirror and not make_ready(mirror, site.written_arrays[index]):
            return False
        mirrors[index] = mirror
        words[index] = mirror and mirror.device_start + words[index] - mirror.start
    if not _succeeds(state, queue.begin_launch(queue, site, words)):
        return False
    state.must_wait |= site.is_awaited
    for index in range(site.shader_arrays):
        mirror = Mirror(mirrors[index])
        if mirror and site.written_arrays[index]:
            mirror.is_on_host = False
            mirror.is_zeros = False
            mirror.was_written = True
    return _succeeds(state, _launch_parts(queue, site, slots, machine.stack(2 * AXES), 0))


def _launch_parts(
    queue: NativeQueue, site: LaunchSite, groups: Words, box: Words, axis: int
) -> int:
    """Launch a grid in as many parts as the device's limits demand. Return the driver's code."""
    if axis == AXES:
        queue.dispatch_count += 1
        return queue.launch_part(queue, site, box, Words(box + AXES * WORD))
    code = 0
    box[axis] = 0
    while box[axis] < groups[axis] and not code:
        left = groups[axis] - box[axis]
        box[AXES + axis] = left if left < queue.max_groups[axis] else queue.max_groups[axis]
        code = _launch_parts(queue, site, groups, box, axis + 1)
        box[axis] += queue.max_groups[axis]
    return code


def make_ready(mirror: Mirror, write: int) -> int:
    """Return whether the device's copy is current, once any zeros have been queued."""
    if not mirror.device_start or (write and mirror.needs_backup & BEFORE_DEVICE):
        return False
    if mirror.is_zeros and not mirror.is_on_device:
        queue = mirror.home_device.native_queue
        mirror.is_on_device = _succeeds(mirror.home_device, queue.clear_block(queue, mirror))
    return mirror.is_on_device


def flush_commands(state: DeviceState) -> int:
    """Start whatever is queued, and return whether the driver has accepted it."""
    return _succeeds(state, state.native_queue.flush_queue(state.native_queue))


def _succeeds(state: DeviceState, code: int) -> int:
    state.driver_code = state.driver_code or code
    return not code


def has_failed(session: SessionState) -> int:
    return session.has_failed or machine.load(session.device_state.native_queue.failure_flag[0])


def backups_shortcut(thread: Thread, site: int, slots: Words) -> int:
    session = device_runtime().active_session
    for index in range(session.mirror_count):
        mirror = Mirror(session.mirror_table[index])
        if mirror.is_borrowed:
            mirror.needs_backup = BEFORE_HOST | BEFORE_DEVICE
    return True


def catch_up(state: DeviceState) -> int:
    """Return whether all commands have soon ended, with no failure. This needs no GIL."""
    queue = state.native_queue
    is_over = flush_commands(state) and queue.wait_briefly(queue)
    is_clear = is_over and not machine.load(queue.failure_flag[0])
    state.must_wait = state.must_wait and not is_clear
    return is_clear


def synchronise_shortcut(thread: Thread, site: int, slots: Words) -> int:
    session = device_runtime().active_session
    if session.device_state.must_wait and not thread.in_task:
        offer_gil(thread)
        catch_up(session.device_state)
    return not (session.device_state.must_wait or has_failed(session))


def peek_shortcut(thread: Thread, site: int, slots: Words) -> int:
    session = device_runtime().active_session
    queue = session.device_state.native_queue
    mirror = mirror_at(session, slots[0])
    source = slots[0]
    if thread.in_task or not mirror:
        return False
    if mirror.is_on_host:
        is_there = synchronise_shortcut(thread, site, slots)
    elif mirror.is_on_device and queue.fetch_element and not session.has_failed:
        offer_gil(thread)
        source = queue.fetch_element(queue, mirror.device_start + source - mirror.start, slots[1])
        is_there = source and catch_up(session.device_state)
    else:
        is_there = False
    if is_there:
        c.memcpy(slots[2], source, slots[1])
    return is_there


def to_host_shortcut(thread: Thread, site: int, slots: Words) -> int:
    if thread.in_task or not synchronise_shortcut(thread, site, slots):
        return False
    mirror = mirror_at(device_runtime().active_session, slots[0])
    return not mirror or use_on_host(mirror, slots[1])
