"""Describes to the run-time library how it looks up each capture."""

from __future__ import annotations

import sys
from dataclasses import replace
from types import ModuleType
from typing import Any, cast

from tilery.abi.classes import CLASS_QUERIES
from tilery.abi.crossing import Kind, kind_of_class
from tilery.abi.introspection import getter_of, method_of, overrides_of
from tilery.abi.lookup_log import Undefined, peek
from tilery.abi.models.constants import ConstantSig
from tilery.abi.native.writer import RecordWriter
from tilery.abi.patches import describe_member
from tilery.abi.references import Capture, Lookup, Query, Reference, position_of
from tilery.runtime import class_memos
from tilery.runtime.artifact import (
    Artifact,
)
from tilery.runtime.linker import python_address
from tilery.runtime.native import captures, class_queries, records

_ABOUT_MEMBERS = (getter_of, method_of, overrides_of)


def write_capture_path(writer: RecordWriter, capture: Capture, converter: int) -> int:
    """Write the look-ups that `references.resolve` makes."""
    root, steps = _path(writer, capture.reference)
    outer, position = _outer_scope(capture.reference, root), position_of(capture.reference)
    constant = 0
    if outer is not None and isinstance(capture.sig, ConstantSig):
        is_kept = id(capture.sig.value) not in writer.unowned
        constant = id(capture.sig.value) if is_kept and not capture.reference.attributes else 0
    get_attribute = python_address("PyObject_GetAttr")
    steps += [(get_attribute, attribute) for attribute in capture.reference.attributes]
    step = 0
    for look_up, key in reversed(steps):
        interned = writer.object(sys.intern(key) if isinstance(key, str) else key)
        step = writer.record(records.Step, look_up=look_up, key=interned, next_step=step)
    return writer.record(
        records.CapturePath,
        root=0 if position is not None else writer.object(root),
        root_position=position or 0,
        first_step=step,
        expected=converter,
        outer_scope=0 if outer is None else writer.object(outer),
        root_version=-1,
        kept_constant=constant,
    )


def _path(writer: RecordWriter, reference: Reference) -> tuple[object, list[tuple[int, object]]]:
    """Return an object, and the look-ups that lead from it to where the attributes begin."""
    get_attribute, get_item = map(python_address, ("PyObject_GetAttr", "PyObject_GetItem"))
    source, name = reference.source, reference.name
    if isinstance(source, Query) and source.function is getattr:
        holder, key = source.arguments
        if _is_module_member(source):
            return vars(holder), [(get_item, key)]
        return holder, [(get_attribute, key)]
    if isinstance(source, Query) and source.function in {*_ABOUT_MEMBERS, *CLASS_QUERIES}:
        look_up = writer.routine(class_queries.look_up_answer)
        return source.arguments[0], [(look_up, class_memos.memo(source))]
    if isinstance(source, Query):
        return source.function, [(python_address("PyObject_CallObject"), source.arguments)]
    code = source.__code__
    match reference.kind:
        case Lookup.CODE:
            return source, [(writer.routine(captures.look_up_code), None)]
        case Lookup.GLOBAL:
            key = (sys.intern(name), cast(Any, source).__builtins__)
            return source.__globals__, [(writer.routine(captures.look_up_global), key)]
        case Lookup.ARGUMENT:
            return None, []
        case Lookup.CELL:
            cell = (source.__closure__ or ())[code.co_freevars.index(name)]
            return cell, [(python_address("PyCell_Get"), None)]
    if (position := code.co_varnames.index(name) - code.co_argcount) < 0:
        return source, [(get_attribute, "__defaults__"), (get_item, position)]
    return source, [(get_attribute, "__kwdefaults__"), (get_item, name)]


def by_identity(capture: Capture) -> Capture:
    """Return the capture, or for a library's member a quicker one: that it is still this object."""
    source = capture.reference.source
    if not isinstance(source, Query) or source.function is not describe_member:
        return capture
    module, name = source.arguments
    member = Reference(Query(getattr, (sys.modules.get(str(module)), name)), Lookup.QUERY)
    value = peek(member)
    if isinstance(value, Undefined) or ConstantSig(peek(capture.reference)) != capture.sig:
        return capture
    return Capture(member, ConstantSig(value))


def holders_of(artifact: Artifact) -> list[Reference]:
    """Return the paths of the global instances whose fields are captured."""
    found: dict[Reference, None] = {}
    for path in (x.reference for x in artifact.captures if position_of(x.reference) is None):
        holders = (
            replace(path, attributes=path.attributes[:n]) for n in range(len(path.attributes))
        )
        for holder in holders:
            cls = type(peek(holder))
            if kind_of_class(cls) is Kind.INSTANCE and cls.__dictoffset__:
                found[holder] = None
            if getter_of(cls, path.attributes[len(holder.attributes)]):
                break  # To go on might run the user's code.
    return list(found)


def _outer_scope(reference: Reference, root: object) -> object:
    """Return the last dict that the first look-up searches, if versions can tell its result."""
    is_global = reference.kind is Lookup.GLOBAL
    outer = cast(Any, reference.source).__builtins__ if is_global else root
    is_plain = type(root) is dict and type(outer) is dict
    is_member = isinstance(reference.source, Query) and _is_module_member(reference.source)
    return outer if captures.DICTS_HAVE_VERSIONS and is_plain and (is_global or is_member) else None


def _is_module_member(query: Query) -> bool:
    if query.function is not getattr:
        return False
    holder, key = query.arguments
    return type(holder) is ModuleType and key in vars(holder)
