"""Describes a graph of mutable objects, so that two can be compared, their identities included."""

from collections import deque
from dataclasses import fields, is_dataclass

import numpy as np

from tilery.abi.crossing import Kind, kind_of_class


def outline(roots):
    """Return the contents of all that the roots lead to, with each object as its number."""
    numbers, objects, lines = {}, [], []

    def name(value):
        if isinstance(value, tuple):
            return type(value).__name__, *map(name, value)
        if _is_frozen(value):  # Like a tuple, it need not keep its identity.
            return type(value).__name__, *(name(getattr(value, x.name)) for x in fields(value))
        if not (kind_of_class(type(value)) or isinstance(value, np.ndarray)):
            is_plain = isinstance(value, int | float | complex | str | bytes | np.generic)
            return repr(value) if is_plain or value is None else type(value).__name__
        if id(value) not in numbers:
            numbers[id(value)] = len(objects)
            objects.append(value)
        return numbers[id(value)]

    def name_in_set(value):
        """Number no new object, since the order is by chance."""
        if kind_of_class(type(value)) is Kind.INSTANCE and not _is_frozen(value):
            return f"{type(value).__name__} {numbers.get(id(value))}"
        return repr(value)

    lines.append(name(tuple(roots)))
    for value in objects:
        if isinstance(value, np.ndarray):
            parts = value.dtype, repr(value.tolist())
        elif isinstance(value, dict):
            parts = name((*value.items(), getattr(value, "default_factory", None)))
        elif isinstance(value, set | frozenset) and not _are_numbers(value):
            parts = sorted(map(name_in_set, value))
        elif isinstance(value, list | deque | set | frozenset):
            parts = name((*value, getattr(value, "maxlen", None)))
        else:
            slots = [x for x in getattr(value, "__slots__", ()) if hasattr(value, x)]
            attributes = {x: getattr(value, x) for x in slots} | getattr(value, "__dict__", {})
            parts = name(tuple(attributes.items()))
        lines.append((type(value).__name__, parts))
    return lines, objects


def _is_frozen(value):
    return is_dataclass(value) and value.__dataclass_params__.frozen


def _are_numbers(items):
    """Return whether a set of these must have CPython's order."""
    numbers = int | float | complex | np.number
    return all(_are_numbers(x) if isinstance(x, tuple) else isinstance(x, numbers) for x in items)
