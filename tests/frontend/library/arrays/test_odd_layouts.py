"""Axes that do not move, and dtypes that the caller renames."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import tilery
from tests.support.oracle import assert_same, compiled


def beside_fortran(rows, f):
    columns = as_strided(f[0], (3, 4), (f.strides[1], 0), writeable=False)
    results = rows + f, f * columns, rows + 1, rows.T + f.T, rows.copy(), rows[1:] - f[1:]
    return [x.strides for x in results], results, rows.strides, rows.reshape(12), rows.sum(0)


def fills(x, rows):
    as_strided(x, (3, 4), (0, 8))[...] = np.arange(12).reshape(3, 4)
    rows += 1
    for i in range(3):
        rows[i, 1] += i


def test_an_axis_with_the_stride_zero_has_no_say_in_the_order():
    kernel, f = compiled(beside_fortran), np.asfortranarray(np.arange(12.0).reshape(3, 4))
    for rows in np.broadcast_to(np.arange(4.0), (3, 4)), np.arange(24.0).reshape(6, 4)[::2]:
        np.testing.assert_equal(kernel(rows, f), beside_fortran(rows, f))
    x, y = np.zeros((2, 2, 4))
    compiled(fills)(x[0], as_strided(x[1], (3, 4), (0, 8)))
    fills(y[0], as_strided(y[1], (3, 4), (0, 8)))
    np.testing.assert_equal(x, y)


def test_renaming_a_results_fields_leaves_later_results_alone():
    def made(a):
        return np.zeros(2, a.dtype), np.empty_like(a), a.copy()[1:], a.dtype

    def dtype():
        point = [("x", "f8"), ("deep", [("y", "i4")])]
        return np.dtype([("p", point), ("row", [("z", "f4")], (2,))])

    for _ in range(2):
        for result in compiled(made)(np.zeros(3, dtype())):
            own = getattr(result, "dtype", result)
            assert own == dtype()
            own["p"]["deep"].names, own["row"].base.names = ("a",), ("b",)
            own["p"].names = "c", "d"
            own.names = "e", "f"


def test_a_handler_reads_numpys_message_for_a_product():
    def complaints(a, b):
        found = []
        for x, y in (a, b), (a, b[0]), (a[0], b[None]):
            try:
                np.inner(x, y)
            except ValueError as error:
                found.append(str(error))
        try:
            np.tensordot(a, b, 1)
        except ValueError as error:
            found.append(str(error))
        return found

    assert len(assert_same(complaints, np.ones((2, 3)), np.ones((4, 5)))) == 4


def test_a_stride_that_is_zero_only_at_run_time():
    def orders(x, f, s, t):
        view = as_strided(x, f.shape, (s, t), writeable=False)
        return (view + f).strides, (view + 1).strides, view.copy("K").strides, view + f

    kernel, x, f = compiled(orders), np.arange(12.0), np.ones((3, 4), order="F")
    for strides in (32, 8), (8, 24), (0, 8), (8, 0), (0, 0):
        np.testing.assert_equal(kernel(x, f, *strides), orders(x, f, *strides))


def test_a_handler_reads_numpys_message_for_shapes_that_do_not_broadcast():
    def complaints(a, b, row, i):
        found = []
        for k in range(4):
            try:
                if k == 0:
                    row += a
                elif k == 1:
                    row += b
                elif k == 2:
                    np.where(a > 0, b, 1.0)
                else:
                    a[i, i[1:]] = 0
            except (IndexError, ValueError) as error:
                found.append(str(error))
        return found

    args = np.ones((2, 3)), np.ones((4, 5)), np.ones((1, 3)), np.zeros(3, int)
    assert len(assert_same(complaints, *args)) == 4


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_a_message_that_python_words_otherwise_is_left_to_python():
    def complaint(a, k):
        a[0] += 1
        try:
            return f"{np.broadcast_to(a, (k,)).size} {[[1], [2]].index([k])}"
        except ValueError as error:
            return str(error)

    kernel = tilery.jit(complaint)
    for n, k in (2, 2), (2, 3), (3, 3):
        a = np.zeros(n)
        assert (kernel(a, k), a[0]) == (complaint(np.zeros(n), k), 1)
    with pytest.raises(tilery.UnsupportedValueError, match="cannot word"):
        compiled(complaint)(np.zeros(2), 3)
