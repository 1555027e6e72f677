"""`jit` follows calls into the user's undecorated functions, and gives up where nothing gains."""

import logging
import sys
import traceback
import weakref

import numpy as np
import pytest
from scipy import optimize

import tilery
from tests.support.undecorated import same_as_undecorated
from tilery.runtime import class_memos

log = logging.LoggerAdapter(logging.getLogger(__name__))  # It does not compile.
X = np.linspace(0.5, 3, 300)


def helpers(kernel):
    return {x.kernel.py_func.__name__: x.kernel for x in kernel.follower.helpers.values()}


def compiled(kernel):
    found = helpers(kernel).items()
    return {name for name, x in found if x.has_code or any(r.kernels for r in x.regions)}


def total(x, power=2, *, start=0.0):
    for i in range(len(x)):
        start += x[i] * power
    return start


def logged(x, k):
    log.debug("%s", sys._getframe(1).f_code.co_name)
    return total(x[:k]), sys._getframe(1).f_code.co_name


class Table:
    def __init__(self, x):
        log.debug("made")
        self.sums = np.zeros(len(x))
        for i in range(1, len(x)):
            self.sums[i] = self.sums[i - 1] + x[i]

    def __call__(self, k):
        log.debug("called")
        s = 0.0
        for i in range(k):
            s += self.sums[i]
        return s

    def scaled(self, factor):
        log.debug("scaled")
        for i in range(len(self.sums)):
            self.sums[i] *= factor
        return self


def entry(x, k):
    log.debug("start")
    table = Table(x)
    return logged(x, k), table.scaled(2.0) is table, table(k), [total(x) for _ in "ab"]


def test_functions_methods_and_classes_are_followed():
    before = dict(globals()), dict(vars(Table))
    split = same_as_undecorated(entry, X, 200)
    assert compiled(split.kernel) == {"total", "__init__", "__call__", "scaled"}
    assert (globals(), vars(Table)) == before
    report = repr(split.kernel.explain(X, 200))
    assert "'Table.scaled' is compiled in part" in report and "logged(...)" in report


def test_tracebacks_have_the_same_frames():
    def frames(function, *args):
        with pytest.raises((IndexError, TypeError)) as caught:
            function(*args)
        found = traceback.extract_tb(caught.value.__traceback__)[1:]
        return [(e.name, e.lineno, e.colno, e.end_colno) for e in found], str(caught.type)

    kernel = tilery.jit(entry)
    for args in ((X, 400), (None, 1)):
        assert frames(kernel, *args) == frames(entry, *args)


def test_each_call_sees_the_helper_as_it_now_is(monkeypatch):
    def work(x):
        log.debug("start")
        return [log.debug("") or total(x) for _ in range(20)]

    kernel = tilery.jit(work)
    assert kernel(X) == work(X) and helpers(kernel)["total"].runs_whole
    monkeypatch.setattr(total, "__defaults__", (3,))
    assert kernel(X) == work(X)
    monkeypatch.setitem(globals(), "total", len)
    assert kernel(X) == [300] * 20


def test_closures_share_their_kernels_and_are_not_kept():
    def scaler(x):
        def scaled(factor):
            s = 0.0
            for value in x:
                s += value * factor
            return s

        return scaled

    def work(x):
        log.debug("start")
        return [log.debug("") or scaler(x * k)(2.0) for k in range(5)]

    split = same_as_undecorated(work, X)
    (kernel,) = helpers(split.kernel)["scaled"].regions[0].kernels
    assert len(kernel.compiled_for) == 1
    x = X.copy()
    tilery.jit(lambda x: (log.debug(""), scaler(x)(1.0)))(x)
    reference = weakref.ref(x)
    del x
    assert reference() is None


def model(t, a, b):
    y = np.empty(len(t))
    for i in range(len(t)):
        y[i] = a * t[i] + b
    return y


def test_callbacks_for_scipy_are_followed():
    def fit(x):
        best = optimize.minimize_scalar(lambda c: abs(total(x, c) - 100), options={"maxiter": 9})
        return optimize.curve_fit(model, x, 2 * x + 1)[0], best.x

    assert compiled(same_as_undecorated(fit, X).kernel) == {"total", "model"}


def test_only_what_is_hot_is_compiled(true_counts):
    kernel = tilery.jit(entry)
    kernel(X, 10)
    assert not compiled(kernel) and "too little work" in repr(kernel.explain(X, 10))
    kernel(np.ones(200_000), 10)
    assert compiled(kernel) == {"total", "__init__", "scaled"}


def test_calls_that_are_alike_compile_only_in_the_first(true_counts):
    def work(x):
        log.debug("start")
        return [log.debug("") or total(x) for _ in range(10)]

    kernel, x = tilery.jit(work), X[:100]
    assert [kernel(x) for _ in range(300)] == [work(x)] * 300 and not compiled(kernel)
    (helper,) = kernel.follower.helpers.values()
    assert helper.calls < 2000  # The others went straight to the function.
    x = np.ones(200_000)
    assert kernel(x) == [400_000] * 10 and compiled(kernel) == {"total"}


def test_new_closures_do_not_keep_a_helper_compiling(true_counts):
    def integrate(f, n):
        s = 0.0
        for i in range(n):
            s += f(i)
        return s

    def work(n):
        return [log.debug("") or integrate(lambda t, k=k: t * k, n) for k in range(7)]

    kernel = tilery.jit(work)
    with pytest.warns(tilery.FallbackWarning, match="keep changing"):
        assert kernel(3000) == work(3000)
    assert kernel.scope.ledger.successes == 3


def test_a_long_run_repays_another_version(true_counts):
    def count(f, n):
        for i in range(n):
            if f(i):
                break
        return i

    def work(lengths):
        return [log.debug("") or count(lambda i, k=k: i > k, n) for k, n in enumerate(lengths)]

    kernel = tilery.jit(work)
    assert kernel([10**9] * 5) == [1, 2, 3, 4, 5]
    assert kernel.scope.ledger.successes == 5


class Cell:
    made = 0

    def __init__(self, key):
        self.links = [key, key + 1]


def test_a_loop_that_copies_more_than_it_does_is_given_up(true_counts):
    def work(cells):
        s = 0
        for _ in range(40):
            log.debug("step")
            for cell in cells:
                for link in cell.links:
                    s += link
        return s

    kernel, cells = tilery.jit(work), list(map(Cell, range(200)))
    with pytest.warns(tilery.FallbackWarning):
        assert kernel(cells) == work(cells)
    assert 0 < kernel.regions[1].kernels[0].objects_copied < 20 * 400
    assert sys.gettrace() is None


def test_a_changed_class_is_asked_again_only_once(monkeypatch):
    kernel, cell = tilery.njit(lambda cell: cell.links[0] + cell.made), Cell(1)
    assert kernel(cell) == 1
    monkeypatch.setattr(Cell, "made", 5)
    assert kernel(cell) == 6
    before = class_memos.renewals
    assert kernel(cell) == 6 and class_memos.renewals == before > 0


def depth(node):
    return 1 + max(depth(node[0]), depth(node[1])) if log.isEnabledFor(50) and node else 0


def test_what_cannot_gain_is_taken_out_of_the_function(true_counts):
    def work(tree, n, file):
        s = 0.0
        for i in range(n):
            s = s * 0.5 + i * 2.0
            file.isEnabledFor(depth(tree))
        return s

    kernel, tree = tilery.jit(work), (((), ()), ())
    with pytest.warns(tilery.FallbackWarning):
        assert kernel(tree, 15000, log) == work(tree, 15000, log)
    assert [offer for offer in kernel.scope.offers if offer.is_open] == [
        kernel.regions[0],
        kernel.regions[0].rest,
    ]


class Gauge:
    log = logging.getLogger()

    @tilery.jit
    def level(self, extra=1):
        return self.log.level + extra


def test_a_tiny_function_steps_aside_but_for_arrays(true_counts):
    def line(x, slope):
        return x * slope + 1

    gauge, method = Gauge(), Gauge.level
    assert {gauge.level() for _ in range(400)} == {gauge.log.level + 1}
    assert Gauge.level is Gauge.level.py_func is method.py_func
    assert "not compiled" in repr(Gauge.level.explain(gauge))
    assert gauge.level(extra=3) == gauge.level.__call__(3) == gauge.log.level + 3
    for x in (3, 2**70):
        kernel = tilery.jit(line)
        assert {kernel(x, 2) for _ in range(400)} == {line(x, 2)}
        assert kernel._without_arrays and "not compiled" in repr(kernel.explain(x, 2))
        before = len(kernel.compiled_for)
        assert np.array_equal(kernel(slope=2, x=X), line(X, 2))
        assert len(kernel.compiled_for) == before + 1


class Tree:
    def __init__(self, low, high):
        self.key = middle = (low + high) // 2
        self.left = Tree(low, middle) if low < middle else None
        self.right = Tree(middle + 1, high) if middle + 1 < high else None


def height_of(node, key):
    steps = 0
    while node is not None and node.key != key:
        node, steps = node.left if key < node.key else node.right, steps + 1
    return steps


def test_a_search_does_not_keep_copying_its_tree(true_counts):
    kernel, tree = tilery.jit(height_of), Tree(0, 1000)
    assert [kernel(tree, k) for k in range(300)] == [height_of(tree, k) for k in range(300)]
    parts = [kernel, *kernel.regions[0].kernels]
    assert not kernel.runs_whole and sum(x.objects_copied for x in parts) < 50 * 1000
