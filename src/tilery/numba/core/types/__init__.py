"""Numba's types. Each is a `Declared`, whose `plain()` is its counterpart in `tilery.types`."""

# ruff: noqa: F403, F405

import typing

from tilery.numba.core.types.abstract import *
from tilery.numba.core.types.classes import *
from tilery.numba.core.types.containers import *
from tilery.numba.core.types.functions import *
from tilery.numba.core.types.misc import *
from tilery.numba.core.types.npytypes import *
from tilery.numba.core.types.scalars import *

boolean = bool_ = bool = b1 = Boolean("bool")
int8 = i1 = char = Integer("int8")
int16 = i2 = short = Integer("int16")
int32 = i4 = intc = Integer("int32")
int64 = i8 = intp = int_ = long_ = longlong = ssize_t = Integer("int64")
uint8 = u1 = byte = uchar = Integer("uint8")
uint16 = u2 = ushort = Integer("uint16")
uint32 = u4 = uintc = Integer("uint32")
uint64 = u8 = uintp = uint = ulong = ulonglong = size_t = Integer("uint64")
float32 = f4 = Float("float32")
float64 = f8 = double = Float("float64")
complex64 = c8 = Complex("complex64", float32)
complex128 = c16 = Complex("complex128", float64)
void = none = NoneType("none")
optional = Optional
deferred_type = DeferredType

# These short names are the package's too. `import *` must not hide the classes of `typing`.
SHORT_NAMES = [name for name, value in vars().items() if isinstance(value, Type)]
SHORT_NAMES += ["optional", "deferred_type"]
if not typing.TYPE_CHECKING:
    __all__ = SHORT_NAMES

float16 = f2 = Float("float16")
unicode_type = string = UnicodeType("unicode_type")
voidptr = RawPointer("void*")
pyobject = PyObject("pyobject")
ellipsis = EllipsisType("...")
undefined = Undefined("undefined")
unknown = Dummy("unknown")
Any = Phantom("any")
slice2_type = SliceType("slice<a:b>", 2)
slice3_type = SliceType("slice<a:b:c>", 3)
range_state32_type = RangeType(int32)
range_state64_type = RangeType(int64)
npy_rng = NumPyRandomGeneratorType()
npy_bitgen = NumPyRandomBitGeneratorType()

signed_domain = frozenset({int8, int16, int32, int64})
unsigned_domain = frozenset({uint8, uint16, uint32, uint64})
integer_domain = signed_domain | unsigned_domain
real_domain = frozenset({float32, float64})
complex_domain = frozenset({complex64, complex128})
number_domain = integer_domain | real_domain | complex_domain
