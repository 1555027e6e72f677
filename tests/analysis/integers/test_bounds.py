import pytest

from tests.passes.building import I, J, K, N, function_of
from tilery.abi.models.arrays import MAX_EXTENT
from tilery.analysis.integers.bounds import Bounds
from tilery.ir import build as b
from tilery.ir.build import add, in_range, lt, max_, min_, mul, sub
from tilery.ir.expressions import Binary, Cast, Const, Op, Var
from tilery.ir.types import INDEX, UINT8


@pytest.fixture
def bounds():
    return Bounds(function_of())


def test_intervals_come_from_types_and_extents(bounds):
    assert bounds.interval(N) == (0, MAX_EXTENT)
    assert bounds.interval(add(Cast(Var("byte", type=UINT8), type=INDEX), 1)) == (1, 256)
    assert bounds.interval(b.mod(K, 7)) == (0, 6)


def test_a_sum_that_may_wrap_is_not_taken_for_exact(bounds):
    assert bounds.decide(lt(K, add(K, 1))) is None
    bounds.assume(Binary(Op.ADD_FITS, K, Const(1)))
    assert bounds.decide(lt(K, add(K, 1))) is True


def test_triangular_loops(bounds):
    bounds.enter_loop(I, Const(0), N)
    bounds.enter_loop(J, add(I, 1), N)
    assert bounds.decide(in_range(sub(J, I), N)) is True
    assert bounds.decide(in_range(add(J, I), N)) is None
    assert bounds.decide(b.eq(I, J)) is False


def test_tiles_and_slices(bounds):
    bounds.enter_loop(I, Const(0), b.floordiv(N, 4))
    assert bounds.decide(in_range(add(mul(I, 4), 3), N)) is True
    assert bounds.decide(in_range(add(mul(I, 4), 4), N)) is None
    bounds.enter_loop(J, Const(0), min_(max_(sub(N, 2), 0), K))
    assert bounds.decide(in_range(add(J, 2), N)) is True


def test_a_condition_holds_only_in_its_scope(bounds):
    with bounds.nested():
        bounds.assume(b.or_(lt(K, 0), lt(N, K)), truth=False)
        assert bounds.interval(K) == (0, MAX_EXTENT)
    assert bounds.interval(K) == INDEX.limits
