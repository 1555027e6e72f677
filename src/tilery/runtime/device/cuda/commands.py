"""The native half of a CUDA queue, in the language of `abi.native.language`."""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Words, machine
from tilery.runtime.device.cuda.layout import HEADER
from tilery.runtime.device.native.records import AXES, OWN_STREAM, LaunchSite, Mirror, NativeQueue

SHADER_BITS = 24  # The low bits of a serial number tell the shader.
LEGACY_STREAM = OWN_STREAM  # DLPack's numbers for streams are the driver's handles.
DEVICE_ORDINAL = 9  # This is CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL.
NOT_READY = 600  # This is CUDA_ERROR_NOT_READY.
BRIEF_QUERIES = 2000  # They take about a millisecond.
HEADER_WORDS = len(HEADER)
FIRST_GROUP = HEADER.index("first_x")


class CudaQueue(NativeQueue):
    cuLaunchKernel: Any
    cuMemsetD8Async: Any
    cuMemcpyDtoHAsync: Any
    cuStreamQuery: Any
    cuStreamWaitEvent: Any
    cuEventRecord: Any
    cuCtxGetCurrent: Any
    cuCtxPushCurrent: Any
    cuCtxPopCurrent: Any
    cuPointerGetAttribute: Any
    primary_context: int
    device_ordinal: int
    is_only_device: int
    status_address: int
    report_address: int
    element_place: int  # This is pinned memory of the host.
    ordering_event: int  # One will do, since a wait is not affected by a later record.
    launch_serial: int
    launch_words: Words


def begin_cuda_launch(queue: CudaQueue, site: LaunchSite, words: Words) -> int:
    queue.launch_serial += 1
    queue.launch_words = words
    return 0


def launch_cuda_part(queue: CudaQueue, site: LaunchSite, first: Words, counts: Words) -> int:
    serial = machine.stack(1)
    serial[0] = queue.launch_serial << SHADER_BITS | site.shader_number
    pointers = machine.stack(HEADER_WORDS + site.parameter_count)
    pointers[0] = machine.address(queue.status_address)
    pointers[1] = machine.address(queue.report_address)
    pointers[2] = serial
    for axis in range(AXES):
        pointers[FIRST_GROUP + axis] = first + axis * WORD
    for index in range(site.parameter_count):
        pointers[HEADER_WORDS + index] = queue.launch_words + index * WORD
    code = site.loaded_code
    size = site.workgroup_size
    return machine.int32(
        queue.cuLaunchKernel(
            code, counts[0], counts[1], counts[2], size, 1, 1, 0, LEGACY_STREAM, pointers, 0
        )
    )


def clear_cuda_block(queue: CudaQueue, mirror: Mirror) -> int:
    return machine.int32(queue.cuMemsetD8Async(mirror.device_start, 0, mirror.size, LEGACY_STREAM))


def flush_cuda_queue(queue: CudaQueue) -> int:
    """The driver starts each command by itself."""
    return 0


def wait_briefly_for_cuda(queue: CudaQueue) -> int:
    for _ in range(BRIEF_QUERIES):
        code = machine.int32(queue.cuStreamQuery(LEGACY_STREAM))
        if code != NOT_READY:
            return not code
    return False


def fetch_cuda_element(queue: CudaQueue, address: int, size: int) -> int:
    code = machine.int32(queue.cuMemcpyDtoHAsync(queue.element_place, address, size, LEGACY_STREAM))
    return 0 if code else queue.element_place


def order_cuda_streams(queue: CudaQueue, earlier: int, later: int) -> int:
    code = machine.int32(queue.cuEventRecord(queue.ordering_event, earlier))
    return code or machine.int32(queue.cuStreamWaitEvent(later, queue.ordering_event, 0))


def enter_cuda_queue(queue: CudaQueue) -> int:
    current = machine.stack(1)
    if machine.int32(queue.cuCtxGetCurrent(current)):
        return -1
    if current[0] == queue.primary_context:
        return False
    return -1 if machine.int32(queue.cuCtxPushCurrent(queue.primary_context)) else True


def leave_cuda_queue(queue: CudaQueue, has_pushed: int) -> None:
    if has_pushed:
        queue.cuCtxPopCurrent(machine.stack(1))


def holds_cuda_address(queue: CudaQueue, address: int) -> int:
    if queue.is_only_device:
        return True
    ordinal = machine.stack(1)
    has_failed = machine.int32(queue.cuPointerGetAttribute(ordinal, DEVICE_ORDINAL, address))
    return not has_failed and machine.int32(ordinal[0]) == queue.device_ordinal
