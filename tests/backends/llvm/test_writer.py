"""The writer shares and hoists pure instructions, and only where that is valid."""

from tilery.backends.llvm import machine
from tilery.backends.llvm.ssa import word
from tilery.backends.llvm.writer import FunctionWriter, ModuleText
from tilery.targets.cpu import host_cpu


def begin():
    b = FunctionWriter(ModuleText())
    return b, b.fresh("i64")


def blocks_with(b, x, text):
    """Finish the function, have LLVM verify it, and return the numbers of the blocks with text."""
    b.terminate("ret void")
    b.finish("f", "void", [x])
    machine.object_code(b.module, host_cpu())
    blocks = b.module.definitions["f"].split(":\n")
    return [number for number, block in enumerate(blocks) if text in block]


def test_an_instruction_is_reused_only_where_it_dominates():
    b, x = begin()
    before = b.op("xor", x, word(1))
    b.leave_unless(b.compare("eq", x, word(0)), end := b.label())
    inside = b.op("shl", x, word(2))
    b.leave_unless(b.compare("eq", inside, word(4)), end)
    assert (b.op("xor", x, word(1)), b.op("shl", x, word(2))) == (before, inside)
    b.start(end)
    assert b.op("xor", x, word(1)) == before
    b.store(b.op("shl", x, word(2)), b.alloca("i64"))
    assert blocks_with(b, x, "shl") == [1, 3]


def test_an_instruction_leaves_the_loops_in_which_it_is_invariant():
    b, x = begin()
    cell = b.alloca("i64")
    with b.loop() as outer:
        i = b.load("i64", cell)
        with b.loop() as inner:
            j = b.load("i64", cell)
            b.store(b.op("or", b.op("xor", b.op("shl", x, word(1)), i), j), cell)
            with b.conditional():
                b.store(b.op("ashr", x, word(1)), cell)
            b.leave_unless(b.compare("eq", j, x), inner)
        b.leave_unless(b.compare("eq", i, x), outer)
    b.terminate("ret void")
    found = [blocks_with(b, x, f"= {name} ") for name in ("shl", "xor", "or", "ashr")]
    assert found == [[0], [1], [2], [2]]
