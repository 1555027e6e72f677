"""Finds the blocks that only cycles of references keep alive, by trial deletion.

The references that blocks hold to each other are taken off their counts. A block that still has
one is held from outside, and gives back the counts of all that it reaches. The rest are garbage.
Nothing is allocated: `next_spare` links the blocks under trial, and `start` those still to visit.
"""

from __future__ import annotations

from tilery.abi.native.language import Words
from tilery.abi.native.records import Owner
from tilery.runtime.native.heap import HEADER, Heap, first_block, newest_chunk, next_block

END = 1  # It ends the list of blocks under trial, where 0 would say that a block is not on it.


def find_garbage(heap: Heap) -> Owner:
    """Return a list of the garbage, linked by `next_spare`. No task may be running.

    Each of its blocks has no references, and has dropped those to any block that holds others.
    """
    first = _holders(heap)
    owner = first
    while owner != END:
        for index in range(owner.held_owners):
            held = Owner(Words(owner + HEADER)[index])
            if _is_holder(held):
                held.references -= 1
        owner = owner.next_spare
    _restore_reachable(first)
    garbage = Owner(0)
    while first != END:
        owner = first
        first = owner.next_spare
        owner.start = owner + HEADER
        owner.next_spare = Owner(0)
        if not owner.references:
            owner.next_spare = garbage
            garbage = owner
            for index in range(owner.held_owners):
                if _is_holder(Owner(Words(owner.start)[index])):
                    Words(owner.start)[index] = 0
    return garbage


def _is_holder(owner: Owner) -> int:
    return owner and owner.references >= 0 and owner.held_owners


def _holders(heap: Heap) -> Owner:
    """Return a list of the heap's blocks that hold references, and of those that they reach."""
    first = Owner(END)
    chunk = newest_chunk(heap)
    while chunk:
        owner = first_block(chunk)
        while owner < chunk.chunk_end:
            if owner.references > 0 and owner.held_owners:
                owner.next_spare = first
                first = owner
            owner = next_block(owner)
        chunk = chunk.older_chunk
    owner = first
    while owner != END:
        for index in range(owner.held_owners):
            held = Owner(Words(owner + HEADER)[index])
            if _is_holder(held) and not held.next_spare:
                held.next_spare = owner.next_spare
                owner.next_spare = held
        owner = owner.next_spare
    return first


def _restore_reachable(owner: Owner) -> None:
    pending = Owner(0)
    while owner != END:
        if owner.references:
            owner.start = pending
            pending = owner
        owner = owner.next_spare
    while pending:
        owner = pending
        pending = Owner(owner.start)
        for index in range(owner.held_owners):
            held = Owner(Words(owner + HEADER)[index])
            if _is_holder(held):
                if not held.references:
                    held.start = pending
                    pending = held
                held.references += 1
