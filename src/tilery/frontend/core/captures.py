"""Globals, closure cells and defaults are hidden arguments, which are read anew at each call.

So is whatever else the compiler learns from an object of the user's, through `query`.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import replace
from types import FunctionType, ModuleType
from typing import Any, NoReturn

from tilery.abi.crossing import Kind, is_twister, kind_of_class
from tilery.abi.introspection import changeable_parts, class_member, failure_of
from tilery.abi.lookup_log import Undefined, is_undefined, log_capture, look_up, look_up_query, peek
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.long_tuples import LongTupleSig
from tilery.abi.models.texts import TextSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.patches import describe_member, with_patches
from tilery.abi.references import Capture, Lookup, Query, Reference
from tilery.abi.signature import Sig, UnsupportedTypeError, sig_of
from tilery.frontend.core import boundary
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.plain_code import code_behind, is_plain, is_users
from tilery.frontend.core.translation import Restart
from tilery.frontend.core.values import NONE, RandomSource, Scalar, Static, Tuple, Value, constant
from tilery.runtime import draws

# A function runs the special method of its own name, and perhaps these.
_ALSO_RUN = {
    "bool": ("len",),
    "ne": ("eq",),
    "lt": ("gt",),
    "gt": ("lt",),
    "le": ("ge",),
    "ge": ("le",),
}

NEEDS_CONSTANT = "must be an integer that is known at compile time"


def _name(reference: Reference) -> str:
    return ".".join((reference.name, *reference.attributes))


def current(b: Builder, reference: Reference) -> object:
    """Return a reference's value, or emit Python's error for as long as it has none."""
    source = reference.source
    parts = source, reference.kind.name, reference.name, reference.attributes
    if reference.attributes and _runs_code(*parts):
        look_up_query(_runs_code, *parts)
        _refuse_code(b, f"reading '{_name(reference)}'")
    if not isinstance(value := look_up(reference), Undefined):
        return value
    if isinstance(source, Query):
        b.refuse(value.message, "Define it before the kernel's first call.")
    capture(b, Reference(Query(is_undefined, parts), Lookup.QUERY, _name(reference)))
    b.fail(value.error, value.message)


def _runs_code(source: Any, kind: str, name: str, attributes: tuple[str, ...]) -> bool:
    """Return whether an attribute of the reference with these parts runs code that is not plain."""
    if not isinstance(source, FunctionType) or source.__module__ == draws.__name__:
        return False
    for count, attribute in enumerate(attributes):
        holder = peek(Reference(source, Lookup[kind], name, attributes[:count]))
        if isinstance(holder, ModuleType):  # A package may import a part on its first use.
            hasattr(holder, attribute)
        if not all(is_plain(code, holder) for code in code_behind(holder, attribute)):
            return True
    return False


def _refuse_code(b: Builder, what: str) -> NoReturn:
    b.refuse(
        f"{what} runs code that may give another result at each use",
        "Do it once outside the kernel, or use a property, which is compiled.",
    )


def member(b: Builder, module: ModuleType, name: str) -> Value:
    """Return a member of a library as a constant. Each call checks that it has not been patched."""
    label = f"{module.__name__}.{name}"
    found = Query(describe_member, (module.__name__, name))
    if capture(b, Reference(found, Lookup.QUERY, label)) == NONE:
        b.fail(AttributeError, f"module '{module.__name__}' has no attribute '{name}'")
    with with_patches():
        value = getattr(module, name)
    return constant(value)


def is_global_object(b: Builder, reference: Reference) -> bool:
    """Return whether its attributes can be captured by themselves, as those of settings are."""
    if b.translation.shadows.reader_of(reference):
        return False
    value = current(b, reference)
    if kind := kind_of_class(type(value)):
        return kind is Kind.INSTANCE and not is_twister(type(value))
    try:
        sig_of(value)
    except UnsupportedTypeError:
        return hasattr(value, "__dict__") or hasattr(value, "__slots__")
    return False


def capture(b: Builder, reference: Reference) -> Value:
    if reference not in b.captured:
        if draws.is_generator(current(b, reference)):
            state = replace(reference, attributes=(*reference.attributes, *draws.STATE))
            return RandomSource((capture(b, state),))
        captures = b.translation.captures
        if reference not in captures:
            captures[reference] = _sig(b, reference)
        log_capture(Capture(reference, captures[reference]))
        value, variables = boundary.receive(b, captures[reference], _name(reference))
        if isinstance(value, Static):
            value = replace(value, reference=reference)
        b.captured[reference] = value, variables
    return b.captured[reference][0]


def query(b: Builder, function: Callable[..., object], *objects: object, name: str = "") -> Value:
    """Return what a function gives for these objects, or raise what it raises.

    Each call of the kernel checks that the function still does so.
    """
    if not list(changeable_parts(objects)):
        return constant(function(*objects))
    name = name or f"{function.__name__}()"
    if not all(is_plain(code, holder) for code, holder in _code_run_by(function, objects)):
        _refuse_code(b, f"'{name}'")
    try:
        with with_patches():
            function(*objects)
    except Exception:
        capture(b, Reference(Query(failure_of, (function, *objects)), Lookup.QUERY, name))
        raise
    return capture(b, Reference(Query(function, objects), Lookup.QUERY, name))


def _code_run_by(
    function: Callable[..., object], objects: tuple[object, ...]
) -> Iterator[tuple[FunctionType, object]]:
    """Yield the user's code that a query may run, each with the object that it belongs to."""
    if function is getattr or function is hasattr:
        yield from ((code, objects[0]) for code in code_behind(objects[0], str(objects[1])))
        return
    name = function.__name__.strip("_")
    is_text = function in (str, format, str.format, operator.mod)
    names = ("str", "repr", "format") if is_text else (name, f"r{name}", *_ALSO_RUN.get(name, ()))
    for holder in changeable_parts(objects):
        methods = (class_member(type(holder), f"__{special}__") for special in names)
        yield from ((code, holder) for code in methods if is_users(code))


def _sig(b: Builder, reference: Reference) -> Sig:
    value = current(b, reference)
    if reference.kind == Lookup.CODE or (
        type(value) is int and isinstance(constant(value), Static)
    ):
        return ConstantSig(value)
    try:
        sig = sig_of(value)
    except UnsupportedTypeError as error:
        b.refuse(f"'{_name(reference)}' is {error.description}", error.hint)
    is_answer = reference.kind == Lookup.QUERY and not reference.attributes
    if not is_answer and reference.spelling in b.translation.texts.varying:
        return sig.generalised()
    return _with_pinned(sig, value, (int, bool, str, bytes) if is_answer else ())


def _with_pinned(sig: Sig, value: object, classes: tuple[type, ...]) -> Sig:
    """Return the `Sig` with short strings and these classes as constants, to prune branches."""
    if isinstance(sig, TupleSig) and isinstance(value, tuple):
        items = zip(sig.items, value, strict=True)
        return replace(sig, items=tuple(_with_pinned(*item, classes) for item in items))
    is_short = isinstance(sig, TextSig) and sig.sample is not None
    return ConstantSig(value) if is_short or type(value) in classes else sig


def known_int(b: Builder, value: Value, what: str) -> int:
    """Return an int that the compiler itself needs, such as an axis.

    Raise Restart to compile a global in for it, and CompileError if it is not known.
    """
    if isinstance(value, Scalar) and value.is_integral:
        if value.constant is not None:
            return int(value.constant)
        pin(b, value)
    b.refuse(
        f"{what} {NEEDS_CONSTANT}",
        "Write it as a literal, a global or a closure's variable.",
    )


def pin(b: Builder, value: Value, *, arguments: bool = False) -> None:
    """Raise Restart to compile in an int or a bool that is a global, or one of the `arguments`."""
    captures = b.translation.captures
    for reference, given in b.arguments.items() if arguments else ():
        if given == value and value.cls in (int, bool, str) and reference not in captures:
            captures[reference] = ConstantSig(current(b, reference))
            raise Restart
    if not isinstance(value, Scalar) or value.constant is not None:
        return
    for reference, (found, _) in b.captured.items():
        if _holds(found, value):
            pinned = _pinned(found, captures[reference], current(b, reference), value)
            if pinned != captures[reference]:
                captures[reference] = pinned
                raise Restart


def _holds(value: Value, wanted: Scalar) -> bool:
    if isinstance(value, Tuple):
        return any(_holds(item, wanted) for item in value.items)
    return value == wanted


def _pinned(value: Value, sig: Sig, actual: object, wanted: Scalar) -> Sig:
    if isinstance(sig, LongTupleSig) and sig.item.python and _holds(value, wanted):
        sig = TupleSig(sig.parts)
    if isinstance(value, Tuple) and isinstance(sig, TupleSig) and isinstance(actual, tuple):
        items = zip(value.items, sig.items, actual, strict=True)
        return replace(sig, items=tuple(_pinned(*item, wanted) for item in items))
    return ConstantSig(actual) if value == wanted and type(actual) in (int, bool) else sig
