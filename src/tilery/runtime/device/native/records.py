"""The structures that the native and the Python halves of the GPU run time share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tilery.abi.native.language import Record, Words, machine
from tilery.abi.native.records import ExternalOwner
from tilery.runtime.dlpack import ExchangeApi
from tilery.runtime.native.records import Gate, Shortcut

ALIGNMENT = 16  # A device's address has the same remainder by this as the host's.
AXES = 3  # A grid has so many.
BEFORE_HOST, BEFORE_DEVICE = 1, 2
OWN_STREAM = (
    1  # A queue that shares its memory runs in the stream to which DLPack gives this number.
)
ANY_STREAM = -1  # A consumer passes this for its stream if it sees to the order itself.


class LaunchSite(Shortcut):
    """A place where compiled code starts a shader. Its slots are those of a `Dispatch`."""

    shader_arrays: int
    written_arrays: Words
    parameter_count: int
    workgroup_size: int
    is_awaited: int  # The call must see it end: it can fail, or Ctrl-C could cut it short.
    loaded_on: DeviceState
    loaded_code: int  # This is the driver's handle on that device.
    shader_number: int  # The device's `Connection` knows it by this.


class NativeQueue(Record):
    """Each driver extends this. The first four functions give 0, or a code for `Queue.check`."""

    # It takes the parameters. If it fails, nothing has been queued.
    begin_launch: Callable[[NativeQueue, LaunchSite, Words], int]
    # It takes the first workgroup of a part of the grid, and the part's counts.
    launch_part: Callable[[NativeQueue, LaunchSite, Words, Words], int]
    clear_block: Callable[[NativeQueue, Mirror], int]
    flush_queue: Callable[[NativeQueue], int]  # It starts whatever is queued, and does not wait.
    # It returns whether the started commands have ended. It waits too briefly to delay Ctrl-C.
    wait_briefly: Callable[[NativeQueue], int]
    # If it is not 0, it queues a copy of one element, given its address and size. It returns where
    # on the host that will arrive, or 0.
    fetch_element: Any
    # If the device has `sharing`, this makes what a later stream is given from now on wait for what
    # an earlier one has been given. It gives 0 or a code too.
    order_streams: Callable[[NativeQueue, int, int], int]
    # These do as `Device.context`. The first gives what the second takes, or -1 if it has failed.
    enter_queue: Callable[[NativeQueue], int]
    leave_queue: Callable[[NativeQueue, int], int]
    holds_address: Callable[[NativeQueue, int], int]
    max_groups: Words
    failure_flag: Words  # The device sets this word some time after a check has failed.
    dispatch_count: int
    batch_count: int


class DeviceState(Record):
    """An open device. The record is never freed, so its address names the device for good."""

    native_queue: NativeQueue
    connection: int  # This is Python's `Connection`.
    target_name: int  # This is an interned string.
    dlpack_device: int  # This is the `dl_device` of its arrays.
    is_ready: int  # It is neither lost, nor a parent's, nor recovering from a cancelled call.
    must_wait: int  # A launch that `is_awaited` has not been seen to end.
    driver_code: int  # The driver has refused something with this, which Python has yet to check.
    spare_lists: Words  # Each class of sizes has two: of mirrors without a block, and with one.
    returned_mirrors: Mirror  # Any thread may add to this list.
    exposed_mirrors: Mirror  # Other streams may still be using these. See `pool.Pool`.
    spare_mirrors: int  # This and the next count what `spare_lists` hold.
    spare_bytes: int
    max_spare_bytes: int


class Mirror(ExternalOwner):
    """The host's `size` bytes from `start`, their copy on the device, and which of them is current.

    Compiled code knows every array by its address on the host. An array that lives on the device
    has such an address too, in memory that is seldom touched and so costs nothing.
    """

    device_start: int  # It is 0 until the device's copy has a place.
    is_on_host: int
    is_on_device: int
    is_zeros: int  # A copy that is not current need only be cleared.
    was_written: int
    needs_backup: int  # Python must see the next write: `BEFORE_HOST`, `BEFORE_DEVICE` or both.
    is_borrowed: int  # The device's copy is an argument's memory.
    result_array: int  # This NumPy array is to get the contents when the call ends.
    leases: int  # The session has one, and so has each capsule.
    exposed_to: int  # It has been exported to this other stream, or to `ANY_STREAM`.
    # The rest outlasts each use.
    home_device: DeviceState
    size_class: int
    reservation: int  # This is its own memory on the host, of `capacity` bytes.
    is_touched: int
    own_block: int  # This is its own memory on the device, or 0.
    block_size: int
    block_handle: int
    next_mirror: Mirror


class View(Record):
    """An array on a device. Its extents and then its strides follow the record."""

    view_home: DeviceState
    is_movable: int  # No kernel has used it, and it was not made for any one target.
    view_data: int
    view_dtype: int
    is_writeable: int
    view_rank: int


class Borrowing(Record):
    """An argument that lives on the device."""

    view: View
    argument: int  # This is the caller's object.
    memory_keeper: int  # This object keeps the memory alive.
    lowest_byte: int
    end_byte: int
    stand_in: int  # Compiled code gets this NumPy array.


class Kind(Record):
    """How native code reads the instances of a class, and makes more of them."""

    protocol: int  # This is one of the codes of `arguments`.
    objections: int  # This is a tuple of functions, each of which must give False for an instance.
    exchange_api: ExchangeApi
    make_result: int  # If it is not 0, this function takes a `DeviceArray`, and gives an instance.


class SessionState(Record):
    """One call on a device."""

    device_state: DeviceState
    outer_session: SessionState
    device_gate: DeviceGate
    companion: int  # This is Python's `Session`, if the call has needed one.
    mirror_table: Words  # It is sorted by address.
    mirror_count: int
    mirror_room: int
    table_lock: int  # Only tasks take it.
    borrowings: int  # These lie one after another.
    borrowing_count: int
    result_kind: Kind  # If it is 0, a result is a `DeviceArray`.
    caller_stream: int  # If it is not 0, the arguments' producer works in this other stream.
    has_failed: int
    launch_count: int


class DeviceGate(Gate):
    device_call: int  # This is Python's `DeviceCall`.
    gate_target: int  # This is the name of its target.
    uses_cache: int


class DeviceRuntime(Record):
    """What the whole process shares. All but the first two fields are Python's objects."""

    active_session: SessionState
    latest_sharing: DeviceState  # Another library's array has last been on this device.
    acquire_lock: int
    release_lock: int
    known_classes: int  # This dict gives the address of a `Kind` for a class.
    known_dtypes: int  # This dict gives the dtype for a type string, and for a `dlpack.type_word`.
    type_words: int  # This dict gives the `dlpack.type_word` for a dtype.
    array_class: int
    view_name: int
    keeper_name: int
    conclude_name: int
    interface_name: int
    data_key: int
    mask_key: int
    shape_key: int
    stream_key: int
    strides_key: int
    typestr_key: int


def device_runtime() -> DeviceRuntime:
    return DeviceRuntime(machine.static(DeviceRuntime.WORDS))
