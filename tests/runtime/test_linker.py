"""Code loads wherever its sections, and the functions that it calls, lie in memory."""

import ctypes
import math
import re
import subprocess
import sys

import numpy as np
import pytest
from llvmlite import binding

from tests.support.oracle import lowered
from tests.support.programs import tool
from tilery.backends import llvm
from tilery.backends.llvm import machine
from tilery.backends.llvm.library import library_module
from tilery.backends.llvm.writer import FunctionWriter, ModuleText
from tilery.runtime.library import Part
from tilery.runtime.linker import Image
from tilery.targets.cpu import host_cpu, named_cpu

FAR = 0x7654_0000_0000

BESIDE_A_LARGE_ARRAY = """
import ctypes, mmap, sys
import numpy as np
import tilery
from tilery.backends.llvm import compile_library
from tilery.runtime.linker import Image

def line(x):
    return x * 1.25 + 6.5

def address(page):
    return ctypes.addressof(ctypes.c_char.from_buffer(page))

tilery.njit(line)(2)
library = compile_library()
kernel = tilery.njit(line, debug=sys.argv[1] == "debug")

# Leave one free page above the array, so that a second mapping has to go below it.
large = np.empty(3 << 30, np.uint8)
pages = [mmap.mmap(-1, mmap.PAGESIZE) for _ in range(2)]
while address(pages[-1]) > large.ctypes.data and len(pages) < 50_000:
    pages.append(mmap.mmap(-1, mmap.PAGESIZE))
pages[-2].close()

if sys.argv[1] == "library":
    Image(library, "a second library")
assert kernel(2.0) == 9.0
"""


@pytest.mark.parametrize("what", ["kernel", "debug", "library"])
def test_loading_beside_a_large_array(what, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(BESIDE_A_LARGE_ARRAY)
    done = subprocess.run([sys.executable, script, what], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_there_is_room_for_the_addresses_of_many_outside_functions():
    calls = []
    callback = ctypes.CFUNCTYPE(None)(lambda: calls.append(None))
    b = FunctionWriter(ModuleText())
    for number in range(500):
        binding.add_symbol(f"outside_{number}", ctypes.cast(callback, ctypes.c_void_p).value)
        b.call("void", f"outside_{number}")
    b.terminate("ret void")
    b.finish("call_all", "void", [])
    image = Image(machine.object_code(b.module, host_cpu()), "many calls")
    ctypes.CFUNCTYPE(None)(image.address("call_all"))()
    assert len(calls) == 500


def calls_and_constants(a, b):
    """It calls the run-time library and the C library, and LLVM adds calls of its own."""
    for i in range(len(a)):
        b[i] = math.exp(a[i]) * 1.25 + a[i] % 0.3 + 2.0 ** a[i] + math.tan(a[i])
    return np.zeros(len(a))


@pytest.fixture(params=["kernel", "debug", "library"])
def object_for(request, monkeypatch, tmp_path):
    """Writes an object file for a CPU model and a system."""

    def write(model, system):
        cpu = named_cpu(model)
        # A debug build holds inline assembly, and llvmlite has only the host's assembler.
        debug = request.param == "debug" and cpu.architecture == host_cpu().architecture
        monkeypatch.setattr(binding, "get_process_triple", lambda: f"{cpu.architecture}-{system}")
        monkeypatch.setattr(machine, "_target_machine", machine._target_machine.__wrapped__)
        if request.param == "library":
            code = machine.object_code(library_module(cpu.architecture), cpu)
        else:
            program, _ = lowered(calls_and_constants, np.ones(9), np.ones(9), cpu=cpu, debug=debug)
            code = llvm.compile_program(program, cpu).code
        path = tmp_path / "code.o"
        path.write_bytes(code)
        return path

    return write


def output_of(program, *args):
    done = subprocess.run([tool(program), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def outside_references(path):
    """The offset, the kind and the symbol of each relocation that names an undefined symbol."""
    listing = output_of("llvm-objdump-19", "--syms", "--reloc", path)
    undefined = re.findall(r"\*UND\*.*\s(\S+)$", listing, re.MULTILINE)
    rows = re.findall(r"^([0-9a-f]{16}) (\w+_\w+) +([\w.]+)", listing, re.MULTILINE)
    found = [(int(offset, 16), kind, name) for offset, kind, name in rows if name in undefined]
    assert found
    return found


@pytest.mark.parametrize(("model", "architecture"), [("haswell", "x86_64"), ("neon", "arm64")])
def test_mach_o_reaches_far_symbols(object_for, model, architecture, tmp_path):
    path = object_for(model, "apple-darwin23.0.0")
    references = outside_references(path)
    names = sorted({name for _, _, name in references})
    addresses = {name: FAR + (number << 32) for number, name in enumerate(names)}

    # A release build of LLVM cuts a distance short in silence, so each address is read back.
    rules = []
    for offset, kind, name in references:
        assert kind == "X86_64_RELOC_UNSIGNED" or "GOT_LOAD" in kind, name
        in_code = f"section_addr({path.name}, __text) + {offset}"
        in_table = f"stub_addr({path.name}/__text, {name})"
        place = in_table if "GOT_LOAD" in kind else in_code
        rules.append(f"# rtdyld-check: *{{8}}({place}) = {addresses[name]:#x}\n")
    checks = tmp_path / "checks"
    checks.write_text("".join(rules))
    output_of(
        "llvm-rtdyld-19",
        "--verify",
        f"--triple={architecture}-apple-darwin",
        f"--check={checks}",
        f"--target-section-sep={8 << 30}",
        *[f"--dummy-extern={name}={address:#x}" for name, address in addresses.items()],
        path,
    )


def test_exception_classes_are_linked_under_names_that_no_other_user_of_llvm_defines():
    text = str(library_module(host_cpu().architecture, Part.OBJECTS))
    assert "tilery_PyExc_RuntimeError" in text
    assert not re.search(r'@"?PyExc_', text)
