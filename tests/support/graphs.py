"""Compares a kernel with its function on graphs of mutable objects, their identities included."""

from collections import deque

import numpy as np

from tests.support.oracle import compiled
from tilery import CompileError
from tilery.abi.crossing import kind_of_class
from tilery.api.specialise import library
from tilery.errors import InternalError


def outline(roots):
    """Return the contents of all that the roots lead to, with each object as its number."""
    numbers, objects, lines = {}, [], []

    def name(value):
        if isinstance(value, tuple):
            return type(value).__name__, *map(name, value)
        if not (kind_of_class(type(value)) or isinstance(value, np.ndarray)):
            is_plain = isinstance(value, int | float | complex | str | bytes | np.generic)
            return repr(value) if is_plain or value is None else type(value).__name__
        if id(value) not in numbers:
            numbers[id(value)] = len(objects)
            objects.append(value)
        return numbers[id(value)]

    lines.append(name(tuple(roots)))
    for value in objects:
        if isinstance(value, np.ndarray):
            parts = value.dtype, value.tolist()
        elif isinstance(value, dict):
            parts = name((*value.items(), getattr(value, "default_factory", None)))
        elif isinstance(value, set | frozenset) and any(type(x) is str for x in value):
            parts = sorted(map(repr, value))
        elif isinstance(value, list | deque | set | frozenset):
            parts = name((*value, getattr(value, "maxlen", None)))
        else:
            slots = [x for x in getattr(value, "__slots__", ()) if hasattr(value, x)]
            fields = {x: getattr(value, x) for x in slots} | getattr(value, "__dict__", {})
            parts = name(tuple(fields.items()))
        lines.append((type(value).__name__, parts))
    return lines, objects


def assert_same_graph(function, make_arguments, calls=1, **options):
    """Call the function and its kernel so many times, each on arguments of its own.

    Return the kernel.
    """
    kernel, outcomes, leaked = compiled(function, **options), [], library().leaked_blocks
    for run in (function, kernel):
        arguments = make_arguments()
        _, before = outline(arguments)
        results = []
        for _ in range(calls):
            try:
                results.append(run(*arguments))
            except (CompileError, InternalError):
                raise
            except Exception as error:
                results.append(type(error).__name__)
        outcomes.append(outline((*results, *before))[0])
    assert outcomes[1] == outcomes[0]
    assert library().leaked_blocks == leaked
    return kernel
