"""The work on strings that is too long or too rare to stand in a kernel.

A string is an address, a length and a shift. `frontend/core/texts.py` describes its memory.
"""

from __future__ import annotations

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Owner
from tilery.runtime.native.memory import allocate, retain
from tilery.runtime.native.records import Thread

HASH_FACTOR = 0x2545F4914F6CDD1D


def _character(address: int, shift: int, index: int) -> int:
    bits = 8 << shift
    word: int = Words(address + (index + 1 << shift) - WORD)[0]
    return word >> 64 - bits & (1 << bits) - 1


def copy_text(target: int, target_shift: int, address: int, length: int, shift: int) -> None:
    """Copy characters to places that are at least as wide."""
    if shift == target_shift:
        c.memcpy(target, address, length << shift)
        return
    c.memset(target, 0, length << target_shift)
    for index in range(length):
        c.memcpy(target + (index << target_shift), address + (index << shift), 1 << shift)


def append_text(
    thread: Thread,
    owner: Owner,
    address: int,
    length: int,
    shift: int,
    more: int,
    more_length: int,
    more_shift: int,
    joined: Words,
) -> Owner:
    """Return a new reference to a block that holds both strings, or 0.

    If nothing has been put behind the first string, and there is room, the block is its own.
    `joined` gets the result's address.
    """
    wider = shift if shift > more_shift else more_shift
    end = address + (length << shift)
    added = more_length << wider
    has_room = owner and wider == shift and end + added <= owner.start + owner.size
    if has_room and Words(owner.start)[0] == end and _claim(thread, owner.start, end, added):
        retain(thread, owner)
    else:
        size = (length << wider) + added
        owner = allocate(thread, 2 * WORD + size + (size >> 1), False)
        if not owner:
            return owner
        copy_text(owner.start + WORD, wider, address, length, shift)
        end = owner.start + WORD + (length << wider)
        Words(owner.start)[0] = end + added
    copy_text(end, wider, more, more_length, more_shift)
    joined[0] = end - (length << wider)
    return owner


def _claim(thread: Thread, place: int, end: int, added: int) -> int:
    """Move the end of a block's characters. Return whether no other task has done so first."""
    if thread.in_task:
        return machine.replace(Words(place)[0], end, end + added)
    Words(place)[0] = end + added
    return True


def compare_texts(first: int, shift: int, second: int, second_shift: int, length: int) -> int:
    """Compare so many characters of each. The result's sign is that of the first difference."""
    if not shift | second_shift:
        return machine.int32(c.memcmp(first, second, length))
    for index in range(length):
        difference = _character(first, shift, index) - _character(second, second_shift, index)
        if difference:
            return difference
    return 0


def find_text(
    address: int, length: int, shift: int, part: int, part_length: int, part_shift: int, step: int
) -> int:
    """Return where a part first occurs, or last if the step is -1. Return -1 if it does not."""
    last = length - part_length
    if last < 0:
        return -1
    index = 0 if step > 0 else last
    if not part_length:
        return index
    first = _character(part, part_shift, 0)
    if step > 0 and not shift | part_shift:
        is_single = part_length == 1
        at = c.memchr(address, first, length) if is_single else 0
        found: int = at if is_single else c.memmem(address, length, part, part_length)
        return found - address if found else -1
    while index >= 0 and index <= last:
        if _character(address, shift, index) == first and not compare_texts(
            address + (index << shift), shift, part, part_shift, part_length
        ):
            return index
        index += step
    return -1


def hash_text(address: int, length: int, shift: int) -> int:
    """Return a hash that does not depend on the shift. `objects/text_comparison.py` has a twin."""
    stop = length if length < WORD else WORD
    state = _mixed(length + _packed(address, shift, stop))
    while stop + WORD < length:
        stop += WORD
        state = _mixed(state + _packed(address, shift, stop))
    return _mixed(state + _packed(address, shift, length))


def _mixed(state: int) -> int:
    product = state * HASH_FACTOR
    return product + (product >> 32)


def _packed(address: int, shift: int, stop: int) -> int:
    """Return the sum of the last eight characters before `stop`, each shifted by a byte more."""
    if not shift and stop >= WORD:
        word: int = Words(address + stop - WORD)[0]
        return word
    total = 0
    for back in range(stop if stop < WORD else WORD):
        total = (total << 8) + _character(address, shift, stop - 1 - back)
    return total
