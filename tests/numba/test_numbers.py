"""Numbers follow Numba's rules in whole functions: literals, joins, stores and results."""

import math

import numba
import numpy as np
import pytest

import tilery.numba


def assert_alike(actual, expected):
    assert type(actual) is type(expected), (actual, expected)
    if isinstance(expected, tuple | list):
        assert len(actual) == len(expected)
        for pair in zip(actual, expected, strict=True):
            assert_alike(*pair)
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)


def check(function, *calls, signature=(), **options):
    ours, theirs = (x.njit(*signature, **options)(function) for x in (tilery.numba, numba))
    for args in calls:
        assert_alike(ours(*args), theirs(*args))


def test_narrow_numbers_are_widened():
    def f(x, y, z):
        squares, total, low = 0.0, 0, z[0]
        for i in range(len(x)):
            squares += (x[i] - y[i]) ** 2
            total += z[i]
            low = min(low, z[i] * 2)
        return squares, total, low, x[0] - y[0], -x[1], z[0] ** 3, math.sqrt(z[1]), sum(x), sum(z)

    x = np.array([3, 200, 255], np.uint8)
    check(f, (x, x[::-1].copy(), np.array([0.1, 1e8, 0.3], np.float32)))


def test_literals_are_what_cpython_has_folded():
    def f(n, u):
        h = 14695981039346656037
        for _ in range(3):
            h = (h ^ u) * np.uint64(1099511628211)
        return h, 2**-1, n**-1, (1 << 63) + u, 2**64 - 1, n * 2**62, -(2**63) // (n - 5), 7 / 2 * n

    check(f, (4, np.uint64(9)))


def test_types_are_unified_where_paths_meet():
    def f(x, u, n):
        if n == 0:
            return 0, True, None
        pair = (x, 1) if n > 1 else (1, u)
        if n == 3:
            return pair[0] / 3, 2, u
        return pair[0] * x, pair[1], n or 2.5

    check(f, *((np.float32(0.1), np.uint64(2**63 + 1), n) for n in range(4)))


def test_lists_have_one_type_and_hold_pythons_numbers():
    def f(a):
        grown, whole = [1], [1, 2]
        grown.append(a[0])
        whole[0] = 2.75
        maybe = [a[0]] if len(a) else None
        return (
            grown,
            maybe,
            whole,
            [1, 2.5],
            [x * x for x in a],
            [[(a[0], np.uint64(1))]],
            [x + 1 for x in a],
        )

    check(f, (np.array([0.1, 3], np.float32),))


def test_stores_and_casts_narrow():
    def f(n, x):
        small, single = np.zeros(4, np.int8), np.zeros(1, np.float32)
        small[0], small[1], small[2:] = n, x, n + 1
        small[0] += n
        single[0] = 2**53 + 2**29 + n // n
        return small, single, np.uint8(n), np.int32(x), np.uint16(-n), int(x), round(x), round(x, 1)

    check(f, (1000, -7.75))


def test_a_signature_has_the_type_of_a_result_before_it_is_boxed():
    kernel = tilery.numba.njit(lambda x: (x, np.int8(x)))
    assert_alike(kernel(np.float32(2)), (2.0, 2))
    assert list(kernel.nopython_signatures[0].return_type) == [tilery.numba.f4, tilery.numba.i1]


def test_a_search_does_not_round_what_it_seeks():
    def f(a):
        x = a[0].item()
        return 0.1 in a, x in (0.1, 2.0), [0.1].count(x), (x, 1) == (0.1, 1), x in [x], x * x

    check(f, (np.array([0.1], np.float32),))


def test_a_number_that_may_be_unbound_is_zero():
    def f(n):
        if n:
            x = 1.5
        return x

    check(f, (0,), (1,))


@pytest.mark.parametrize("x", [1, np.float32(1), np.uint8(1)])
def test_division_by_zero(x):
    def f(x, y):
        return x / y, x // y, x % y, int(y) ** -1

    with pytest.raises(ZeroDivisionError):
        tilery.numba.njit(f)(x, type(x)(0))
    with np.errstate(all="raise"):
        check(f, (x, type(x)(0)), error_model="numpy")


def test_a_range_counts_in_the_type_of_its_bounds():
    def f(small, u):
        for i in range(small):  # noqa: B007
            pass
        for j in range(u):  # noqa: B007
            pass
        return np.array([i]), j - u, [k for k in range(2.5)]  # noqa: C416

    check(f, (np.int32(3), np.uint8(3)))


IS_SINGLE = True


def test_only_a_test_of_globals_keeps_a_branch_from_widening_a_type():
    def scaled(x, k):
        half = k // 2
        return 0 if half == 0 else x

    def kernel(package):
        helper = package.njit(scaled)

        def f(x):
            y = x if IS_SINGLE else 0.0
            return helper(x, 2) * x, y * y

        return package.njit(f)

    assert_alike(kernel(tilery.numba)(np.float32(0.1)), kernel(numba)(np.float32(0.1)))


def test_a_dead_branch_that_does_not_compile_is_dropped():
    def helper(x, k):
        return open(x) if k else x

    assert tilery.numba.njit(lambda x: helper(x, 0))(1.5) == 1.5


def test_a_closure_keeps_the_rules_of_its_definer():
    apply = tilery.njit(lambda function, x: function(x))

    def f(a):
        return apply(lambda x: x + x, a[0])

    assert tilery.numba.njit(f)(np.array([200], np.uint8)) == 400


def declared(package):
    def f(a, out):
        total = 0.0
        for i in range(len(a)):
            out[i] = a[i] * 3
            total += a[i]
        return total

    return package.njit(f, locals={"i": package.uint8, "total": package.float32})


@pytest.mark.parametrize("length", [200, 300])
def test_declared_variables_narrow_what_they_are_assigned(length):
    a = np.arange(length) / 7
    ours, theirs = np.zeros(length), np.zeros(length)
    assert_alike(declared(tilery.numba)(a, ours), declared(numba)(a, theirs))
    assert_alike(ours, theirs)


def test_each_return_is_converted_before_it_meets_another():
    def bits(u):
        if u == 0:
            return 0
        return u

    def pair(u):
        if u == 0:
            return 0, 0
        both = (u, u)
        return both

    u, nb = np.uint64(2**63 + 1), tilery.numba
    single = nb.njit("uint64(uint64)")(bits)
    double = nb.njit(
        "UniTuple(uint64, 2)(uint64)", locals={"both": nb.types.Tuple((nb.u8, nb.u1))}
    )(pair)
    assert_alike(nb.njit(lambda u: (single(u), double(u)))(u), (2**63 + 1, (2**63 + 1, 1)))
    assert nb.vectorize(["uint64(uint64)"])(bits)(np.array([u])) == u


def test_a_helper_inherits_the_options_that_it_was_not_given():
    open_, strict = (
        tilery.numba.njit(lambda x: 1 / x, **x) for x in ({}, {"error_model": "python"})
    )
    assert tilery.numba.njit(lambda x: open_(x), error_model="numpy")(0.0) == np.inf
    with pytest.raises(ZeroDivisionError):
        tilery.numba.njit(lambda x: strict(x), error_model="numpy")(0.0)


def test_a_callers_list_keeps_its_type():
    def f(items, a):
        items.append(a[0])
        items[0] = a[1]
        return items[0] * items[1]

    a, items = np.array([0.1, 3], np.float32), [1.0]
    assert_alike(tilery.numba.njit(f)(items, a), 3 * float(a[0]))
    assert_alike(items, [3.0, float(a[0])])
