"""`try`, `raise` and `with`."""

import _thread
import contextlib
import math
import threading
import traceback

import numpy as np
import pytest

from tests.support.oracle import assert_same, compiled, lowered, remarks_of
from tilery.errors import CompileError
from tilery.ir.statements import Check, Labelled
from tilery.ir.visit import statements
from tilery.remarks import Topic


class Diverged(ArithmeticError):
    def __init__(self, step, size):
        super().__init__(f"diverged at {step}")
        self.step, self.size = step, size

    def margin(self):
        return self.size - 10


class Done(Exception):
    pass


def handlers(a, n):
    log = []
    for i in range(-1, 6):
        x = -1.0
        try:
            x = float(a[i + 1])
            a[i + 1] += 1
            x = math.sqrt(x) / (i - n)
            if i == 3:
                raise Done(i, x)
        except (IndexError, KeyError):
            log.append(x)
            break
        except ZeroDivisionError:
            log.append(x + 100)
            continue
        except Exception as error:
            log.append(len(error.args) + 10.0 * isinstance(error, Done))
        else:
            log.append(x)
        finally:
            log.append(i * 1000.0)
    return log


def test_a_handler_sees_the_state_of_the_failure():
    assert_same(handlers, np.array([4.0, -1, 9, 16, 25]), 1)


def through_finally(a, n):
    def inner():
        try:
            try:
                return a[n]
            finally:
                a[0] += 1
                if n == 7:
                    raise KeyError(n)
        finally:
            a[1] *= a[0]

    return inner()


@pytest.mark.parametrize("n", [0, 7, 9])
def test_finally_runs_however_the_body_is_left(n):
    assert_same(through_finally, np.arange(1.0, 4), n)


def descend(a, i):
    if a[i] > 10:
        raise Diverged(i, a[i])
    return 1 + descend(a, i + 1)


def factor(k):
    jitter = 0.0
    for _ in range(8):
        try:
            return np.linalg.cholesky(k + jitter * np.eye(len(k))), jitter
        except np.linalg.LinAlgError:
            jitter = max(10 * jitter, 1e-3)
    raise ValueError("the covariance is not positive definite")


def across_calls(a, k):
    try:
        depth = descend(a, 0)
    except Diverged as error:
        depth = error.step + error.margin()
    except IndexError:
        depth = -1
    return depth, factor(k)[1], factor(k * 2)[1]


@pytest.mark.parametrize("last", [3.0, 30.0])
def test_a_function_that_is_called_delivers_its_exception(last):
    k = np.ones((20, 20)) - 0.05 * np.eye(20)
    assert_same(across_calls, np.array([1, 2, last]), k, inline_helpers=False)


def fitted(x, y):
    try:
        return np.roots(y / x)[0].real
    except np.linalg.LinAlgError as error:
        print(error)
        return -1.0


def test_numpy_itself_delivers_its_exception(capsys):
    assert assert_same(fitted, np.array([1.0, 0, 1]), np.ones(3)) == -1
    assert capsys.readouterr().out == "Array must not contain infs or NaNs\n" * 2


def chained(a, n):
    try:
        descend(a, n)
    except Diverged as error:
        if n:
            raise
        raise ValueError("bad", error.step) from error
    except IndexError as error:
        if n == 5:
            raise error
        return 1 // (n - 6)
    finally:
        a[0] += 1


def story(error):
    if error is None:
        return None
    frames = traceback.extract_tb(error.__traceback__)
    lines = list(dict.fromkeys(x.lineno for x in frames if x.name in ("chained", "descend")))
    args = error.args if isinstance(error, Diverged | ValueError) else ()
    links = story(error.__cause__), story(error.__context__), error.__suppress_context__
    return type(error), args, vars(error), lines, links


@pytest.mark.parametrize("n", [0, 1, 5, 6])
def test_an_exception_leaves_with_its_history(n):
    stories = []
    for function in (chained, compiled(chained)):
        with pytest.raises((ArithmeticError, ValueError, IndexError)) as caught:
            function(np.array([1.0, 20.0]), n)
        stories.append(story(caught.value))
    assert stories[1] == stories[0]


def texts(a):
    try:
        raise ValueError(f"bad {a}")
    except ValueError as error:
        a[0] = 5
        print(error, repr(error), type(error).__name__, error.args)
    try:
        descend(a, 0)
    except Diverged as error:
        print(f"{error}", str(error))
        kept = error
    return kept


def test_an_exception_is_printed_and_returned(capsys):
    expected, text = texts(np.array([1.0, 20.0])), capsys.readouterr().out
    actual = compiled(texts)(np.array([1.0, 20.0]))
    assert capsys.readouterr().out == text
    assert (type(actual), actual.args, vars(actual)) == (Diverged, expected.args, vars(expected))


def overflows(n):
    try:
        return n * n
    except OverflowError:
        return 0


def test_a_limit_is_never_caught():
    with pytest.raises(OverflowError):
        compiled(overflows)(2**40)


def cannot_fail(a, b):
    try:
        for i in range(len(a)):
            b[i] = a[i] * 2
    except ValueError:
        b[0] = 0


def test_a_check_that_no_handler_matches_stays_a_check():
    program, _ = lowered(cannot_fail, np.ones(4), np.ones(4))
    code = list(statements(program.functions[0].body))
    assert any(isinstance(x, Check) for x in code)
    assert not any(isinstance(x, Labelled) for x in code)


class Restoring:
    def __init__(self, a):
        self.a, self.failures = a, 0

    def __enter__(self):
        self.saved = self.a.copy()
        return self.a

    def __exit__(self, cls, error, entries):
        if cls is not None:
            self.a[:] = self.saved
            self.failures += 1
        return cls is IndexError


def managed(a, n):
    guard = Restoring(a)
    for i in range(n):
        with guard as x, contextlib.nullcontext(2) as two, np.errstate(all="ignore"):
            x[0] += two
            if i == 1:
                continue
            x[i] /= 6 // (5 - i)
        with contextlib.suppress(IndexError, KeyError):
            a[i + 1] += 1
    return guard.failures


@pytest.mark.parametrize("n", [5, 6])
def test_with(n):
    assert_same(managed, np.ones(3), n)


@contextlib.contextmanager
def shifted(a, by=1.0):
    a += by
    try:
        yield a[0]
    except IndexError:
        a[0] = -a[0]
    finally:
        a -= by


def within_generator(a, n):
    total = 0
    for i in range(n):
        with shifted(a, by=i) as first:
            last = first
            if i == 1:
                continue
            if i == 6:
                return total, last
            total += a[i] * (1 // (i - 7))
        total += last
    return total, None


@pytest.mark.parametrize("n", [5, 9])
def test_contextmanager(n):
    assert_same(within_generator, np.arange(3.0), n)


def worded(a, zero):
    found = []
    for k in range(6):
        try:
            if k < 2:
                found.append(str(1.0 / zero if k else 1 // zero))
            elif k < 4:
                found.append(str([1][:zero].pop() if k == 2 else max(a[:zero])))
            else:
                found.append(str(a[k] if k == 4 else {1: 2}[zero]))
        except Exception as error:
            found.append(f"{type(error).__name__}: {error}")
    return found


def test_a_handler_reads_pythons_message():
    assert_same(worded, np.ones(2), 0)


def annotated(n):
    try:
        try:
            print(f"{n / 2:d}")
        except ValueError as error:
            first = error
            error.add_note(f"at {n}")
            error.args, error.step = ("bad", n), n
            raise
    except ValueError as error:
        error.is_same = error is first
        raise


def test_an_exception_can_be_changed():
    error = assert_same(annotated, 3)
    assert error.args == ("bad", 3)
    assert vars(error) == {"__notes__": ["at 3"], "step": 3, "is_same": True}


def new_fields(n):
    record = {"a": 1}
    try:
        record["b"] = 2
        record["c"] = 6 // n
    except ZeroDivisionError:
        return record["b"], "c" in record
    return record["c"], True


def test_a_handler_sees_the_fields_that_were_added():
    assert_same(new_fields, 0)


def overflowing(a):
    try:
        with np.errstate(over="raise"):
            return (a * 1e308).sum()
    except FloatingPointError:
        return -1.0


def test_errstate_raises_to_a_handler():
    assert assert_same(overflowing, np.array([1.0, 50.0])) == -1


def unknown_class(a):
    try:
        return a[9]
    except ValueError if a[0] else IndexError:  # noqa: B030
        return 0.0


def test_the_class_to_catch_must_be_known():
    with pytest.raises(CompileError, match="must be known at compile time"):
        compiled(unknown_class)(np.ones(1))


def array_code(a, b, n):
    try:
        total = ((a + b) * a).sum()
        for i in range(n):
            a[i] = b[i] * 2
    except (ValueError, IndexError):
        return -1.0
    return total


@pytest.mark.parametrize(("length", "n"), [(9, 9), (1, 1), (9, 10), (8, 8)])
def test_a_guard_takes_over_the_jumps_to_a_handler(length, n):
    assert_same(array_code, np.arange(9.0), np.arange(1.0, length + 1), n)


def test_code_in_a_try_is_optimised():
    remarks = remarks_of(array_code, np.ones(9), np.ones(9), 9)
    assert any(x.topic is Topic.BROADCAST for x in remarks)
    assert not any("left as written" in x.message for x in remarks)


def endless(n):
    return 0 if n < 0 else 1 + endless(n + 1)


def exhausted(n):
    found = []
    try:
        endless(n)
    except RecursionError:
        found.append(1)
    try:
        found.append(len(np.empty(n << 43)))
    except Exception as error:
        found.append(isinstance(error, MemoryError))
    return found


def test_a_handler_sees_the_end_of_the_stack_and_of_memory():
    assert assert_same(exhausted, 1) == [1, True]


def interrupted(a, steps):
    try:
        for step in range(steps):
            a[0] = step + 1
            for i in range(2, len(a)):
                a[i] = a[0]
            for i in range(2, len(a)):
                a[i] += 1
    except KeyboardInterrupt:
        a[1] += step + 2 - a[0]
    try:
        while steps:
            a[0] = math.sqrt(a[0])
    finally:
        a[1] += 10


def test_a_handler_sees_ctrl_c():
    kernel, a = compiled(interrupted), np.zeros(100)
    kernel(a.copy(), 0)

    def interrupt_twice():
        for stage in range(2):
            while a[1] != stage or not a[0]:
                pass
            _thread.interrupt_main()

    threading.Thread(target=interrupt_twice, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        kernel(a, 2**62)
    assert a[1] == 11
    assert len(set(a[2:])) == 1
