import copy
import dataclasses
from dataclasses import KW_ONLY, InitVar, dataclass, field, replace
from typing import ClassVar

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same
from tests.support.structs import blocks


@dataclass(frozen=True, order=True, slots=True)
class Point:
    x: float
    y: float = 0.0
    label: int = field(default=7, compare=False, init=False)


@dataclass
class Body:
    UNIT: ClassVar[float] = 2.0
    at: Point
    scale: InitVar[float] = 1.0
    trail: list = field(default_factory=list)
    _: KW_ONLY
    mass: float = 1.0
    weight: float = field(init=False)

    def __post_init__(self, scale):
        self.weight = self.mass * scale * self.UNIT


@dataclass(eq=False)
class Charged(Body):
    charge: int = -1


@dataclass
class Link:
    value: int
    rest: "Link | None" = None


def points(xs):
    best = Point(0.0)
    for x in xs:
        best = max(best, replace(best, y=x))
    return best.y, best.label, best == Point(0.0, 2.0), best != Point(1.0), best <= best, best == 1


def test_frozen_instances_are_values():
    assert_same(points, np.arange(3.0))
    assert blocks(points, np.arange(3.0)) == 0


def bodies(n):
    first, second = Body(Point(1.0), mass=3.0), Charged(Point(1.0), 5.0)
    first.trail.append(n)
    chain = other = None
    for i in range(n):
        chain, other = Link(i, chain), Link(i % 3, other)
    heavier = replace(second, mass=2.0, charge=n)
    facts = dataclasses.is_dataclass(first), first == second, chain == other
    return first.weight, second.weight, second.trail, heavier.weight, heavier.charge, facts


def test_defaults_inheritance_and_recursion():
    assert_same(bodies, 3)
    assert_same(bodies, 5)


def mistakes(which):
    p = Point(1.0)
    if which == 0:
        p.x = 2.0
    elif which == 1:
        del p.y
    elif which == 2:
        replace(p, label=1)
    elif which == 3:
        return Body(p) < Body(p)
    elif which == 4:
        return hash(Body(p))
    return Point(1.0, 2.0, 3).x


def test_mistakes_raise_as_in_python():
    for which in range(6):
        assert isinstance(assert_same(mistakes, which), Exception)


@dataclass
class Cell:
    values: np.ndarray
    rows: list
    partner: "Cell | None" = None


def copies(n):
    first = Cell(np.zeros(n), [[1], [2, 3]])
    first.partner = Cell(np.ones(n), [], first)
    shallow, (deep, partner, point) = (
        copy.copy(first),
        copy.deepcopy((first, first.partner, Point(1.0))),
    )
    table = {n: [n], n + 1: [0]}
    tables = copy.copy(table), copy.deepcopy(table)
    first.values[0] = 5.0
    first.rows[1].append(4)
    table[n].append(0)
    shared = deep.partner is partner, partner.partner is deep, shallow.partner is first.partner
    return (
        shallow.values,
        shallow.rows,
        deep.values,
        deep.rows,
        shared,
        point.label,
        len(tables[0][n]),
        len(tables[1][n]),
    )


def test_copies_keep_sharing_and_cycles():
    assert_same(copies, 2)


def test_a_deep_copy_of_a_shared_list_is_a_limit():
    def rows(n):
        grid = copy.deepcopy([[0]] * n)
        grid[0][0] = 1
        return grid[-1][0]

    with pytest.raises(tilery.UnsupportedValueError, match="meets twice"):
        tilery.njit(rows)(2)
    assert tilery.jit(rows)(2) == 1


def taken_apart(n):
    body, settings = Body(Point(1.0), trail=[Point(2.0)]), {}
    for name in ["x", "y"][:n]:
        settings[name] = 5.0
    total = sum(getattr(body.at, x.name) for x in dataclasses.fields(Point))
    inner = dataclasses.asdict(body)["trail"][0]["x"]
    return (
        dataclasses.astuple(body),
        inner,
        total,
        repr(Point(**settings)),
        isinstance(body, Point | Body),
    )


def test_fields_by_name():
    for n in range(3):
        assert_same(taken_apart, n)
