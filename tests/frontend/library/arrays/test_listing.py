"""docs/user/numpy.md lists just what compiles, under NumPy's own parameter names."""

import inspect
import re
from operator import attrgetter
from pathlib import Path

import numpy as np
import pytest

from tilery.frontend.core.registry import ATTRIBUTES, FUNCTIONS, METHODS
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
