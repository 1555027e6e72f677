from tests.passes.building import I, J, K, N, X, loop
from tilery.ir.build import add, block, const, mul, sub
from tilery.ir.expressions import Buffer
from tilery.ir.printer import show
from tilery.ir.statements import Allocate, Let, LoopKind
from tilery.ir.types import FLOAT32, FLOAT64


def test_brackets_show_the_order_of_evaluation():
    assert show(sub(sub(K, N), sub(N, mul(add(I, 1), 2)))) == "k - n - (n - (i + 1) * 2)"
    assert show(add(X, add(X, X))) == "x + (x + x)"


def test_constants_show_their_type_unless_it_is_pythons():
    assert [show(const(-0.0, FLOAT64)), show(const(0.1, FLOAT32))] == ["-0.0", "float32(0.1)"]


def test_buffers_of_one_name_are_told_apart():
    cells = block(Allocate(Buffer("s", FLOAT64)), Allocate(Buffer("s", FLOAT64)))
    assert show(cells) == "allocate s: float64[]\nallocate s@2: float64[]"


def test_loops_and_source_variables():
    nest = loop(I, 0, N, Let(J, I, variables=(("row", I),)), kind=LoopKind.VECTOR, lanes=4)
    assert show(nest, variables=True) == "vector(4) for i in range(0, n):\n    j = i  # row = i"
