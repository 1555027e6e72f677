"""Structured arrays, and records that are views of them."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tilery
from tests.support.oracle import assert_same, compiled, lowered
from tilery.ir.printer import show

INNER = [("tag", "i1"), ("time", "M8[s]")]
PACKED = np.dtype([("id", "i4"), ("x", ">f8"), ("v", "f8", (2,)), ("in", INNER), ("name", "S3")])
ALIGNED = np.dtype([("k", "i4"), ("x", "f8"), ("ok", "?")], align=True)


def packed():
    a = np.zeros(6, PACKED)
    a["id"], a["x"] = [3, 1, 2, 1, 3, 0], np.arange(6) / 2
    a["v"], a["name"] = np.arange(12).reshape(6, 2), [b"c", b"ab", b"b", b"a", b"", b"z"]
    return a


def aligned():
    return np.array([(k % 3, 5.0 - k, k > 2) for k in range(6)], ALIGNED)


def test_fields_are_views():
    def kernel(a):
        a["x"] += a["v"][:, 0] * 2
        for record in a:
            record["v"] *= record["x"]
            record["in"]["tag"] = record[0]
        a[1] = a[2]
        a[1:] = a[:-1]
        return a["x"], a[2], a["in"], a[::2], len(a), a.shape, a[1]["in"]["time"], a[a["id"] > 1]

    assert_same(kernel, packed()[::-1])


def test_records_are_views():
    def kernel(a):
        a[0] = (1, 2.5, True)
        k, x, ok = a[1]
        before, best, kept = a[2].copy(), a[0], []
        a[2]["x"] = 9
        for record in a:
            best = record if record["x"] > best["x"] else best
            kept.append(record)
        best["k"] = -1
        a[3], a[4] = a[4], a[3]
        total = 0.0
        for name in a.dtype.names:
            total += a[name][0]
        return k, x, ok, before, best, kept, a[3].item(), total, a[["x", "k"]], a != a[0]

    assert_same(kernel, aligned())


def test_a_record_crosses_as_a_view():
    def kernel(a, one):
        a.x *= 2
        a[0].k = one["k"]
        one["x"] = 77
        return a[1], a[a.k > 0]

    a = aligned()
    record, picked = compiled(kernel)(a.view(np.recarray), a[2])
    record.x = -1
    assert a.tolist()[:3] == [(2, 10.0, False), (1, -1.0, False), (2, 77.0, False)]
    assert type(picked) is np.recarray and picked.x.tolist() == [10, 8, 77, 2, 0]


def test_new_arrays():
    def kernel(a, n):
        new = np.zeros(n, ALIGNED)
        new[1:] = a[1]
        new[new["k"] == 0] = (7, 1, 1)
        pairs = np.array([(i, i / 2) for i in range(n)], dtype=[("a", "i2"), ("b", float)])
        listed = np.array([(1, 2.0, True), (2, 3, False)], ALIGNED)
        return new, pairs, listed, np.concatenate((a, new)), np.delete(a, 1), a.reshape(2, -1).T

    assert_same(kernel, aligned(), 3)


def strings(a, name):
    new = np.array([(name, b"too long"), ("é€", "b")], [("u", "U3"), ("s", "S2")])
    a[0]["name"] = new[0]["s"]
    return new, new[1]["u"], new[0].item(), a["name"] == b"a", a[1]["name"] < b"b", a["name"]


def test_fields_of_strings():
    assert repr(assert_same(strings, packed(), "ab")) == repr(strings(packed(), "ab"))


def new_strings(a):
    made, ordered = np.full((2, 3), "long enough", a.dtype), a.copy()
    made[1] = a[:3]
    ordered.sort()
    blank = np.zeros(np.size(a), "S2")
    blank[1:].fill(b"U1")
    windows = as_strided(a, (3, 2), (a.strides[0], a.strides[0]))
    return made.T.ravel(), ordered.reshape(2, 2), blank, windows, np.zeros_like(made)


def test_arrays_of_strings_are_made_and_reshaped():
    assert_same(new_strings, np.array(["pear", "", "é€", "fig"]))


def test_aligning_stores_names_no_freed_block():
    program, _ = lowered(strings, packed(), "ab", cpu="avx512")  # This verifies each pass.
    assert "head" in show(program)


def test_other_fields_break_ties():
    assert_same(lambda a: np.sort(a, order="id"), packed()[["name", "id"]])


def test_fields_do_not_overlap():
    def kernel(a, dt):
        a["x"] += a["v"] * dt

    a = np.ones(9, [("x", "f8"), ("v", "f8")])
    assert_same(kernel, a, 0.5)
    program, _ = lowered(kernel, a, 0.5)
    assert "allocate array" not in show(program)


def test_overlapping_fields_and_arguments():
    def kernel(a, v):
        a["x"] += a["y"][::-1]
        for i in range(1, len(a)):
            a[i]["x"] += v[i - 1]

    a = np.zeros(40, {"names": ["x", "y"], "formats": ["i8", "i8"], "offsets": [0, 0]})
    a["x"] = np.arange(40)
    assert_same(kernel, a, a["y"])


@pytest.mark.parametrize("offset", [0, 4, 8, 12, 16])
def test_fields_as_separate_arguments(offset):
    def kernel(x, v):
        x += v * 2

    memory = np.arange(4000).astype(np.uint8)
    assert_same(kernel, *(np.ndarray(200, "i8", memory, start, (16,)) for start in (offset, 0)))


def test_writes_to_unaligned_fields_are_undone():
    def kernel(a, places, h):
        for i in places:
            a[i]["x"] += 0.1
            a[i]["tag"] += 1
            a[i]["y"] += 0.3
        return h * h

    got = np.zeros(500, [("x", "f8"), ("tag", "i1"), ("y", "f8"), ("pad", "V7")])
    want, places = got.copy(), np.arange(900) * 7 % 500
    assert tilery.jit(kernel)(got, places, 2**40) == kernel(want, places, 2**40)
    assert got.tobytes() == want.tobytes()


def test_objects_are_never_copied():
    def double(a):
        a["x"] *= 2

    a = np.array([(1.0, [1])], [("x", "f8"), ("o", object)])
    compiled(double)(a)
    assert a.tolist() == [(2.0, [1])]
    for kernel in (lambda a: a.copy(), lambda a: a[0]["o"], lambda a: a.view("u1")):
        with pytest.raises(tilery.CompileError, match="object"):
            compiled(kernel)(a)


def test_renamed_fields_get_new_code():
    kernel, a = compiled(lambda a: a[0]["x"]), np.array([(1, 2)], [("x", "i8"), ("y", "i8")])
    assert kernel(a) == 1
    a.dtype.names = ("y", "x")
    assert kernel(a) == 2


def test_a_dtype_has_no_identity():
    with pytest.raises(tilery.CompileError, match="is"):
        compiled(lambda a: a.dtype is ALIGNED)(aligned())


def test_numpys_errors():
    def too_few(a):
        a[0] = (1, 2)

    assert isinstance(assert_same(too_few, aligned()), ValueError)
    assert isinstance(assert_same(lambda a: a["z"], aligned()), ValueError)
    assert isinstance(assert_same(lambda a: a[6], aligned()), IndexError)


def test_shuffle_moves_whole_records():
    def kernel(a):
        np.random.default_rng(1).shuffle(a)

    assert_same(kernel, aligned())


@pytest.mark.parametrize("dtype", [">U3"])
def test_an_array_of_strings_is_an_argument(dtype):
    def f(words):
        words[1] = words[0]
        return [len(word) for word in words], words[-1], words[1:], np.argsort(words)

    assert_same(f, np.array(["abc", "", "b", "skip", "a"], dtype)[::2])
