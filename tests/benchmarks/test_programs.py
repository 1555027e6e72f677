import pytest

import tilery
from benchmarks.programs import TOLERANCE, load
from tilery.tools.checking.comparison import difference

# They differ most from each other. `make bench` checks all of them.
CHECKED = ["astar", "backtest", "barnes_hut", "fem_cg", "kmers", "seir_agents", "spike_pipeline"]


@pytest.mark.parametrize("name", CHECKED)
def test_one_decorator_compiles_a_program(name):
    program = load(name)
    actual = tilery.njit(program.function, cache=False)(*program.inputs(program.SMALL))
    assert difference(actual, program.function(*program.inputs(program.SMALL)), TOLERANCE) is None
