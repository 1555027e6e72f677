"""Gives a kernel an entry point with C's convention. `native.c_calls` makes the calls."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from functools import cache
from typing import Any

from llvmlite import binding

from tilery.abi.models.foreign import CFunctionSig, CType, PointerSig
from tilery.abi.native.language import OFFSETS, WORD
from tilery.abi.native.records import Holdings
from tilery.abi.native.writer import RecordWriter
from tilery.runtime.entries import Entry
from tilery.runtime.library import Library
from tilery.runtime.linker import Image, python_api
from tilery.runtime.native import c_calls


def c_entry(
    library: Library,
    prototype: CFunctionSig,
    kernel: Callable[..., int],
    entry: Entry,
    blamed: object,
    name: str,
) -> int:
    """Return the address of a C function that runs a kernel. It is valid until the process ends.

    Unless the entry needs Python, it runs without the GIL, and with the captures that it has now.
    """
    writer = RecordWriter(library.address)
    slots = ctypes.c_int64.from_address(entry.address + OFFSETS["input_words"]).value
    inputs, kept = writer.words([0] * (1 + slots)) + WORD, writer.record(Holdings)
    freeze = ctypes.PYFUNCTYPE(*[ctypes.c_int64] * 4)(library.address(c_calls.freeze_captures))
    is_direct = not entry.needs_python and freeze(entry.address, inputs, kept)
    site = writer.record(
        c_calls.CallbackSite,
        word_count=len(prototype.params),
        python_kernel=writer.object(kernel),
        blamed=writer.object(blamed),
        direct_entry=entry.address if is_direct else 0,
        frozen_inputs=inputs,
    )
    text = _trampoline(prototype, library.address(c_calls.call_from_c), site)
    with binding.parse_assembly(text, binding.create_context()) as module:
        module.triple = _machine().triple
        image = Image(_machine().emit_object(module), name)
    python_api("Py_IncRef", None, ctypes.py_object)((writer, entry, image))
    return image.address("trampoline")


def _trampoline(prototype: CFunctionSig, routine: int, site: int) -> str:
    """Return a function that puts each argument at the start of a word, and calls the routine."""
    params = [f"{_spelt(type_)} %x{n}" for n, type_ in enumerate(prototype.params)]
    row = f"[{len(params) + 1} x i64]"
    lines = [f"%words = alloca {row}", f"store {row} zeroinitializer, ptr %words"]
    for n, param in enumerate(params):
        lines += [f"%p{n} = getelementptr i64, ptr %words, i64 {n}", f"store {param}, ptr %p{n}"]
    lines += [f"%bits = call i64 inttoptr (i64 {routine} to ptr)(i64 {site}, ptr %words)"]
    if (result := prototype.result) is None:
        returned = "void"
        lines += ["ret void"]
    else:  # The bits of a small integer have been extended, as C's callers may expect.
        returned = _spelt(result) if _spelt(result) in ("float", "double") else "i64"
        lines += ["store i64 %bits, ptr %words", f"%result = load {returned}, ptr %words"]
        lines += [f"ret {returned} %result"]
    return "\n".join(
        [f"define {returned} @trampoline({', '.join(params)}) nounwind {{", *lines, "}"]
    )


def _spelt(type_: CType) -> str:
    if isinstance(type_, PointerSig):
        return "ptr"
    return {"f": "float", "d": "double"}.get(type_.char, f"i{8 * type_.itemsize}")


@cache
def _machine() -> Any:
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(reloc="pic", codemodel="small")
