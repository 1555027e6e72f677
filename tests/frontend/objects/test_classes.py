import abc
import functools
import math
import operator

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, remarks_of
from tests.support.structs import blocks
from tilery.remarks import Topic


class Shape(abc.ABC):
    SIDES = 0
    scale = 1.0

    def __init__(self, name):
        self.name, self.__calls = name, 0

    @abc.abstractmethod
    def area(self): ...

    def weight(self, density=2.0):
        self.__calls += 1
        return self.area() * density * self.scale + self.SIDES

    @property
    def calls(self):
        return self.__calls

    @calls.setter
    def calls(self, count):
        self.__calls = 10 * count

    @classmethod
    def unit(cls):
        return cls(1.0)

    @staticmethod
    def half(x):
        return x / 2


class Circle(Shape):
    def __init__(self, radius):
        super().__init__("circle")
        self.radius, self.__calls = radius, -1

    @tilery.jit
    def area(self):
        return math.pi * self.radius * self.radius


class Square(Shape):
    SIDES = 4

    def __init__(self, side):
        Shape.__init__(self, name="square")
        self.side = side

    def area(self):
        return self.side * self.side


class Padded(Shape):
    def weight(self, density=3.0):
        return super().weight(density) + 0.5

    @functools.cached_property
    def padding(self):
        self.calls += 1
        return self.half(self.area())


class PaddedSquare(Padded, Square):
    pass


def shapes(sizes):
    items = [Circle.unit(), PaddedSquare.unit()]
    for size in sizes:
        items.append(Circle(size) if size > 1 else Square(size))
    items[0].scale = 7.0
    weights = [item.weight() for item in items]
    padded, area = items[1], items[-1].area
    kinds = [isinstance(x, Square) + (type(x) is Square) + (x.name == "circle") for x in items]
    seen = [getattr(x, "side", -1.0) + hasattr(x, "radius") for x in items]
    del items[0].scale
    items.sort(key=operator.methodcaller("area"))
    largest = max(items, key=operator.attrgetter("SIDES"))
    return weights, padded.padding, padded.padding, padded.calls, area(), kinds, seen, largest.side


def test_inheritance_and_members():
    assert_same(shapes, np.array([0.5, 2.0, 0.25]))


@functools.total_ordering
class Vector:
    __slots__ = ("x", "y")

    def __init__(self, x, y):
        self.x, self.y = x, y

    def __add__(self, other):
        if not isinstance(other, Vector):
            return NotImplemented
        return Vector(self.x + other.x, self.y + other.y)

    def __radd__(self, other):
        return self if other == 0 else NotImplemented

    def __mul__(self, k):
        return Vector(self.x * k, self.y * k)

    __rmul__ = __mul__

    def __neg__(self):
        return self * -1

    def __abs__(self):
        return math.sqrt(self.x * self.x + self.y * self.y)

    def __bool__(self):
        return bool(self.x or self.y)

    def __eq__(self, other):
        return abs(self) == abs(other) if isinstance(other, Vector) else NotImplemented

    def __lt__(self, other):
        return abs(self) < abs(other)

    def __iter__(self):
        yield self.x
        yield self.y


def vectors(xs):
    total = Vector(0.0, 0.0)
    for x in xs:
        total += x * Vector(1.0, 2.0) + -total * 0.25
    other = sum(Vector(float(x), 1.0) for x in xs)
    x, y = max(total, other)
    return x, y, total >= other, total <= other, total != other, total == 1, not total, 3.0 in other


def test_operators_allocate_nothing():
    assert_same(vectors, np.arange(3.0))
    assert blocks(vectors, np.arange(3.0)) == 0


class Ring:
    def __init__(self, size):
        self.items, self.shift = [0] * size, 0

    def __len__(self):
        return len(self.items)

    def __getitem__(self, i):
        return self.items[(i + self.shift) % len(self)]

    def __setitem__(self, i, value):
        self.items[(i + self.shift) % len(self)] = value

    def __delitem__(self, i):
        del self.items[i]

    def __contains__(self, value):
        return self.items.count(value)

    def __iadd__(self, shift):
        self.shift += shift
        return self

    def __call__(self, x, *, times=1):
        return self[x] * times

    def __index__(self):
        return self.shift

    def __getattr__(self, name):
        return len(name)


def ring(n):
    alias = r = Ring(n)
    for i in range(n):
        r[i] += i
        r += 2
    del r[0]
    same = r is alias, r == alias, r == Ring(n), r != None  # noqa: E711
    return same, bool(r), 3 in r, r(1, times=3), list(map(r, range(3))), range(99)[r], r.absent


def test_containers_and_callable_objects():
    assert_same(ring, 5)


class Tree:
    def __init__(self, key):
        self.key, self.left, self.right = key, None, None

    def insert(self, key):
        side = "left" if key < self.key else "right"
        if getattr(self, side) is None:
            setattr(self, side, Tree(key))
        else:
            getattr(self, side).insert(key)

    def height(self):
        return 1 + max(
            self.left.height() if self.left else 0, self.right.height() if self.right else 0
        )


def tree(keys):
    root = Tree(0.5)
    for key in keys:
        root.insert(key)
    return root.height(), root.left.left.key


@pytest.mark.parametrize("count", [1, 50])
def test_recursive_structure(count):
    assert_same(tree, np.random.default_rng(0).random(count))


def mistakes(which):
    v = Vector(1, 2)
    if which == 0:
        Shape("abstract")
    elif which == 1:
        v.z = 1
    elif which == 2:
        return v + 1
    elif which == 3:
        del v.x
        return v.x
    elif which == 4:
        return hash(v)
    elif which == 5:
        return v[0]
    elif which == 6:
        return Square(1) < Square(2)
    elif which == 7:
        return Square().side
    return Square.absent


def test_mistakes_raise_as_in_python():
    for which in range(9):
        assert isinstance(assert_same(mistakes, which), Exception)


class Descriptor:
    def __get__(self, instance, owner):
        return 1


@pytest.mark.parametrize(
    ("members", "metaclass", "message"),
    [
        ({"__del__": lambda self: None}, type, "has __del__"),
        ({"__new__": lambda cls: 1}, type, "has __new__"),
        ({"__getattribute__": lambda self, name: 1}, type, "has __getattribute__"),
        ({}, type("Meta", (type,), {}), "has the metaclass Meta"),
        ({"x": Descriptor()}, type, "Odd.x cannot be compiled"),
    ],
)
def test_what_is_not_modelled_is_refused(members, metaclass, message):
    cls = metaclass("Odd", (), members)
    with pytest.raises(tilery.CompileError, match=message):
        tilery.njit(lambda: cls().x)()


def test_a_kernel_assigns_to_a_class():
    class Agent:
        born = 0

    def count():
        Agent.born += 2

    tilery.njit(count)()
    assert Agent.born == 2


def test_each_call_sees_changes_to_a_class():
    class Base:
        rate = 2

        def value(self):
            return self.rate * self.x

    class Model(Base):
        def __init__(self):
            self.x = 3

    def run():
        return Model().value()

    assert assert_same(run) == 6
    Base.rate = 5
    assert assert_same(run) == 15
    Model.rate = 7
    assert assert_same(run) == 21
    Base.value = lambda self: -self.x
    assert assert_same(run) == -3
    Model.x = property(lambda self: 9, lambda self, value: None)
    assert assert_same(run) == -9


class Wave:
    def __init__(self, u):
        self.u, self.new, self.time, self.force = u.copy(), u.copy(), 0, None

    def step(self, dt):
        self.force = self.u[2:] + self.u[:-2] - 2 * self.u[1:-1]
        self.new[1:-1] = self.u[1:-1] + dt * self.force
        self.u, self.new = self.new, self.u
        self.time += dt


def solve(u, steps):
    wave = Wave(u)
    for _ in range(steps):
        wave.step(0.25)
    return wave.u, wave.time


def test_a_solver_builds_no_array_for_a_field_that_is_not_read_again():
    u = np.arange(9.0) ** 2
    assert_same(solve, u, 5)
    remarks = remarks_of(solve, u, 5)
    assert all(x.done for x in remarks if x.topic in (Topic.INLINING, Topic.REBINDING))
    assert sum(x.topic is Topic.INLINING for x in remarks) >= 5


class Machine:
    def __init__(self):
        self.state = 1

    def one(self, k):
        for j in range(k % 3):
            self.state = (self.state * 3 + j) % 1009 if self.state % 2 else self.state // 2 + k

    def four(self, k):
        self.one(k), self.one(k + 1), self.one(self.state), self.one(-k)

    def sixteen(self, k):
        self.four(k), self.four(k + 1), self.four(self.state), self.four(-k)


def machine(k):
    m = Machine()
    m.sixteen(k), m.sixteen(m.state)
    return m.state


def test_a_struct_goes_on_the_heap_once_its_methods_are_too_large_to_inline():
    assert blocks(machine, 5) == 1


class Picky:
    def __mul__(self, k):
        return isinstance(k, int) or NotImplemented

    def __radd__(self, other):
        return -1

    def __eq__(self, other):
        return isinstance(other, float) + 5

    def __iter__(self):
        yield 0


def with_builtin_types(n):
    items = [n]
    items += Picky()
    return (
        items,
        Picky() * np.int32(n),
        np.float32(n) == Picky(),
        {"n": n} == Picky(),
        n + Picky(),
    )


def test_builtin_types_defer_to_an_instance():
    assert_same(with_builtin_types, 2)
