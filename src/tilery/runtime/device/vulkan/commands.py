"""The native half of a Vulkan queue, in the language of `abi.native.language`.

Commands are recorded into a ring of batches, so that some run while the next is gathered. Each
routine returns 0 or a `VkResult`; after `TIMEOUT` or `SERIALS_SPENT` it has recorded nothing.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.runtime.device.native.records import AXES, LaunchSite, Mirror, NativeQueue
from tilery.runtime.device.vulkan.layout import PUSHED, STATUS_WORDS

BATCHES, MAX_BATCH = 4, 256  # A batch has at most this many commands.
RECENT = 2 * BATCHES * MAX_BATCH  # A failure is seen before so many more launches are recorded.
PARAMETER_BYTES = 256 << 10  # One batch has this much room for them.
STATUS_BYTES = STATUS_WORDS * WORD
# The device's control block has the status, and then the running batch's parameters. The host's has
# a copy of the status, the cancel flag, and each batch's parameters.
CANCEL_OFFSET, PARAMETERS_OFFSET = STATUS_BYTES, STATUS_BYTES + WORD
PUSHED_WORDS, FIRST_GROUP = len(PUSHED), PUSHED.index("first_x")
LAST_SERIAL = 1 << 31
WAIT_NANOSECONDS = 50_000_000  # A wait looks for Ctrl-C this often.
TIMEOUT, SERIALS_SPENT = 2, 1 << 32  # The first is VK_TIMEOUT.

BIND_POINT_COMPUTE, SHADER_STAGE_COMPUTE = 1, 0x20
WORKING_STAGES = 0x800 | 0x1000  # These are the stages of compute shaders and of transfers.
SEEING_STAGES = WORKING_STAGES | 0x4000  # The host's is added.


class Batch(Record):
    # The head copies the parameters, and so is recorded last. Both are command buffers.
    head_commands: int
    body_commands: int
    batch_fence: int
    submit_info: int
    parameters_offset: int
    is_submitted: int


class VulkanQueue(NativeQueue):
    vkBeginCommandBuffer: Any
    vkEndCommandBuffer: Any
    vkQueueSubmit: Any
    vkWaitForFences: Any
    vkResetFences: Any
    vkCmdBindPipeline: Any
    vkCmdPushConstants: Any
    vkCmdDispatch: Any
    vkCmdPipelineBarrier: Any
    vkCmdCopyBuffer: Any
    vkCmdFillBuffer: Any
    device_handle: int
    queue_handle: int
    layout_handle: int
    begin_info: int
    memory_barrier: int
    control_buffer: int
    control_address: int
    host_buffer: int
    host_address: int  # This is on the device, and the next is the same memory on the host.
    host_memory: int
    batch_ring: Words
    open_batch: Batch  # It is 0 if no command is waiting.
    command_count: int
    parameter_bytes: int
    parameters_address: int  # The latest launch has its parameters here.
    dispatch_serial: int
    recent_shaders: Words  # This has the `shader_number` for a serial number, modulo `RECENT`.


def wait_for_batch(queue: VulkanQueue, batch: Batch) -> int:
    fence = machine.address(batch.batch_fence)
    code = batch.is_submitted and machine.int32(
        queue.vkWaitForFences(queue.device_handle, 1, fence, True, WAIT_NANOSECONDS)
    )
    batch.is_submitted = code != 0
    return code


def wait_briefly_for_vulkan(queue: VulkanQueue) -> int:
    code = 0
    for index in range(BATCHES):
        code = code or wait_for_batch(queue, queue.batch_ring[index])
    return not code


def _make_room(queue: VulkanQueue, parameter_bytes: int) -> int:
    """See that the open batch can take one more command, and count that."""
    is_full = queue.command_count == MAX_BATCH
    is_full = is_full or queue.parameter_bytes + parameter_bytes > PARAMETER_BYTES
    code = is_full and flush_vulkan_queue(queue)
    if not (code or queue.open_batch):
        batch = Batch(queue.batch_ring[queue.batch_count % BATCHES])
        code = wait_for_batch(queue, batch)
        code = code or machine.int32(
            queue.vkBeginCommandBuffer(batch.body_commands, queue.begin_info)
        )
        queue.open_batch = Batch(0) if code else batch
        queue.command_count = 0
        queue.parameter_bytes = 0
    queue.command_count += not code
    return code


def flush_vulkan_queue(queue: VulkanQueue) -> int:
    batch = queue.open_batch
    if not batch:
        return 0
    queue.open_batch = Batch(0)
    head = batch.head_commands
    body = batch.body_commands
    _copy(queue, body, queue.control_buffer, 0, queue.host_buffer, 0, STATUS_BYTES)
    code = machine.int32(queue.vkEndCommandBuffer(body))
    code = code or machine.int32(queue.vkBeginCommandBuffer(head, queue.begin_info))
    size = queue.parameter_bytes
    if size and not code:
        start = batch.parameters_offset
        _copy(queue, head, queue.host_buffer, start, queue.control_buffer, STATUS_BYTES, size)
    code = code or machine.int32(queue.vkEndCommandBuffer(head))
    fence = batch.batch_fence
    fences = machine.address(batch.batch_fence)
    code = code or machine.int32(queue.vkResetFences(queue.device_handle, 1, fences))
    code = code or machine.int32(
        queue.vkQueueSubmit(queue.queue_handle, 1, batch.submit_info, fence)
    )
    batch.is_submitted = not code
    queue.batch_count += 1
    return code


def _copy(
    queue: VulkanQueue, commands: int, source: int, start: int, target: int, to: int, size: int
) -> None:
    region = machine.stack(3)
    region[0] = start
    region[1] = to
    region[2] = size
    queue.vkCmdCopyBuffer(commands, source, target, 1, region)
    _barrier(queue, commands)


def _barrier(queue: VulkanQueue, commands: int) -> None:
    barrier = queue.memory_barrier
    queue.vkCmdPipelineBarrier(commands, WORKING_STAGES, SEEING_STAGES, 0, 1, barrier, 0, 0, 0, 0)


def copy_vulkan_block(
    queue: VulkanQueue, source: int, start: int, target: int, to: int, size: int
) -> int:
    code = _make_room(queue, 0)
    if not code:
        _copy(queue, queue.open_batch.body_commands, source, start, target, to, size)
    return code


def clear_vulkan_buffer(queue: VulkanQueue, buffer: int, size: int) -> int:
    code = _make_room(queue, 0)
    if not code:
        queue.vkCmdFillBuffer(queue.open_batch.body_commands, buffer, 0, (size + 3) & -4, 0)
        _barrier(queue, queue.open_batch.body_commands)
    return code


def clear_vulkan_block(queue: VulkanQueue, mirror: Mirror) -> int:
    return clear_vulkan_buffer(queue, mirror.block_handle, mirror.size)


def begin_vulkan_launch(queue: VulkanQueue, site: LaunchSite, words: Words) -> int:
    size = site.parameter_count * WORD
    code = SERIALS_SPENT if queue.dispatch_serial == LAST_SERIAL else _make_room(queue, size)
    if code:
        return code
    batch = queue.open_batch
    c.memcpy(queue.host_memory + batch.parameters_offset + queue.parameter_bytes, words, size)
    queue.parameters_address = queue.control_address + STATUS_BYTES + queue.parameter_bytes
    queue.parameter_bytes += size
    queue.dispatch_serial += 1
    queue.recent_shaders[queue.dispatch_serial % RECENT] = site.shader_number
    queue.vkCmdBindPipeline(batch.body_commands, BIND_POINT_COMPUTE, site.loaded_code)
    return 0


def launch_vulkan_part(queue: VulkanQueue, site: LaunchSite, first: Words, counts: Words) -> int:
    commands = queue.open_batch.body_commands
    pushed = machine.stack(PUSHED_WORDS)
    pushed[0] = queue.parameters_address
    pushed[1] = queue.control_address
    pushed[2] = queue.host_address + CANCEL_OFFSET
    pushed[3] = queue.dispatch_serial
    for axis in range(AXES):
        pushed[FIRST_GROUP + axis] = first[axis]
    size = PUSHED_WORDS * WORD
    queue.vkCmdPushConstants(commands, queue.layout_handle, SHADER_STAGE_COMPUTE, 0, size, pushed)
    queue.vkCmdDispatch(commands, counts[0], counts[1], counts[2])
    _barrier(queue, commands)
    return 0


def do_nothing(queue: VulkanQueue) -> int:
    """Vulkan has no current device to enter or leave, and holds no other library's address."""
    return 0
