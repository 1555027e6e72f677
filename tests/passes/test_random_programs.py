import random

import pytest

from tests.passes.random_programs import ArrayProgram, LoopProgram, define, random_arguments
from tests.passes.stages import array_passes_only
from tests.support.oracle import assert_same
from tilery.abi.signature import sig_of

pytestmark = pytest.mark.usefixtures(array_passes_only.__name__)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("kind", [LoopProgram, ArrayProgram])
def test_same_as_cpython(kind, seed):
    source = kind(seed).source()
    print(source)
    function, rng = define(source), random.Random(seed)
    samples = [random_arguments(rng) for _ in range(12)]
    types = [tuple(map(sig_of, args)) for args in samples]
    for args, sigs in zip(samples, types, strict=True):
        if sigs == types[0]:  # compile once
            assert_same(function, *args)
