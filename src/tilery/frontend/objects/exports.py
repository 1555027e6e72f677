"""Sends lists and structs to Python.

A reference goes as it is, and the run-time library has the crossing function dump what it leads to.
A struct that is not on the heap goes as its fields, if Python gets it only once.
"""

from __future__ import annotations

from tilery.abi.crossing import is_twister
from tilery.abi.models.objects import ExportSig, FieldsSig
from tilery.frontend.core.boundary import Sent, cannot_send, send_items, sender
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.values import UNBOUND, Value
from tilery.frontend.objects.forms import FieldForm, form_of_family
from tilery.frontend.objects.given import as_python
from tilery.frontend.objects.heap_structs import InBlock
from tilery.frontend.objects.list_storage import List
from tilery.frontend.objects.structs import Struct, Tier
from tilery.ir.expressions import Expr
from tilery.ir.intrinsics import Intrinsic, intrinsic


@sender(List)
def _send_reference(b: Builder, value: Value, exact: bool, held: Expr) -> Sent:
    shadows, type_, thread = b.translation.shadows, value.value_type(), b.fresh("thread")
    shadows.sent.append((type_, b.translation.result is not None))
    b.emit(intrinsic(Intrinsic.THIS_THREAD, result=thread))
    layout, slots = type_.slots(), type_.pack(value)
    sig = ExportSig(shadows.number(type_), tuple(layout.values()))
    return sig, (thread, *(slots[key] for key in layout))


@sender(Struct)
def _send_struct(b: Builder, struct: Struct, exact: bool, held: Expr) -> Sent:
    form, translation = form_of_family(struct.family), b.translation
    if form is None:
        cannot_send(b, struct)
    if isinstance(struct.storage, InBlock):
        return _send_reference(b, struct, exact, held)
    if not isinstance(form, FieldForm) or is_twister(struct.cls) or _may_recur(b, struct):
        struct.address()
    assert isinstance(form, FieldForm)
    flattened = translation.shadows.flattened
    count = len(flattened)
    flattened.append(struct)
    fields = {key: x for key, x in form.contents(b, struct).items() if x != UNBOUND}
    sigs, slots = send_items(b, list(map(as_python, fields.values())), True, held)
    if translation.result is None:  # Only a cycle matters then.
        del flattened[count:]
    return FieldsSig(struct.cls, tuple(fields), sigs), slots


def _may_recur(b: Builder, struct: Struct) -> bool:
    """Return whether Python could get a mutable object twice, and would then need one for both."""
    translation = b.translation
    others = [x for x in translation.shadows.flattened if isinstance(x, Struct)]
    if struct.family.tier(translation) is not Tier.VALUE:
        return struct in others
    is_frozen = getattr(getattr(struct.cls, "__dataclass_params__", None), "frozen", False)
    if is_frozen or translation.result is None:
        return False
    return translation.shadows.is_dumping or any(x.family == struct.family for x in others)
