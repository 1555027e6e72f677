"""Every operator and function of numbers has Numba's type, for every combination of dtypes."""

import cmath
import math
import operator
from itertools import product

import numpy as np
import pytest
from numba import from_dtype, types
from numba.core.registry import cpu_target

from fuzz.numba.writer import signature_of
from tilery.abi.models.scalars import ScalarSig
from tilery.errors import CompileError
from tilery.frontend.core import boundary
from tilery.frontend.core.builder import Builder, Mode
from tilery.frontend.core.registry import call
from tilery.frontend.core.values import Range, Static, Tuple
from tilery.frontend.interpreter.callees import ProgramTranslation
from tilery.frontend.interpreter.inlining import Inliner, Inlining
from tilery.frontend.library.scalars.operators import IN_PLACE
from tilery.location import Location
from tilery.numba.core import casting
from tilery.numba.dialect import NUMBA
from tilery.numba.rules.operators import TEMPLATES

OPERATORS = "add isub mul truediv floordiv imod pow lshift rshift and_ xor lt ge eq ne"
BINARY = [getattr(operator, name) for name in OPERATORS.split()]
BINARY += [divmod, range, math.atan2, math.hypot, math.copysign, math.pow, math.ldexp]
UNARY = [operator.neg, operator.pos, operator.invert, abs, round, float, complex, range]
UNARY += [math.sqrt, math.erf, math.floor, math.trunc, math.radians, math.frexp, cmath.sqrt]
OF_COMPLEX = [*BINARY[:4], operator.pow, operator.eq, operator.neg, abs, complex, cmath.sqrt]


def type_of(value):
    if isinstance(value, Range):
        return types.RangeType(from_dtype(value.counter.dtype))
    if isinstance(value, Tuple):
        return types.BaseTuple.from_types([type_of(item) for item in value.items])
    return from_dtype(value.dtype)


def our_type(function, dtypes):
    translation = ProgramTranslation(name="f", inliner=Inliner(Inlining.ALL))
    b = Builder(translation, Location("f.py", 1), Mode(False, False, dialect=NUMBA))
    operands = [boundary.receive(b, ScalarSig(dtype), "x")[0] for dtype in dtypes]
    try:
        return type_of(call(b, Static(function), *operands))
    except CompileError:
        return None


@pytest.mark.parametrize(("function", "count"), [*product(UNARY, [1]), *product(BINARY, [2])])
def test_the_type_of_a_result(function, count):
    """Each case is chosen as Numba does, and one call of each is translated."""
    numbers = [x for x in casting.NUMBERS if x.kind != "c" or function in OF_COMPLEX]
    theirs = {
        x: signature_of(function, *map(from_dtype, x)) for x in product(numbers, repeat=count)
    }
    samples = {signature: given for given, signature in theirs.items() if signature}
    assert samples
    for signature, given in samples.items():
        assert our_type(function, given) == signature.return_type, given
    if template := TEMPLATES.get(IN_PLACE.get(function, function)):
        for given, signature in theirs.items():
            case = casting.best_match(template.cases, given, unsafe=template.unsafe)
            assert (case and tuple(map(from_dtype, case))) == (signature and signature.args), given


def test_conversions_and_unification():
    context = cpu_target.typing_context
    for pair in product(casting.NUMBERS, repeat=2):
        theirs = [from_dtype(dtype) for dtype in pair]
        assert casting.conversion(*pair) == context.can_convert(*theirs)
        assert from_dtype(casting.unified(pair)) == context.unify_types(*theirs)


def test_an_operator_that_numba_lacks_is_refused():
    assert our_type(operator.and_, [np.dtype("f8")] * 2) is None
    assert our_type(operator.lt, [np.dtype("c16")] * 2) is None
