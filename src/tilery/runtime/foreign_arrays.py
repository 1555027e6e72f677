"""Other libraries' arrays: where they live, and how a result becomes one. No library is named.

Those on the CPU become NumPy's views here. `device/imports.py` takes those on a GPU.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from operator import attrgetter, methodcaller
from types import NoneType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import numpy as np

from tilery.abi.models.device_arrays import OnDevice
from tilery.errors import DeviceError
from tilery.runtime import dlpack
from tilery.runtime.dlpack import DeviceType
from tilery.targets import TARGETS
from tilery.targets.gpu import GpuTarget
from tilery.targets.target import CPU, Target

Array = np.ndarray[Any, Any]
INTERFACE = "__cuda_array_interface__"
_USUAL_CLASSES = set(map(id, (np.ndarray, int, float, bool, NoneType, str, list, dict)))
_ON_HOST = (DeviceType.CPU, DeviceType.CUDA_HOST, DeviceType.ROCM_HOST)
_LAZY_OPERATIONS = "conj", "neg"
_LEAST_ALIGNMENT = 16  # A computation on immutable arrays may refuse one that is aligned less.
# For a class, this gives NumPy's dtype for each value of the attribute `dtype`.
_dtypes: WeakKeyDictionary[type, dict[object, np.dtype[Any]]] = WeakKeyDictionary()
_makers: WeakKeyDictionary[type, Callable[[Any], Any] | None] = WeakKeyDictionary()
_mutable_classes: WeakSet[type] = WeakSet()  # Their versioned capsules can be taken at their word.


def is_foreign(value: object) -> bool:
    """Return whether it is an array, but not NumPy's. None of the user's code is run."""
    cls = type(value)
    if id(cls) in _USUAL_CLASSES or issubclass(cls, np.ndarray | np.generic | type):
        return False
    if any("__dlpack__" in vars(base) or INTERFACE in vars(base) for base in cls.__mro__):
        return True
    try:
        object.__getattribute__(value, INTERFACE)  # It may be an attribute of the instance.
    except AttributeError:
        return False
    return True


def foreign_in(values: Iterable[object]) -> Iterator[Any]:
    """Yield the arrays among some arguments that are not NumPy's, however deep in tuples."""
    for value in values:
        if issubclass(type(value), tuple):
            yield from foreign_in(value)  # type: ignore[arg-type]
        elif is_foreign(value):
            yield value


def substituted(value: Any, stand_ins: Mapping[int, object]) -> Any:
    """Return an argument with some objects replaced, however deep in tuples. The key is an `id`."""
    if not issubclass(type(value), tuple):
        return stand_ins.get(id(value), value)
    items = [substituted(item, stand_ins) for item in value]
    is_same = all(new is old for new, old in zip(items, value, strict=True))
    return value if is_same else tuple.__new__(type(value), items)


class ArrayChanger:
    """Replaces the NumPy arrays of a result, in tuples, lists and dicts. Identities are kept."""

    def __init__(self, change: Callable[[Array], object]) -> None:
        self._change = change
        self._done: dict[int, tuple[object, object]] = {}  # The key is the `id` of the first.
        self.has_met_objects = False  # Some part was of another class, which may hold arrays.

    def __call__(self, part: object) -> Any:
        if part is None or type(part) is object or np.isscalar(part):
            return part
        if id(part) not in self._done:
            self._done[id(part)] = part, part
            self._done[id(part)] = part, self._changed(part)
        return self._done[id(part)][1]

    def _changed(self, part: Any) -> object:
        if type(part) is np.ndarray:
            return self._change(part)
        if isinstance(part, tuple):
            items = list(map(self, part))
            if any(new is not old for new, old in zip(items, part, strict=True)):
                return tuple.__new__(type(part), items)
        elif type(part) in (list, dict):
            for key, item in list(part.items() if type(part) is dict else enumerate(part)):
                if (new := self(item)) is not item:
                    part[key] = new
        else:
            self.has_met_objects = True
        return part


def numpy_arrays_in(values: tuple[object, ...]) -> dict[int, Array]:
    """Return the NumPy arrays among some arguments, by their `id`."""
    found: dict[int, Array] = {}
    ArrayChanger(lambda array: found.setdefault(id(array), array))(values)
    return found


def target_of(arrays: Iterable[Any]) -> Target | None:
    """Return the target on whose device the arrays live, or None if no target can reach one.

    Raises DeviceError if they live on several, and ValueError for a tensor that needs gradients.
    """
    found: dict[str, tuple[Target, Any]] = {}
    movable: Target | None = None
    for array in arrays:
        require_plain_values(array)
        if isinstance(array, OnDevice) and array._is_movable:
            movable = array._target
        elif target := _target_of(array):
            found[target.name] = target, array
        else:
            return None
    if movable and set(found) <= {CPU.name}:
        found[movable.name] = movable, None
    if len(found) > 1:
        raise mixed_devices((name, array) for name, (_, array) in found.items())
    return next(iter(found.values()))[0]


def require_on(target: Target, arrays: list[Any], found: Target | None) -> None:
    """Raise unless a target can use some arrays, given their `target_of`."""
    name = type(arrays[0]).__name__
    if found is None or found is CPU:
        dtypes = ", ".join(dict.fromkeys(str(x.dtype) for x in arrays if hasattr(x, "dtype")))
        raise TypeError(
            f"a {name} is on no device that Tilery knows, or has no dtype of NumPy's"
            + (f". The arguments have {dtypes}" if dtypes else "")
        )
    is_movable = all(isinstance(array, OnDevice) and array._is_movable for array in arrays)
    if found.name != target.name and not is_movable:
        raise DeviceError(
            f"a {name} on {found.name} cannot be passed to a kernel for {target.name}"
        )


def mixed_devices(places: Iterable[tuple[str, object]]) -> DeviceError:
    """Return the error for arrays on several devices, given an example for each."""
    where = " and ".join(
        f"{'an array' if array is None else f'a {type(array).__name__}'} on {place}"
        for place, array in places
    )
    return DeviceError(f"the arguments are on different devices: {where}. Move them to one")


def _target_of(array: Any) -> Target | None:
    if isinstance(array, OnDevice):
        return array._target
    type_: int = DeviceType.CUDA
    if hasattr(array, "__dlpack_device__"):
        try:
            type_ = array.__dlpack_device__()[0]
        except Exception:  # It may have been deleted, or have no memory of its own.
            return None
    elif hasattr(array, "__dlpack__"):
        return None
    return CPU if type_ in _ON_HOST else next((x for x in TARGETS.values() if x.takes(type_)), None)


def require_plain_values(array: Any) -> None:
    """Refuse a tensor with state that neither protocol carries, and that would be lost."""
    name = type(array).__name__
    if getattr(array, "requires_grad", False) is True:
        raise ValueError(
            f"a {name} that requires gradients cannot be passed to a kernel, which records none. "
            "Pass its detach()"
        )
    for lazy in _LAZY_OPERATIONS:
        if hasattr(array, f"resolve_{lazy}") and getattr(array, f"is_{lazy}")():
            raise ValueError(f"a {name} has a pending {lazy}(). Pass its resolve_{lazy}()")


def objections_to(array: object) -> tuple[Callable[[Any], object], ...]:
    """Return the tests of `require_plain_values` that apply to an array's class, as C functions."""
    lazy = [methodcaller(f"is_{x}") for x in _LAZY_OPERATIONS if hasattr(array, f"resolve_{x}")]
    return (attrgetter("requires_grad"), *lazy) if hasattr(array, "requires_grad") else (*lazy,)


def dtype_of(value: Any) -> np.dtype[Any] | None:
    """Return NumPy's dtype for the elements of another library's array that a kernel can take."""
    known = _dtypes.get(type(value))
    if known is None and not is_foreign(value):
        return None
    own = getattr(value, "dtype", None)
    if known and own in known:
        return known[own]
    dtype = own if isinstance(own, np.dtype) else _exported_dtype(value)
    if dtype is not None and own is not None and isinstance(own, Hashable):
        _dtypes.setdefault(type(value), {})[own] = dtype
    return dtype


def _exported_dtype(array: Any) -> np.dtype[Any] | None:
    if not target_of([array]):
        return None
    if not hasattr(array, "__dlpack__"):
        return np.dtype(str(getattr(array, INTERFACE)["typestr"]))
    try:
        return dlpack.read_capsule(dlpack.capsule_of(array)).dtype
    except (BufferError, TypeError, RuntimeError):
        return None


def is_writeable(array: object, flags: int | None) -> bool:
    """Return whether a DLPack array may be written. The capsule need not say that it may not."""
    if flags is None:
        return hasattr(array, "__setitem__") and not is_immutable(array)
    if flags & (dlpack.READ_ONLY | dlpack.IS_COPIED):
        return False
    if type(array) not in _mutable_classes and not is_immutable(array):
        _mutable_classes.add(type(array))
    return type(array) in _mutable_classes


def is_immutable(array: Any) -> bool:
    """Return whether another protocol of the array's says that it is read-only."""
    with suppress(Exception), memoryview(array) as buffer:
        return buffer.readonly
    with suppress(Exception):
        return bool(getattr(array, INTERFACE)["data"][1])
    return False


def maker_of(array: Any) -> Callable[[Any], Any] | None:
    """Return the `from_dlpack` that gives arrays of this one's kind, if there is one."""
    if type(array) not in _makers:
        _makers[type(array)] = _find_maker(array)
    return _makers[type(array)]


def _find_maker(array: Any) -> Callable[[Any], Any] | None:
    places = [array.__array_namespace__()] if hasattr(array, "__array_namespace__") else []
    for cls in type(array).__mro__[:-1]:
        parts = str(cls.__module__).split(".")
        places += (sys.modules.get(".".join(parts[:n])) for n in range(1, len(parts) + 1))
    makers = (getattr(place, "from_dlpack", None) for place in (*places, type(array)))
    make = next((make for make in makers if make and make is not np.from_dlpack), None)
    # A library with this switch would otherwise cut each number of 64 bits down to 32, silently.
    switch = next(filter(callable, (getattr(place, "enable_x64", None) for place in places)), None)
    return partial(_made_under, switch, make) if make and switch is not None else make


def _made_under(switch: Callable[[bool], Any], make: Callable[[Any], Any], array: Any) -> Any:
    with switch(True):
        return make(array)


def can_hold(
    model: object, address: int, shape: tuple[int, ...], strides: tuple[int, ...], is_dense: bool
) -> bool:
    """Return whether an array of the model's kind can have a layout. `is_dense` means C order."""
    if is_dense and not address % _LEAST_ALIGNMENT:
        return True
    runs_backward = any(step < 0 and n > 1 for n, step in zip(shape, strides, strict=True))
    # A kind that lacks NumPy's strides may abort at a negative one.
    return not is_immutable(model) and (hasattr(model, "strides") or not runs_backward)


def numpy_view(array: Any) -> Array:
    """Return a view of a DLPack array on the CPU. Raises what the array does if there is none."""
    capsule = dlpack.capsule_of(array)
    address, dtype, shape, strides, flags = dlpack.read_capsule(capsule)
    is_read_only = not is_writeable(array, flags)
    if not all(shape):
        view = np.empty(shape, dtype)
        view.flags.writeable = not is_read_only
        return view
    fields = {"shape": shape, "strides": strides, "typestr": dtype.str, "version": 3}
    fields["data"] = address, is_read_only
    return np.asarray(SimpleNamespace(__array_interface__=fields, capsule=capsule))


def numpy_views(arrays: Iterable[Any]) -> dict[int, Array] | None:
    """Return a view for each array's `id`, or None if one of them cannot be had."""
    try:
        return {id(array): numpy_view(array) for array in arrays}
    except (BufferError, TypeError, RuntimeError):
        return None


def as_compiled(values: tuple[object, ...]) -> tuple[object, ...]:
    """Return arguments as the compiler is to see them, with a NumPy array for each on a GPU."""
    stand_ins = {}
    for array in foreign_in(values):
        if isinstance(array, OnDevice):
            stand_ins[id(array)] = array._stand_in()
        elif isinstance(target := _target_of(array), GpuTarget):
            from tilery.runtime.device.imports import view_of

            stand_ins[id(array)] = view_of(array, target)._stand_in()
    return substituted(values, stand_ins) if stand_ins else values


def call_with_views(
    call: Callable[..., Any],
    args: tuple[object, ...],
    keywords: dict[str, object],
    arrays: list[Any],
    views: dict[int, Array],
) -> Any:
    """Call a function with views for some arrays, and give its results the first one's kind."""
    __tracebackhide__ = True
    named = {name: substituted(value, views) for name, value in keywords.items()}
    result = call(*substituted(args, views), **named)
    originals = {id(views[id(array)]): array for array in arrays}
    originals |= numpy_arrays_in((*args, *keywords.values()))

    def of_callers_kind(array: Array) -> object:
        if id(array) in originals:
            return originals[id(array)]
        model = next(filter(maker_of, arrays), None)
        if not (make := maker_of(model)) or dlpack.type_word(array.dtype) is None:
            return array
        facts = array.ctypes.data, array.shape, array.strides, array.flags.c_contiguous
        is_held = array.flags.writeable and can_hold(model, *facts)
        return make(array if is_held else np.array(array, order="C"))

    return ArrayChanger(of_callers_kind)(result)
