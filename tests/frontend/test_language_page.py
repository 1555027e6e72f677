"""Keeps docs/user/language.md true."""

import importlib
import re
from pathlib import Path

import numpy as np
import pytest

from tests.frontend.sources import define
from tests.support.oracle import assert_same, compiled
from tilery import CompileError
from tilery.frontend.core.registry import METHODS, is_implemented
from tilery.frontend.core.values import RandomSource, Tuple
from tilery.frontend.objects.list_storage import List

PAGE = (Path(__file__).parents[2] / "docs" / "user" / "language.md").read_text(encoding="utf-8")
ARGS = (np.array([1.0, -2.0, 3.0, 4.0]), 3)
CLASSES = {"list": List, "tuple": Tuple, "numpy.random.Generator": RandomSource}


def tables(heading):
    found = re.findall(rf"^\| {re.escape(heading)} \|\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE)
    rows = (re.findall(r"^\| (.*) \| (.*) \|$", table, re.MULTILINE) for table in found)
    return [[(key.strip("`"), text.strip("`")) for key, text in table] for table in rows]


COMPILING, REFUSED = (dict(table).values() for table in tables("Feature | Example"))


@pytest.mark.parametrize("example", COMPILING)
def test_examples_that_compile(example):
    assert_same(define(f"def f(a, n):\n    {example}"), *ARGS)


@pytest.mark.parametrize("example", REFUSED)
def test_examples_that_do_not(example):
    with pytest.raises(CompileError):
        compiled(define(f"def f(a, n):\n    {example}"))(*ARGS)


@pytest.mark.parametrize(("module", "names"), *tables("Module | Functions"))
def test_functions(module, names):
    members = vars(importlib.import_module(module))
    listed = [name for name in names.split() if name in members]  # Some came with a later Python.
    assert listed == sorted(x for x in members if x[0] != "_" and is_implemented(members[x]))


@pytest.mark.parametrize(("cls", "names"), *tables("Class | Methods"))
def test_methods(cls, names):
    methods = (name for owner, name in METHODS if owner is CLASSES[cls])
    assert names.split() == sorted(name for name in methods if not name.startswith("_"))
