"""Small array libraries over the CUDA driver, each of which follows one protocol.

Their streams do not block, and the double runs a command only when something waits for it. So any
order that Tilery fails to ask for shows as a wrong value.
"""

import ctypes
import weakref
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np

from tilery.runtime import dlpack
from tilery.runtime.device.connection import connection_to
from tilery.runtime.device.cuda.api import checked, cuda
from tilery.targets.cuda import CUDA

LEGACY = 1
state = SimpleNamespace(stream=LEGACY, device=0)


def call(name, *args):
    with connection_to(CUDA, state.device).device.context:
        return checked(getattr(cuda(), name)(*args), name)


@contextmanager
def using(**changes):
    before = vars(state).copy()
    vars(state).update(changes)
    try:
        yield
    finally:
        vars(state).update(before)


def side_stream():
    return using(stream=int(call("cuStreamCreate", cuda().CUstream_flags.CU_STREAM_NON_BLOCKING)))


class Array:
    """A view of device memory. Its `twin` is a NumPy view of the same addresses, never touched."""

    def __init__(self, twin, keeper):
        self.twin, self.keeper, self.device = twin, keeper, state.device

    @classmethod
    def of(cls, values):
        """The copy is only queued."""
        values = np.array(values, order="C")
        address = int(call("cuMemAlloc", values.nbytes or 1))
        if values.size:
            call("cuMemcpyHtoDAsync", address, values.ctypes.data, values.nbytes, state.stream)
        return cls.over(address, values.dtype, values.shape, values.strides, None)

    @classmethod
    def over(cls, address, dtype, shape, strides, keeper):
        fields = {"data": (address or 16, False), "shape": shape, "strides": strides}
        fields |= {"typestr": dtype.str, "version": 3}
        return cls(np.asarray(SimpleNamespace(__array_interface__=fields)), keeper)

    @classmethod
    def from_dlpack(cls, other):
        assert other.__dlpack_device__() == (2, state.device)
        capsule = other.__dlpack__(stream=state.stream, max_version=(1, 0))
        return cls.over(*dlpack.read_capsule(capsule)[:4], capsule)

    def __repr__(self):
        return f"<{type(self).__name__}>"

    def view(self, change):
        return type(self)(change(self.twin), self)

    @property
    def address(self):
        return self.twin.ctypes.data

    def get(self):
        """Copy it back, in the order of the current stream alone."""
        twin = self.twin
        if not twin.size:
            return np.empty(twin.shape, twin.dtype)
        low, high = np.lib.array_utils.byte_bounds(twin)
        image = np.empty(high - low, np.uint8)
        call("cuMemcpyDtoHAsync", image.ctypes.data, low, image.size, state.stream)
        call("cuStreamSynchronize", state.stream)
        return np.ndarray(twin.shape, twin.dtype, image, self.address - low, twin.strides)

    def interface(self, is_read_only=False, **more):
        twin = self.twin
        return {
            "shape": twin.shape,
            "typestr": twin.dtype.str,
            "data": (self.address if twin.size else 0, is_read_only),
            "strides": None if twin.flags.c_contiguous else twin.strides,
            **more,
        }


class Interfaced(Array):
    """It names its stream, as CuPy does."""

    strides = property(lambda self: self.twin.strides)

    @property
    def __cuda_array_interface__(self):
        return self.interface(version=3, stream=state.stream)


class OldInterfaced(Array):
    from_dlpack = None

    @property
    def __cuda_array_interface__(self):
        return self.interface(version=2)


class Tensor(Array):
    """It has DLPack alone."""

    requires_grad = False

    def __dlpack_device__(self):
        return 2, self.device

    def __dlpack__(self, *, stream=None, max_version=None):
        if stream != state.stream:
            event = call("cuEventCreate", 0)
            call("cuEventRecord", event, state.stream)
            call("cuStreamWaitEvent", stream, event, 0)
        capsule = self.twin.__dlpack__(**({"max_version": max_version} if max_version else {}))
        pointer = dlpack._capsule_pointer(capsule, dlpack._capsule_name(capsule))
        tensor = pointer + 32 * bool(max_version)
        ctypes.c_int64.from_address(tensor + 8).value = 2 | self.device << 32
        return capsule


_POINTER = ctypes.c_void_p
_ANSWER = ctypes.POINTER(_POINTER)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, _POINTER, ctypes.c_char_p, _POINTER)(
    ("PyCapsule_New", ctypes.pythonapi)
)
_rename = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_SetName", ctypes.pythonapi)
)
_NAME, _USED_NAME, _API_NAME = (
    b"dltensor_versioned",
    b"used_dltensor_versioned",
    b"dlpack_exchange_api",
)


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, _ANSWER)
def _tensor_from_object(tensor, answer):
    capsule = Tensor.__dlpack__(tensor, stream=state.stream, max_version=(1, 0))
    answer[0] = dlpack._capsule_pointer(capsule, _NAME)
    return _rename(capsule, _USED_NAME)


@ctypes.PYFUNCTYPE(ctypes.c_int, _POINTER, _ANSWER)
def _tensor_to_object(managed, answer):
    made = Exchanged.over(*dlpack.read_capsule(_new_capsule(managed, _NAME, None))[:4], None)
    deleter = ctypes.CFUNCTYPE(None, _POINTER)(_POINTER.from_address(managed + 16).value)
    weakref.finalize(made, deleter, managed)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(made))
    answer[0] = id(made)
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int32, _ANSWER)
def _current_stream(device_type, number, answer):
    answer[0] = None if state.stream == LEGACY else state.stream
    return (device_type, number) != (2, state.device)


_FUNCTIONS = _tensor_from_object, _tensor_to_object, None, _current_stream
_API = (_POINTER * 7)(1 | 3 << 32, None, None, *(ctypes.cast(f, _POINTER) for f in _FUNCTIONS))


class Exchanged(Tensor):
    """It has the C functions of DLPack 1.3 too, as PyTorch's has."""

    __dlpack_c_exchange_api__ = _new_capsule(_API, _API_NAME, None)


class Frozen(Tensor):
    """Only its old interface says that it is read-only, as with JAX."""

    @classmethod
    def from_dlpack(cls, other):
        made = super().from_dlpack(other)
        assert made.twin.flags.c_contiguous and not made.address % 16  # XLA takes nothing else.
        return made

    def __dlpack__(self, *, stream=None):
        return super().__dlpack__(stream=stream)

    def __setitem__(self, index, value):
        raise TypeError("it is immutable")

    @property
    def __cuda_array_interface__(self):
        return self.interface(True, version=2)
