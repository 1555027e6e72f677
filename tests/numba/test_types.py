"""Types, `typeof` and `from_dtype`, against Numba's own."""

import enum
import pickle
from collections import namedtuple
from itertools import product

import numba as real
import numpy as np
import pytest
from numba.core.registry import cpu_target

import tilery.numba as nb
from tilery.numba.core.typeconv import conversion, unify

Point = namedtuple("Point", "x y")
Colour = enum.IntEnum("Colour", "RED")
FROZEN = np.broadcast_to(np.ones(3, "u2"), (2, 3))
RECORD = np.dtype([("a", "i4"), ("b", "f8", (2,)), ("c", "S3")], align=True)
VALUES = (
    *(True, 1, 2**63, 1.5, 1j, "a", b"a", None, ..., slice(1, 2), slice(1, 2, 3)),
    *(np.float32(1), np.bool(1), np.datetime64("2020"), np.timedelta64(1, "ms"), Colour.RED),
    *(np.ones(()), np.ones((2, 3)).T, np.ones(4, "c8")[::2], FROZEN, np.zeros(1, RECORD)),
    *(np.array(["ab"]), np.dtype("i2"), np.int8, np.random.default_rng(0)),
    *((), (1, 2), (1, (2.0, "a")), Point(1, 2), Point(1, 2.0), [1.0], {1}),
)
SPELLINGS = (
    *("f8[::1, :]", "i4[:, ::1]", "u1[:]", "Array(f4, 2, 'C', readonly=True)", "optional(f4[::1])"),
    *("ListType(i4[::1])", "DictType(string, UniTuple(f8, 2))", "Tuple([i8, i8])", "CPointer(f8)"),
    *("voidptr", "Omitted(None)", "literal(3)", "literal('a')", "FunctionType(f8(i4, f4[:]))"),
    *("void(f8[:], boolean)", "f8[:].copy(ndim=2, layout='F')", "List(i8)", "int8(300.0 - 256)"),
    *("Integer.from_bitwidth(16, False).maxval", "i1.minval", "c8.underlying_float", "i2 < i4"),
    *(
        "unliteral(Tuple([literal(1), literal(2)]))",
        "NumberClass(f4).dtype",
        "hasattr(f8, 'dtype')",
    ),
)
NUMBERS = "b1", "i1", "u2", "i4", "i8", "u8", "f4", "f8", "c8"


def facts(type_):
    """Its spelling, and those of its classes that both have."""
    classes = {cls.__name__ for cls in type(type_).__mro__ if not cls.__name__.startswith("_")}
    return str(type_), classes & vars(nb.types).keys() & vars(real.core.types).keys()


def test_values_have_numbas_types():
    for value in VALUES:
        ours = nb.typeof(value)
        assert facts(ours) == facts(real.typeof(value))
        assert nb.typeof(value) is ours
    assert pickle.loads(pickle.dumps(nb.typeof(VALUES[:10]))) is nb.typeof(VALUES[:10])


def test_types_are_spelt_as_in_numba():
    for text in SPELLINGS:
        ours, theirs = (eval(text, vars(engine.core.types).copy()) for engine in (nb, real))
        assert facts(ours) == facts(theirs), text
    assert repr(nb.float64[:, ::1]) == repr(real.float64[:, ::1])


def test_dtypes_go_there_and_back():
    for dtype in map(np.dtype, ("?", "u2", "c16", "M8[D]", "m8", "U4", "S2", RECORD)):
        assert nb.np.numpy_support.as_dtype(nb.from_dtype(dtype)) == dtype
    for dtype in map(np.dtype, ("f2", ">f8", "g")):
        with pytest.raises(nb.NumbaNotImplementedError):
            nb.from_dtype(dtype)


@pytest.mark.parametrize("value", [[], {}, object(), 2**64, np.ma.ones(1), np.ones(1, "f2")])
def test_some_values_have_no_type(value):
    with pytest.raises(ValueError, match=r"\w"):
        nb.typeof(value)


def test_types_convert_and_unify_as_in_numba():
    texts = (*NUMBERS, "none", "optional(i4)", "f8[::1]", "f8[:]", "f4[:]", "UniTuple(i4, 2)")
    context = cpu_target.typing_context
    for pair in product((*texts, "Tuple((i8, f4))"), repeat=2):
        ours, theirs = ([eval(x, vars(e.core.types).copy()) for x in pair] for e in (nb, real))
        assert (conversion(*ours) is None) == (context.can_convert(*theirs) is None), pair
        assert str(unify(*ours)) == str(context.unify_types(*theirs)), pair
