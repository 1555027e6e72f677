"""docs/user/numpy.md lists just what compiles, under NumPy's own parameter names."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

from tilery.frontend.core.registry import ATTRIBUTES, DELEGATES, FUNCTIONS, METHODS, is_implemented
from tilery.frontend.library.arrays.reductions import BINARY_UFUNCS
from tilery.frontend.library.scalars.ufuncs import RULES
from tilery.frontend.objects.array import Array

PAGE = (Path(__file__).parents[4] / "docs" / "user" / "numpy.md").read_text(encoding="utf-8")


def section(title):
    return PAGE.split(f"\n## {title}\n")[1].split("\n## ")[0]


def entry_of(function):
    """The overload that `arrays.definitions` registered, if any."""
    found = (overload.implementation for overload in FUNCTIONS.get(function, ()))
    return next((x for x in found if getattr(x, "__module__", "").endswith("definitions")), None)


def parameters_of(function):
    return list(inspect.signature(entry_of(function)).parameters.values())[1:]


LISTED = {
    attrgetter(name)(np): parameters
    for name, parameters in re.findall(r"`([\w.]+)\(([^)]*)\)`", section("Functions"))
}


def test_every_function_is_listed():
    def is_public(function):
        return (getattr(function, "__module__", None) or "").startswith("numpy")

    functions = {f for f in FUNCTIONS if is_public(f) and entry_of(f) and not inspect.ismethod(f)}
    assert {f for f in functions if not isinstance(getattr(f, "__self__", None), np.ufunc)} == set(
        LISTED
    )


@pytest.mark.parametrize("function", LISTED, ids=attrgetter("__name__"))
def test_parameters_are_as_listed_and_as_in_numpy(function):
    own = parameters_of(function)
    assert LISTED[function] == ", ".join("*" * (p.kind is p.VAR_POSITIONAL) + p.name for p in own)
    if not inspect.isfunction(inspect.unwrap(function)) and np.__version__ < "2.4":
        return  # older versions have no signatures for functions written in C
    theirs = list(inspect.signature(function).parameters.values())
    by_name = any(p.kind is p.VAR_KEYWORD for p in theirs)
    for position, parameter in enumerate(own):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD and function not in (
            np.arange,
            np.empty_like,
            np.astype,
        ):
            assert parameter.name == theirs[position].name
        elif parameter.kind is parameter.KEYWORD_ONLY and not by_name:
            assert parameter.name in {p.name for p in theirs}


def test_every_ufunc_is_listed():
    assert {
        getattr(np, name) for name in re.findall(r"`(\w+)`", section("Ufuncs").split("\n\n")[-1])
    } == set(RULES)


def test_every_attribute_and_method_is_listed():
    names = {name for cls, name in (*ATTRIBUTES, *METHODS) if cls is Array}
    assert set(re.findall(r"`(\w+)`", section("Attributes and methods"))) == names


def test_every_call_of_numpy_itself_is_listed():
    _, always, _, where_refused = section("Calls of NumPy itself").strip().split("\n\n")
    # The methods of ufuncs and of random generators are described elsewhere.
    functions = {f for f in DELEGATES if "." not in getattr(f, "__qualname__", "")}
    for text, is_defined in ((always, False), (where_refused, True)):
        listed = {attrgetter(name)(np) for name in re.findall(r"`([\w.]+)`", text)}
        assert listed == {f for f in functions if (f in FUNCTIONS) == is_defined}


MISSING = set(re.findall(r"`([\w.]+)`", section("Missing")))


@pytest.mark.parametrize("prefix", ["", "linalg.", "fft.", "emath.", "lib.stride_tricks."])
def test_every_public_function_compiles_or_is_listed_as_missing(prefix):
    def needs_definition(member):
        is_type = isinstance(member, type) and issubclass(member, np.generic | Exception)
        is_called = isinstance(member, np.ufunc) or member is np.errstate  # These need no entry.
        return callable(member) and not is_type and not is_called

    module = attrgetter(prefix[:-1])(np) if prefix else np
    names = (name for name in getattr(module, "__all__", dir(module)) if name[0] != "_")
    members = {prefix + name: getattr(module, name) for name in names}
    functions = {name for name, member in members.items() if needs_definition(member)}
    assert {name for name in functions if not is_implemented(members[name])} == MISSING & functions


def test_every_method_compiles_or_is_listed_as_missing():
    public = {name for name in dir(np.ndarray) if name[0] != "_"}
    missing = public - {name for cls, name in (*ATTRIBUTES, *METHODS) if cls is Array}
    assert missing == {name[1:] for name in MISSING if name[0] == "."} & public
    methods = {x for x in dir(np.ufunc) if x[0] != "_" and callable(getattr(np.add, x))}
    for name in methods - {"resolve_dtypes"}:
        assert all(is_implemented(getattr(ufunc, name)) for ufunc in BINARY_UFUNCS)
