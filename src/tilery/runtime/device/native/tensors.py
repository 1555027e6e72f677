"""Makes DLPack's capsules. Their deleters are native, since any thread may call them at will."""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Descr
from tilery.runtime.device.native.records import View
from tilery.runtime.device.native.views import extents_of, strides_of
from tilery.runtime.dlpack import CAPSULE_NAMES, READ_ONLY, DLTensor, Managed, ManagedVersioned

HEAD_BYTES = (ManagedVersioned.WORDS + DLTensor.WORDS) * WORD  # The unversioned form is smaller.
VERSION = 1  # The major number is the low half, and the minor one is 0.
UNUSED, VERSIONED_LENGTH = CAPSULE_NAMES[0][0], len(CAPSULE_NAMES[1])


def export_tensor(table: int, args: Words, count: int, keywords: int) -> Any:
    """Return a capsule. This is a builtin whose table has the two names of capsules, as bytes.

    It takes the arguments of `new_tensor`, with the view packed in bytes. It gives False if a
    stride is not a whole number of elements.
    """
    view = View(c.PyBytes_AsString(args[1]))
    item_size = Descr(view.view_dtype).element_size
    for axis in range(view.view_rank):
        if strides_of(view)[axis] % item_size and extents_of(view)[axis] > 1:
            return c.PyBool_FromLong(0)
    is_versioned = args[3] == c._Py_TrueStruct
    memory = new_tensor(args[0], view, c.PyLong_AsLongLong(args[2]), is_versioned)
    name = c.PyBytes_AsString(c.PyTuple_GetItem(table, is_versioned))
    capsule = memory and c.PyCapsule_New(memory, name, _drop_capsule)
    if memory and not capsule:
        c.Py_DecRef(args[0])
        c.free(memory)
    return capsule


def new_tensor(keeper: int, view: View, type_word: int, is_versioned: int) -> Any:
    """Return a managed tensor that keeps an object alive, or 0 with a Python error set."""
    rank = view.view_rank
    memory = c.malloc(HEAD_BYTES + 2 * rank * WORD)
    if not memory:
        return c.PyErr_NoMemory()
    c.Py_IncRef(keeper)
    if is_versioned:
        versioned = ManagedVersioned(memory)
        versioned.dl_version = VERSION
        versioned.versioned_context = keeper
        versioned.versioned_deleter = _delete_versioned
        versioned.dl_flags = 0 if view.is_writeable else READ_ONLY
    else:
        Managed(memory).manager_context = keeper
        Managed(memory).manager_deleter = _delete_managed
    tensor = DLTensor(memory + ManagedVersioned.WORDS * WORD * is_versioned)
    tensor.dl_data = view.view_data
    tensor.dl_device = view.view_home.dlpack_device
    tensor.dl_rank_and_type = type_word | rank
    tensor.dl_shape = Words(memory + HEAD_BYTES)
    tensor.dl_strides = Words(tensor.dl_shape + rank * WORD)
    tensor.dl_offset = 0
    for axis in range(rank):
        tensor.dl_shape[axis] = extents_of(view)[axis]
        tensor.dl_strides[axis] = strides_of(view)[axis] // Descr(view.view_dtype).element_size
    return memory


def _drop_capsule(capsule: int) -> None:
    """A consumer takes the tensor over by putting "used_" in front of the capsule's name."""
    name = c.PyCapsule_GetName(capsule)
    if name and Words(name)[0] & 0xFF == UNUSED:
        memory = c.PyCapsule_GetPointer(capsule, name)
        if c.strlen(name) == VERSIONED_LENGTH:
            _delete_versioned(memory)
        else:
            _delete_managed(memory)


def _delete_managed(managed: Managed) -> None:
    _release_manager(managed.manager_context)
    c.free(managed)


def _delete_versioned(managed: ManagedVersioned) -> None:
    _release_manager(managed.versioned_context)
    c.free(managed)


def _release_manager(manager: int) -> None:
    if machine.int32(c.Py_IsInitialized()):
        gil = c.PyGILState_Ensure()
        c.Py_DecRef(manager)
        c.PyGILState_Release(gil)
