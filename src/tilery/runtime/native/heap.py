"""Small blocks, and the blocks of structs. They are cut from chunks that last until the call ends.

Every cycle of references passes through such a block, so `cycles` finds them all in the chunks.
"""

from __future__ import annotations

import sys

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Owner
from tilery.runtime.native.records import Thread

LINUX = sys.platform == "linux"
PAGE = 4096
MADV_HUGEPAGE = 14
HUGE = 4 << 20  # NumPy asks for huge pages from the same size on.
SMALL = 256  # Up to this size, each multiple of `GRAIN` is a class of its own.
GRAIN = 16
CLASSES = SMALL // GRAIN + 32  # Beyond it, each power of two is.
HEADER = Owner.WORDS * WORD
# A block's elements are aligned to the grain, so some bytes may go unused ahead of its header.
LEAD = -HEADER % GRAIN
FIRST_CHUNK, LARGEST_CHUNK = 512, 16 << 20  # The first is within the reach of `malloc`'s cache.
FIRST_ALLOWANCE = 8 << 20


class Chunk(Record):
    older_chunk: Chunk
    chunk_end: int  # Its blocks reach this far, once it is no longer the one in use.


class Heap(Record):
    """A thread's chunks."""

    cursor: int
    cursor_limit: int
    chunk: Chunk  # The cursor is in this one.
    chunk_bytes: int  # This is the size of all of them.
    allowance: int  # So many more fresh bytes may be taken before cycles are looked for.
    free_lists: Words  # There is one for each class.


CHUNK_HEADER = Chunk.WORDS * WORD


def take_free(heap: Heap, size: int) -> Owner:
    """Return a small block that has been freed, or 0."""
    place = Words(heap.free_lists + ((size + GRAIN - 1) >> 4) * WORD)
    owner = Owner(place[0])
    if owner:
        place[0] = owner.next_spare
    return owner


def cut_block(thread: Thread, size: int) -> Owner:
    """Return a block of any size from the chunks, or 0."""
    heap = Heap(thread.heap or _open_heap(thread))
    if not heap:
        return Owner(0)
    capacity = (size + GRAIN - 1) & -GRAIN
    if size > SMALL:
        capacity = 2 * SMALL
        while capacity < size:
            capacity *= 2
    place = _free_list(heap, capacity)
    owner = Owner(place[0])
    if owner:
        place[0] = owner.next_spare
        return owner
    stride = LEAD + HEADER + capacity
    if heap.cursor + stride > heap.cursor_limit and not _add_chunk(heap, stride):
        return Owner(0)
    owner = Owner(heap.cursor + LEAD)
    heap.cursor += stride
    owner.allocation = 0
    owner.capacity = capacity
    return owner


def give_back(thread: Thread, owner: Owner) -> None:
    """Keep a block of the chunks for reuse. It may be from another thread's."""
    owner.references = 0
    if thread.heap:
        place = _free_list(Heap(thread.heap), owner.capacity)
        owner.next_spare = place[0]
        place[0] = owner


def _free_list(heap: Heap, capacity: int) -> Words:
    index = capacity >> 4
    if capacity > SMALL:
        index = SMALL // GRAIN
        while capacity > SMALL:
            capacity >>= 1
            index += 1
    return Words(heap.free_lists + index * WORD)


def _open_heap(thread: Thread) -> int:
    size = (Heap.WORDS + CLASSES) * WORD
    heap = Heap(c.malloc(size))
    if heap:
        c.memset(heap, 0, size)
        heap.free_lists = Words(heap + Heap.WORDS * WORD)
        heap.allowance = FIRST_ALLOWANCE
        thread.heap = heap
    return heap


def _add_chunk(heap: Heap, stride: int) -> int:
    size = heap.chunk_bytes if heap.chunk_bytes < LARGEST_CHUNK else LARGEST_CHUNK
    size += FIRST_CHUNK + stride
    chunk = Chunk(c.malloc(size))
    ask_for_huge_pages(chunk, size)
    if chunk:
        if heap.chunk:
            heap.chunk.chunk_end = heap.cursor
        chunk.older_chunk = heap.chunk
        heap.chunk = chunk
        heap.cursor = chunk + CHUNK_HEADER
        heap.cursor_limit = chunk + size
        heap.chunk_bytes += size
        heap.allowance -= size
    return chunk


def ask_for_huge_pages(allocation: int, size: int) -> None:
    if LINUX and allocation and size >= HUGE:
        c.madvise((allocation + PAGE - 1) & -PAGE, size - PAGE, MADV_HUGEPAGE)


def first_block(chunk: Chunk) -> Owner:
    return Owner(chunk + CHUNK_HEADER + LEAD)


def next_block(owner: Owner) -> Owner:
    return Owner(owner + HEADER + owner.capacity + LEAD)


def newest_chunk(heap: Heap) -> Chunk:
    """Return the first chunk of the list, with its end brought up to date."""
    if heap.chunk:
        heap.chunk.chunk_end = heap.cursor
    return heap.chunk


def leave_heap(thread: Thread) -> None:
    """End a worker's heap with its task. The call takes over the chunks that are still in use."""
    heap = Heap(thread.heap)
    if not heap:
        return
    chunk = newest_chunk(heap)
    while chunk:
        older = chunk.older_chunk
        if _live_blocks(chunk):
            chunk.older_chunk = Chunk(machine.swap(thread.call.left_chunks, chunk))
        else:
            c.free(chunk)
        chunk = older
    c.free(heap)
    thread.heap = 0


def adopt_chunks(thread: Thread) -> None:
    """Take over what the workers have left. None may be running."""
    call = thread.call
    heap = Heap(call.left_chunks and (thread.heap or _open_heap(thread)))
    if not heap or not (heap.chunk or _add_chunk(heap, 0)):
        return
    while call.left_chunks:
        chunk = Chunk(call.left_chunks)
        call.left_chunks = chunk.older_chunk
        chunk.older_chunk = heap.chunk.older_chunk
        heap.chunk.older_chunk = chunk
        heap.chunk_bytes += chunk.chunk_end - chunk
        heap.allowance -= chunk.chunk_end - chunk


def has_live_blocks(heap: Heap) -> int:
    chunk = newest_chunk(heap)
    while chunk and not _live_blocks(chunk):
        chunk = chunk.older_chunk
    return chunk


def free_heap(thread: Thread) -> None:
    """Free the chunks at the end of a call, when no block should be in use."""
    free_chunks(Heap(thread.heap))
    thread.heap = 0


def free_chunks(heap: Heap) -> None:
    while heap.chunk:
        chunk = heap.chunk
        heap.chunk = chunk.older_chunk
        c.free(chunk)
    c.free(heap)


def count_leaks(heap: Heap) -> None:
    chunk = newest_chunk(heap)
    while chunk:
        machine.add(Words(leak_counter())[0], _live_blocks(chunk))
        chunk = chunk.older_chunk


def leak_counter() -> int:
    """Return where the blocks are counted that were in use after their calls. Tests read it."""
    return machine.static(1)


def _live_blocks(chunk: Chunk) -> int:
    count = 0
    owner = first_block(chunk)
    while owner < chunk.chunk_end:
        count += owner.references > 0
        owner = next_block(owner)
    return count
