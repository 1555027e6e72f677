"""Functions made from text, for tests that generate their kernels."""

import cmath
import functools
import itertools
import linecache
import math
import textwrap
from functools import cache
from itertools import count

import numpy as np

_numbers = count()


@cache
def define(text):
    """The function `f` that the text defines."""
    text, name = textwrap.dedent(text), f"<generated {next(_numbers)}>"
    linecache.cache[name] = (len(text), None, text.splitlines(keepends=True), name)
    modules = {module.__name__: module for module in (cmath, functools, itertools, math)}
    namespace = {"__name__": "generated", "np": np, **modules}
    exec(compile(text, name, "exec"), namespace)
    return namespace["f"]


def switch(parameters, expressions):
    """`f(which, ...)` returns one of the expressions, so that one compilation serves them all."""
    cases = "".join(f"    if which == {i}: return {e}\n" for i, e in enumerate(expressions))
    return define(f"def f(which, {parameters}):\n{cases}")
