"""Typed containers, jitclasses and structrefs."""

import heapq
import pickle

import numpy as np
import pytest

import tilery.numba as ours
from tests.numba.recorded import assert_as_recorded


def _lists(nb):
    """((ListType[int8]([-55, 44]), ListType[float64]([22.0, 1.0]), ListType[int8]([-44, 55]),
    ListType[Tuple(int64, float32)]([(1, 0.10000000149011612)]), True, -27.5),
    ListType[ListType[float64]]([[0.5, -4.5], [22.0, 1.0]]), -55, <class 'int'>, True, int8)
    """
    List, int8 = nb.typed.List, nb.int8

    @nb.njit
    def kernel(given, rows):
        given.append(300)
        given[0] += 1
        made = List()
        for item in given:
            made.append(item / 2)
        made.append(1)
        made.sort(reverse=True)
        heap = List.empty_list(int8)
        for item in given:
            heapq.heappush(heap, int8(-item))
        rows[0].append(np.asarray(made).sum())
        rows.append(made)
        return given, made, heap[:2], List([(1, np.float32(0.1))]), 44 in given, made.pop()

    given = List.empty_list(int8)
    given.append(200)
    rows = List([List([0.5])])
    result = kernel(given, rows)
    with pytest.raises(nb.TypingError):
        given.append(1.5)
    return result, rows, result[0][0], type(given[0]), type(result[1]) is List, given._dtype


def _dicts(nb):
    """((DictType[uint64,float32]<iv=None>({18446744073709551615: 0.10000000149011612}),
    DictType[float64,unicode_type]<iv=None>({1.5: a}), ListType[unicode_type]([a, b]), None,
    2), DictType[uint8,DictType[unicode_type,int64]<iv=None>]<iv=None>({2: {new: 5}, 1: {a: 1,
    b: 1}}), DictType[unicode_type,int64]<iv=None>({new: 5}), False)
    """
    Dict, List, types = nb.typed.Dict, nb.typed.List, nb.types

    @nb.njit
    def kernel(nested, words):
        counts = Dict.empty(types.unicode_type, types.int64)
        for word in words:
            counts[word] = len(word)
        nested[257] = counts
        nested[2]["new"] = nested[2].pop("old")
        seen = {}
        seen[1.5] = words[0]
        narrow = Dict.empty(key_type=types.uint64, value_type=types.float32)
        narrow[-1] = 0.1
        return narrow, seen, List(counts.keys()), narrow.get(3), len(nested)

    inner = Dict()
    inner["old"] = 5
    nested = Dict.empty(types.uint8, nb.typeof(inner))
    nested[2] = inner
    return kernel(nested, List(["a", "b", "a"])), nested, inner, 3 in nested


def _jitclass(nb):
    """((2, -126, 1.0, -248, 2), 4, <class 'int'>, True)"""
    link = nb.deferred_type()

    @nb.experimental.jitclass([("small", nb.int8), ("next", nb.optional(link))])
    class Node:
        weight: float

        def __init__(self, small, next):
            self.small, self.next = small, next
            self.weight = 1

        @property
        def double(self):
            return 2 * self.small

        @double.setter
        def double(self, value):
            self.small = value / 2

        @staticmethod
        def unit():
            return 1

        def __len__(self):
            return self.small

    link.define(Node.class_type.instance_type)

    @nb.njit
    def kernel(node):
        first = Node(130, node)
        node.small += first.unit()
        total, at = 0, first
        while at is not None:
            total += at.double
            at = at.next
        return first, total

    node = Node(257, None)
    first, total = kernel(node)
    seen = node.small, first.small, first.weight, total, len(first.next)
    first.next.double = 9
    return seen, node.small, type(node.small), isinstance(first, Node)


def _structref(nb):
    """(3, 6, array([1.]), True)"""
    structref = nb.experimental.structref

    @structref.register
    class TallyType(nb.types.StructRef):
        def preprocess_fields(self, fields):
            return tuple((name, nb.types.unliteral(type_)) for name, type_ in fields)

    class Tally(structref.StructRefProxy):
        def __new__(cls, count, data):
            return structref.StructRefProxy.__new__(cls, count, data)

        @property
        def count(self):
            return count_of(self)

    structref.define_proxy(Tally, TallyType, ["count", "data"])
    count_of = nb.njit(lambda self: self.count)

    @nb.extending.overload_method(TallyType, "bump")
    def _(self, by):
        def bump(self, by):
            self.count += by
            self.data[0] += 1

        return bump

    @nb.njit
    def kernel(tally):
        tally.bump(2.5)
        return Tally(tally.count * 2, tally.data)

    data = np.zeros(1)
    tally = Tally(1, data)
    made = kernel(tally)
    return tally.count, made.count, data, type(made) is Tally


@pytest.mark.filterwarnings("ignore:unsafe cast")
@pytest.mark.parametrize("scenario", [_lists, _dicts, _jitclass, _structref])
def test_as_numba(scenario):
    assert_as_recorded(scenario)


def test_an_empty_container_has_its_type_and_a_dict_is_typed():
    @ours.njit
    def kernel(items):
        total = 0
        for item in items:
            total += item
        return total, {1: 0.5, 2: 3}, {k: np.int8(k) for k in range(2)}

    assert list(map(repr, kernel(ours.typed.List.empty_list(ours.float32)))) == [
        "0.0",
        "DictType[int64,float64]<iv=None>({1: 0.5, 2: 3.0})",
        "DictType[int64,int8]<iv=None>({0: 0, 1: 1})",
    ]


def test_identity_and_pickling():
    table = ours.typed.Dict.empty(ours.int32, ours.float32[::1])
    table[1] = np.ones(2, np.float32)
    tables = ours.typed.List([table])
    assert ours.njit(lambda x: x[0])(tables) is table
    copy = pickle.loads(pickle.dumps(tables))
    assert ours.typeof(copy) is ours.typeof(tables)
    assert repr(copy) == repr(tables)
    with pytest.raises(ours.TypingError):
        table[2] = np.ones(2)
