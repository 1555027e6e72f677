"""`datetime64` and `timedelta64` give NumPy's values and units."""

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled

DATES = np.array(
    ["2024-02-29T12:00:01", "NaT", "1969-12-31T23:59:59", "1900-03-01", "2024-02-29T12:00:01"],
    "M8[s]",
)
SPANS = np.array([5, -7, "NaT", 0, 3601], "m8[m]")
HOUR = np.timedelta64(1, "h")


def assert_same_text(function, *args):
    """The text shows units, which equality overlooks."""
    assert repr(assert_same(function, *args)) == repr(function(*args))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_arithmetic():
    def kernel(t, d, day):
        sums = t + d, t - t[0], day - np.datetime64("2020-01"), abs(d), -d[1]
        products = d / HOUR, d // HOUR, d % HOUR, d * 1.5, d / 2, d // -2, d[0] / d[3], 3 * d[1]
        return sums, products, t > day, t != t, np.isnat(t), np.maximum(t, day), bool(d[3])

    assert_same_text(kernel, DATES, SPANS, np.datetime64("2000-01-01"))


def test_the_calendar():
    def kernel(days):
        months = days.astype("M8[M]")
        return months, months.astype("M8[h]"), days.astype("M8[Y]"), days.astype("M8[2W]")

    assert_same(kernel, np.arange(-900_000, 200_000).astype("M8[D]"))


def test_conversions_and_assignments():
    def kernel(t, d):
        t += d
        t[0], t[3:] = "2001-02-03", np.datetime64(t[3], "M")
        made = np.array(["2020-01-01", "2021"], "M8"), np.array(list(t)), np.full(2, d[0])
        return made, t.view("i8"), d.astype(float), d.astype("m8[h]"), np.r_[t[2], t], t

    assert_same(kernel, DATES, SPANS[::-1])


def test_nat_sorts_last_and_spreads():
    def kernel(t, d):
        unique = np.unique(t)
        order = unique, np.searchsorted(unique, t[2]), t.min(), t[2:].max(), t.argmax()
        sums = np.diff(t), np.cumsum(d), d.sum(), d[:2].mean(), np.median(d[:2])
        return order, sums, np.where(t > t[2], t, t[3]), np.arange(t[2], t[2] + HOUR, d[0])

    assert_same_text(kernel, DATES, SPANS)


def test_keys_are_equal_across_units():
    def kernel(t):
        counts = {}
        for day in t.astype("M8[D]"):
            counts[day] = counts.get(day, 0) + 1
        return counts[t[1]], list(counts.items()), list({x - t[0] for x in t})

    assert_same_text(kernel, DATES[2:])


def test_each_unit_gets_its_own_code():
    kernel = compiled(lambda x: x + x)
    for span in (HOUR, np.timedelta64(1, "2h"), np.timedelta64(1, "D"), SPANS, SPANS.view("m8[s]")):
        assert repr(kernel(span)) == repr(span + span)


def test_numpys_errors():
    assert isinstance(assert_same(lambda t: t + t, DATES), TypeError)
    assert isinstance(assert_same(lambda: np.datetime64("2020-13")), ValueError)


def test_an_overflow_is_a_limit():
    with pytest.raises(tilery.UnsupportedValueError, match="too large for its unit"):
        compiled(lambda t: t.astype("M8[ns]"))(np.datetime64("9999-01-01"))


@pytest.mark.parametrize(
    "kernel",
    [
        lambda t: np.datetime64("now"),
        lambda t: np.count_nonzero(t == 0),
        lambda t: np.array(t[0], float),
        lambda t: np.zeros(9)[t],
        lambda t: t[0].item(),
    ],
)
def test_times_are_never_taken_for_integers(kernel):
    with pytest.raises(tilery.CompileError):
        compiled(kernel)(DATES)
