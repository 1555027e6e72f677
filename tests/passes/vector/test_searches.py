"""Searches, counts and selections, which test many elements at once."""

import numpy as np
import pytest

from tests.support.oracle import assert_same, lowered, remarks_of
from tilery.analysis.effects import effects
from tilery.backends.llvm.polling import plan_polling
from tilery.ir.statements import For
from tilery.ir.visit import statements
from tilery.targets.cpu import runnable_models

# Every loop takes threads, and the lengths lie around those of a word and of a block.
EAGER = {"thread_threshold": 1, "threads": 3}
LENGTHS = 0, 1, 11, 12, 63, 64, 65, 257, 1025, 20_001
NARROW = runnable_models()[min(1, len(runnable_models()) - 1)]


def said(function, *args, **options):
    return "\n".join(x.message for x in remarks_of(function, *args, **options) if x.done)


def masks(length):
    """Yield masks with one hit, one miss or many of each. A true byte need not be 1."""
    rng = np.random.default_rng(length)
    for place in {0, length // 2, length - 1, length}:
        yield np.arange(length) == place
        yield np.arange(length) != place
    for density in (0.02, 0.5):
        yield (
            (rng.integers(1, 256, length) * (rng.random(length) < density)).astype("u1").view(bool)
        )


def of_mask(mask, a):
    return mask.any(), mask.all(), np.count_nonzero(mask), a[mask], np.nonzero(mask), mask.argmax()


@pytest.mark.parametrize("options", [EAGER, {"cpu": NARROW}])
def test_a_mask_is_read_in_words(options):
    for length in LENGTHS[1:]:
        for mask in masks(length):
            assert_same(of_mask, mask, np.arange(length), **options)
    assert_same(of_mask, np.zeros(0, bool), np.arange(0), **options)


def test_a_mask_gets_vectors_threads_and_an_early_end():
    text = said(of_mask, np.ones(9, bool), np.ones(9))
    assert text.count("stops at the first that decides") == 3
    assert text.count("skips those that do nothing") == 2
    assert "counts 64 terms at once" in text
    assert "parallel_compact" in str(
        [str(x.detail) for x in remarks_of(of_mask, np.ones(9, bool), np.ones(9))]
    )


def test_a_selection_compares_wide_elements_only_once():
    def above(a):
        return np.flatnonzero(a > 3)

    for dtype, is_built in (np.float64, True), (np.uint8, False):
        a = np.arange(200).astype(dtype)
        assert_same(above, a)
        assert any("a selection reads it" in x.message for x in remarks_of(above, a)) == is_built


def of_rows(a, limit):
    above = a > limit
    return above.any(), (a > limit).argmin(1), a[a > limit], a.argmax(), a.argmin(-1), a.T.argmax()


def test_rows_are_searched_whatever_their_length_and_gaps():
    rng = np.random.default_rng(0)
    for shape in (1, 1), (300, 3), (7, 70), (3, 5000):
        a = rng.integers(0, 256, shape, np.uint8)
        for limit in (0, 128, 254, 255):
            assert_same(of_rows, a, limit, **EAGER)
        assert_same(of_rows, np.hstack([a, ~a])[:, : shape[1]], 250, **EAGER)


def extremes(a):
    return a.argmax(), a.argmin(), np.nanmax(a), np.nanmin(a)


def by_hand(a, best):
    place, least = -1, a[0]
    for i in range(len(a)):
        if a[i] > best:
            best, place = a[i], i
    for x in a:
        least = min(least, x)
    return best, place, least


def floats(length):
    rng = np.random.default_rng(length)
    ties = rng.integers(1, 9, length).astype(np.float32)
    yield from (ties, np.sort(ties), np.full_like(ties, -np.inf), np.full_like(ties, np.nan))
    for first in (0, length // 2, length - 1):
        a = ties.copy()
        a[[first, -1]] = np.nan
        yield a


@pytest.mark.parametrize("options", [EAGER, {"cpu": NARROW}])
def test_the_first_extreme_or_nan_is_found(options):
    for length in LENGTHS[1:]:
        for a in floats(length):
            assert_same(extremes, a, **options)
            for best in (0, 8, np.nan):
                assert_same(by_hand, a, np.float32(best), **options)
        zeros = np.where(np.arange(length) % 5 < 2, 0, -0.0).astype(np.float32)
        for a in (zeros, -zeros):
            assert_same(by_hand, a, np.float32(-1), **options)


def test_complex_extremes_follow_numpys_order_and_nans():
    def f(a):
        return extremes(a), a.max(), a.min()

    half = complex(0, np.nan)
    for items in [3, 1 + 2j, 3 + 1j, 1, 3 + 1j], [3, half, 5], [half, np.nan], [-np.inf]:
        assert_same(f, np.array(items, complex))


def test_an_extreme_is_found_in_vectors():
    a = np.ones(9, np.float32)
    assert said(extremes, a).count("and then its place") == 2
    assert said(by_hand, a, a[0]).count("and then its place") == 2


def find_and_copy(a, out, wanted):
    k = 0
    for i in range(len(a)):
        if a[i] > wanted:
            out[k] = a[i] - 9
            k += 1
    for i in range(1, len(a)):
        if a[i - 1] == wanted:
            return i, k
    return -1, k


def test_a_plain_loop_skips_ahead_unless_it_may_change_what_it_tests():
    for length in LENGTHS:
        a = np.random.default_rng(length).integers(0, 200, length)
        for wanted in (0, 100, 200):
            assert_same(find_and_copy, a, np.zeros(40, int), wanted)
            assert_same(find_and_copy, a, a[2:], wanted)
    assert said(find_and_copy, a, a.copy(), 1).count("skips those that do nothing") == 1


def ends_of_words(text):
    total = 0
    for k in range(len(text)):
        for i in range(k, len(text)):
            if text[i] == 32:
                total += i
                break
    return total


def test_a_search_starts_as_written_and_counts_only_the_work_that_it_does():
    for gap in (1, 15, 16, 17, 18, 90, 999):
        assert_same(ends_of_words, np.where(np.arange(1, 200) % gap, 97, 32).astype(np.uint8))
    text = np.zeros(9, np.uint8)
    for optimise in (True, False):
        code = statements(lowered(ends_of_words, text, optimise=optimise)[0].functions[0].body)
        first = next(x for x in code if isinstance(x, For) and not effects(x.body).has_loop)
        assert first.is_remainder == optimise
    assert plan_polling(first, outer_loop_polls=True).may_break
