"""Orders the queue with other libraries' streams. Each function gives 0, or the driver's code.

The caller holds the device's lock.
"""

from __future__ import annotations

from tilery.abi.native.language import c, machine
from tilery.abi.native.records import Object
from tilery.runtime.device.native.records import ANY_STREAM, OWN_STREAM, DeviceState, Mirror
from tilery.runtime.device.native.spares import collect_returned, is_lease, keep_spare, lease_name

INVALID_CONTEXT = 201  # This is CUDA's code, and only CUDA has streams.


def follow_stream(state: DeviceState, stream: int) -> int:
    """Make the queue wait for a stream. It may then reuse what only that stream has been given."""
    collect_returned(state)
    code = _order(state, stream, OWN_STREAM)
    following = Mirror(0 if code else machine.swap(state.exposed_mirrors, 0))
    while following:
        mirror = following
        following = mirror.next_mirror
        if mirror.exposed_to == stream:
            keep_spare(state, mirror)
        else:
            mirror.next_mirror = state.exposed_mirrors
            state.exposed_mirrors = mirror
    return code


def precede_stream(state: DeviceState, stream: int) -> int:
    """Make a stream wait for the queue."""
    return _order(state, OWN_STREAM, stream)


def lend_to_stream(state: DeviceState, stream: int, keeper: Object) -> int:
    """Let a stream use the memory that an object keeps, after the queued work."""
    expose(keeper, stream)
    return 0 if stream == ANY_STREAM else precede_stream(state, stream)


def expose(keeper: Object, stream: int) -> None:
    """Note that another stream may use the memory that an object keeps, if that is a mirror's."""
    if is_lease(keeper):
        mirror = Mirror(c.PyCapsule_GetPointer(keeper, lease_name()))
        is_shared = mirror.exposed_to and mirror.exposed_to != stream
        mirror.exposed_to = ANY_STREAM if is_shared else stream


def _order(state: DeviceState, earlier: int, later: int) -> int:
    queue = state.native_queue
    entered = queue.enter_queue(queue)
    if entered < 0:
        return INVALID_CONTEXT
    code = queue.order_streams(queue, earlier, later)
    queue.leave_queue(queue, entered)
    return code
