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

    It takes an object to keep alive; a packed `View`; the words for the device, and for the type
    with no rank; and whether the capsule is versioned. It gives False if a stride is not a whole
    number of elements.
    """
    view = View(c.PyBytes_AsString(args[1]))
    rank = view.view_rank
    is_versioned = args[4] == c._Py_TrueStruct
    memory = c.malloc(HEAD_BYTES + 2 * rank * WORD)
    if not memory:
        return c.PyErr_NoMemory()
    if is_versioned:
        versioned = ManagedVersioned(memory)
        versioned.dl_version = VERSION
        versioned.versioned_context = args[0]
        versioned.versioned_deleter = _delete_versioned
        versioned.dl_flags = 0 if view.is_writeable else READ_ONLY
    else:
        Managed(memory).manager_context = args[0]
        Managed(memory).manager_deleter = _delete_managed
    tensor = DLTensor(memory + ManagedVersioned.WORDS * WORD * is_versioned)
    tensor.dl_data = view.view_data
    tensor.dl_device = c.PyLong_AsLongLong(args[2])
    tensor.dl_rank_and_type = c.PyLong_AsLongLong(args[3]) | rank
    tensor.dl_shape = Words(memory + HEAD_BYTES)
    tensor.dl_strides = Words(tensor.dl_shape + rank * WORD)
    tensor.dl_offset = 0
    item_size = Descr(view.view_dtype).element_size
    is_whole = True
    for axis in range(rank):
        tensor.dl_shape[axis] = extents_of(view)[axis]
        tensor.dl_strides[axis] = strides_of(view)[axis] // item_size
        is_whole = is_whole and (
            strides_of(view)[axis] % item_size == 0 or tensor.dl_shape[axis] < 2
        )
    name = c.PyBytes_AsString(c.PyTuple_GetItem(table, is_versioned))
    capsule = is_whole and c.PyCapsule_New(memory, name, _drop_capsule)
    if not capsule:
        c.free(memory)
        return 0 if is_whole else c.PyBool_FromLong(0)
    c.Py_IncRef(args[0])
    return capsule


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
