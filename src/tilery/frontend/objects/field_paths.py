"""Makes a capture of each field of an argument or a global that the program never assigns.

`self.u` is then as good as an array argument, and `config.steps` as a number. The program is first
taken to assign no field. If it turns out to assign one, it is translated again.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from tilery.abi.classes import MemberKind, kind_of, owner_of
from tilery.abi.crossing import Kind, is_twister, kind_of_class
from tilery.abi.introspection import is_tuple
from tilery.abi.lookup_log import Undefined, peek
from tilery.abi.references import Lookup, Reference
from tilery.abi.signature import UnsupportedTypeError, sig_of
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import current
from tilery.frontend.core.latest import MODES, latest
from tilery.frontend.core.refreshes import refresh
from tilery.frontend.core.values import Value
from tilery.frontend.objects.array import Array
from tilery.frontend.objects.forms import FIELD_FORMS
from tilery.frontend.objects.heap_structs import InBlock
from tilery.frontend.objects.held import Held
from tilery.frontend.objects.structs import Struct
from tilery.runtime import draws


@dataclass(frozen=True)
class AtPath(InBlock):
    """A shadow to which a path of attributes is known to lead. A join forgets that."""

    path: Reference = field(compare=False)

    def get(self, b: Builder, name: str) -> Value:
        holder, inner = current(b, self.path), _extended(self.path, name)
        if (type(holder), name) in b.translation.shadows.assigned:
            return super().get(b, name)
        if b.translation.watched.in_exit_test and self._holds_mode(holder, name):
            b.draft.items += refresh(b, b.loc, has_flag=True)  # No load shows that the loop waits.
            return super().get(b, name)
        if not _is_stored(holder, name):
            return super().get(b, name)
        if _is_as_good_as_captured(peek(inner), inner):
            _assume_unassigned(b, type(holder), inner)
            return at_path(latest(b, inner), inner)
        value = super().get(b, name)
        if (found := at_path(value, inner)) is not value:
            _assume_unassigned(b, type(holder), inner)
        return found

    def set(self, b: Builder, name: str, value: Value) -> None:
        holder, inner = current(b, self.path), _extended(self.path, name)
        is_captured = inner in b.captured and inner in b.translation.shadows.unassigned
        is_unchanged = is_captured and isinstance(value, Array) and b.captured[inner][0] is value
        if not is_unchanged or (type(holder), name) in b.translation.shadows.assigned:
            super().set(b, name, value)  # `self.u += 1` leaves `u` the array that it was.

    def _holds_mode(self, holder: object, name: str) -> bool:
        if isinstance(holder, dict):
            form = FIELD_FORMS[self.family.kind]
            return isinstance(holder.get(form.key_of(self.family, name), 0), MODES)
        return _is_stored(holder, name) and isinstance(getattr(holder, name), MODES)


def at_path(value: Value, path: Reference) -> Value:
    """Return a value that has just been read there, with that path if it has fields."""
    if isinstance(value, Held):
        return replace(value, path=path)
    if not (isinstance(value, Struct) and isinstance(storage := value.storage, InBlock)):
        return value
    if storage.translation.shadows.reader_of(path):
        return value
    is_plain = value.family.kind in FIELD_FORMS and not owner_of(value.cls, "__getattr__")
    if not is_plain or is_twister(value.cls) or type(peek(path)) is not value.cls:
        return value
    fields = storage.translation, storage.family, storage.reference, storage.block
    return replace(value, storage=AtPath(*fields, path))


def needs_shadow(b: Builder, holder: Reference, name: str) -> bool:
    """Return whether an attribute of a global object cannot simply be captured."""
    if any(map(b.translation.shadows.reader_of, (holder, _extended(holder, name)))):
        return True
    cls = type(peek(holder))
    if kind_of_class(cls) is not Kind.INSTANCE:
        return False
    owner = owner_of(cls, name)
    is_code = owner and kind_of(owner, name) in _COMPILED
    if is_code or (cls, name) in b.translation.shadows.assigned:
        return True
    _assume_unassigned(b, cls, _extended(holder, name))
    return False


_COMPILED = (MemberKind.METHOD, MemberKind.CLASS_METHOD, MemberKind.PROPERTY, MemberKind.GENERATED)


def _extended(reference: Reference, name: str) -> Reference:
    return replace(reference, attributes=(*reference.attributes, name))


def _is_stored(holder: object, name: str) -> bool:
    owner = owner_of(type(holder), name)
    if owner and kind_of(owner, name) is MemberKind.SLOT:
        return hasattr(holder, name)
    return name in getattr(holder, "__dict__", ())


def _is_as_good_as_captured(value: object, path: Reference) -> bool:
    """Return whether a value refers to no mutable object, and needs no code of its own."""
    if is_tuple(value):
        return all(not draws.is_generator(x) and _is_as_good_as_captured(x, path) for x in value)
    if isinstance(value, Undefined) or kind_of_class(type(value)):
        return False
    if isinstance(value, str | bytes) and path.kind is Lookup.ARGUMENT:
        return False  # A captured string is compiled in, and each instance may have another.
    try:
        return draws.is_generator(value) or bool(sig_of(value))
    except UnsupportedTypeError:
        return False


def may_capture(b: Builder, cls: type, path: Reference) -> bool:
    """Return whether a stored attribute of an instance of the class is taken never to change."""
    if (cls, path.attributes[-1]) in b.translation.shadows.assigned:
        return False
    if is_good := _is_as_good_as_captured(peek(path), path):
        _assume_unassigned(b, cls, path)
    return is_good


def _assume_unassigned(b: Builder, cls: type, path: Reference) -> None:
    b.translation.shadows.unassigned[path] = cls


def review_paths(b: Builder) -> None:
    """Note the fields that the program has assigned after all, which makes the attempt stale."""
    translation, shadows = b.translation, b.translation.shadows
    find = translation.representative
    classes = {find(getattr(x, "site", None)): y.shape.cls for y, x in shadows.types.items()}
    shadows.assigned |= {(classes.get(find(site)), name) for site, name in shadows.writes}
    for path, cls in list(shadows.unassigned.items()):
        if (cls, path.attributes[-1]) in shadows.assigned:
            del shadows.unassigned[path]
            translation.is_stale, depth = True, len(path.attributes)
            for x in [
                x
                for x in translation.captures
                if replace(x, attributes=x.attributes[:depth]) == path
            ]:
                del translation.captures[x]
                translation.watched.captures.pop(x, None)
