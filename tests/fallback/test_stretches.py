"""A loop stays compiled around the rare iterations that need the interpreter."""

import io
import logging
import traceback

import numpy as np
import pytest

import tilery
from tests.support.undecorated import same_as_undecorated
from tilery.fallback import stretches

log = logging.LoggerAdapter(logging.getLogger(__name__))  # It does not compile.
X = np.linspace(0.5, 3, 3000)


class Notes(io.StringIO):
    """A file, which stays out of the compiler's reach."""

    def __eq__(self, other):
        return self.getvalue() == other.getvalue()


@pytest.fixture
def interpreted(monkeypatch):
    """The lengths of the stretches that the interpreter has run."""
    lengths, items = [], stretches.Cursor.items

    def counting(cursor, index):
        for item in items(cursor, index):
            lengths.append(index == 0)
            yield item

    monkeypatch.setattr(stretches.Cursor, "items", counting)
    return lengths


def run(function, *args):
    """Compare with the undecorated function, the text that is written included."""

    def both(*given):
        file = Notes()
        return kernel(*given, file), file.getvalue()

    outcomes = []
    for kernel in (function, tilery.jit(function)):  # noqa: B007
        outcomes.append(repr(both(*(np.copy(x) if type(x) is np.ndarray else x for x in args))))
    assert outcomes[0] == outcomes[1]
    return kernel


def test_a_rare_branch_is_a_side_exit(interpreted):
    def work(x, n, file):
        total, skipped = 0.0, 0
        for i in range(n - 1, 0, -2):
            total += x[i]
            if i % 500 == 1:
                if total > 1000:
                    file.write(f"{i} {total}\n")
                    continue
                log.debug("%d", i)
                total = -total
            elif total > 1e9:
                break
            skipped += 1
        else:
            file.write("done")
        return total, skipped, i

    kernel = run(work, X, len(X))
    assert sum(interpreted) == 1
    report = repr(kernel.explain(X, 1, Notes()))
    assert "interpreted when it is reached" in report and "log.debug" in report


def checked(value, i):
    if i % 700 != 699:
        return value
    log.debug("%d", i)
    return -value


@pytest.mark.parametrize("draws", [False, True])
def test_a_rare_branch_deep_in_a_helper_costs_one_iteration(interpreted, draws, capsys):
    def work(x, draws, file):
        total, rng = 0.0, np.random.default_rng(0) if draws else None
        for i, (a, b) in enumerate(zip(x, x[::-1], strict=True), 1):
            x[i - 1] += 1
            if i % 1000 == 0:
                print(i)
            total += checked(a * b, i) + (0.0 if rng is None else rng.random())
        return total, x.sum(), i

    run(work, X, draws)
    assert sum(interpreted) == 1 + 4
    assert capsys.readouterr().out == "1000\n2000\n3000\n" * 2


def pow_mod(n):
    cube = n * n * n
    return cube % 1000


def test_a_rare_big_integer_costs_one_iteration(interpreted):
    def work(a, file):
        total = 0
        for i in range(len(a)):
            a[i] += 1
            total += pow_mod(int(a[i]))
        return total, a.sum()

    a = np.arange(3000)
    a[[5, 1500, 2999]] = 2**60
    run(work, a)
    assert sum(interpreted) == 1 + 3


def test_a_while_loop_and_a_generator_go_on():
    def steps(n):
        t, k = 0.0, 0
        while t < n:
            k += 1
            t += 0.5
            if k % 400 == 0:
                yield t
        else:
            yield k

    for n in (0, 0.5, 200, 1000):
        split = same_as_undecorated(steps, n)
        assert split.compiled == [2] or n < 1
        assert not split.warnings


def test_the_iterable_may_be_anything(interpreted):
    def work(kind, file):
        total = 0
        for i, value in enumerate(make(kind, file)):
            total += i * value
            if i == 7:
                log.debug("%d", total)
        return total

    def make(kind, file):
        file.write("made")
        return kind(range(20))

    for kind in (np.array, tuple):
        assert run(work, kind).regions[0].kernels
    for kind in (iter, set):
        with pytest.warns(tilery.FallbackWarning):
            run(work, kind)


def test_a_loop_that_always_leaves_is_given_to_the_interpreter(interpreted, true_counts):
    def work(n, file):
        total = 0
        for i in range(n):
            total += i
            if i >= 0:
                file.write("x")
        return total

    with pytest.warns(tilery.FallbackWarning, match="too often.*file.write"):
        run(work, 20_000)
    assert sum(interpreted) > 19_900


def test_an_exception_in_any_part_has_pythons_traceback():
    def work(x, bad, file):
        for i in range(len(x)):
            if i % 100 == 50:
                file.write("" if i != bad else None)
            x[i] = x[i if i != bad else -9999] + 1

    def outcome(function, bad):
        x = np.zeros(300)
        with pytest.raises((TypeError, IndexError)) as caught:
            function(x, bad, Notes())
        found = traceback.extract_tb(caught.value.__traceback__)[1:]
        return x.sum(), [(e.name, e.lineno, e.colno, e.end_colno) for e in found]

    kernel = tilery.jit(work)
    for bad in (0, 150, 170):
        assert outcome(kernel, bad) == outcome(work, bad)


def test_a_loop_over_an_iterator_compiles_if_its_branch_is_never_taken():
    def work(x, limit, file):
        total = 0.0
        for value in reversed(x):
            total += value
            if total > limit:
                file.write("x")
        return total

    assert run(work, X, 1e9).regions[0].kernels
    with pytest.warns(tilery.FallbackWarning, match="has reached the branch"):
        run(work, X, 5000.0)


def test_try_within_a_loop():
    def work(x, n, file):
        count = 0
        file.write("start")
        for i in range(n):
            try:
                count += 12 // (i % 5)
                if i == 500:
                    return count / int(x[0])
                if i == 600:
                    break
            except ZeroDivisionError:
                count += 1
            except IndexError:
                file.write("never")
        return count

    for x in (X, X + 1):
        assert run(work, x, 1000).regions[0].kernels


@pytest.mark.filterwarnings("ignore::tilery.FallbackWarning")
def test_a_list_may_change_while_it_is_iterated():
    def queue(file):
        items = [1]
        for item in items:
            if item < 900:
                items.append(item + 1)
            if item % 300 == 0:
                file.write(f"{item}")
        return len(items), item

    def shrinking(file):
        items, total = list(range(3000)), 0
        try:
            for a, b in zip(items, X, strict=True):
                total += a * b
                if a == 500:
                    file.write(str(len(items)))
                    items[1000:] = []
        except ValueError:
            file.write("unequal")
        return total, a

    assert run(queue).regions[0].kernels and run(shrinking).regions[0].kernels
