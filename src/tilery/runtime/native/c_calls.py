"""Calls from C into a kernel, on any thread, with or without the GIL.

The kernel takes one int for the bits of each argument, and returns those of its result.
"""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Record, Words, c, machine
from tilery.abi.native.records import Converter, Holdings, keep
from tilery.runtime.native.calls import start_call
from tilery.runtime.native.captures import read_capture
from tilery.runtime.native.handover import ACCOMPANIED
from tilery.runtime.native.memory import end_memory
from tilery.runtime.native.records import NEVER_HELD, CapturePath, EntryPoint, Invocation, Thread


class CallbackSite(Record):
    word_count: int
    python_kernel: int
    blamed: int  # An exception is reported as this object's.
    direct_entry: EntryPoint  # If it is 0, each call takes the GIL and goes through the kernel.
    frozen_inputs: Words  # These are the entry's slots, with those of its captures filled in.


def freeze_captures(entry: EntryPoint, inputs: Words, kept: Holdings) -> int:
    """Fill in the captures' slots, and hold their values for good. Return whether all match."""
    for index in range(entry.capture_count):
        path = CapturePath(entry.captures[index])
        value = read_capture(path, Words(0))
        expected = Converter(path.expected)
        if not (keep(kept, value) and expected.match(expected, value, inputs, kept)):
            return False
    return True


def call_from_c(site: CallbackSite, words: Words) -> Any:
    """Return the bits of the result, or report an exception and return 0."""
    entry = site.direct_entry
    if not entry:
        return _call_with_gil(site, words)
    inputs = Words(machine.stack(entry.input_words + 1) + WORD)
    for index in range(-1, entry.input_words):
        is_given = index >= 0 and index < site.word_count
        inputs[index] = words[index] if is_given else site.frozen_inputs[index]
    call = Invocation(machine.stack(Invocation.WORDS))
    thread = Thread(machine.stack(Thread.WORDS))
    start_call(call, thread, entry, inputs)
    call.released_gil = NEVER_HELD
    call.company = ACCOMPANIED
    call.threads = 1  # To start the pool would take the GIL.
    outputs = machine.stack(entry.output_words)
    succeeded = entry.run(thread, inputs, outputs)
    end_memory(thread)
    if succeeded:
        return outputs[0]
    gil = c.PyGILState_Ensure()
    c.PyErr_Restore(call.error_type, call.error_value, call.error_traceback)
    c.PyErr_WriteUnraisable(site.blamed)
    c.PyGILState_Release(gil)
    return 0


def _call_with_gil(site: CallbackSite, words: Words) -> Any:
    gil = c.PyGILState_Ensure()
    args = machine.stack(site.word_count)
    are_made: int = True
    for index in range(site.word_count):
        args[index] = c.PyLong_FromLongLong(words[index])
        are_made = are_made and args[index]
    result = are_made and c.PyObject_Vectorcall(site.python_kernel, args, site.word_count, 0)
    bits = result and c.PyLong_AsLongLong(result)
    if not result:
        c.PyErr_WriteUnraisable(site.blamed)
    c.Py_DecRef(result)
    for index in range(site.word_count):
        c.Py_DecRef(args[index])
    c.PyGILState_Release(gil)
    return bits
