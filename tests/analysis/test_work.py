from tilery.analysis.work import work
from tilery.ir.build import block, floordiv
from tilery.ir.expressions import Const, Var
from tilery.ir.statements import For, Let


def test_division_by_an_invariant_is_cheaper_than_by_the_counter():
    i, d = Var("i"), Var("d")

    def estimate(a, b):
        return work(For(i, Const(0), Const(100), block(Let(Var("q"), floordiv(a, b))))).value

    assert 0 < 2 * estimate(i, d) < estimate(d, i)
