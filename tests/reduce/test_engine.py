"""The engine, on a language whose programs are strings of bytes."""

import threading
from collections import Counter
from zlib import crc32

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilery.reduce.engine import Settings, reduce
from tilery.reduce.judge import Verdict
from tilery.reduce.language import Language, ReductionError


def delete(program):
    return [(position, b"") for position in range(len(program))]


def double(program):
    return [(position, b"xx") for position in range(len(program))]


class Bytes(Language):
    """A program is invalid if it starts with a minus."""

    suffix = ".txt"
    finders = (double, delete)

    def read(self, data):
        return data

    write = read

    def apply(self, program, opportunities):
        changes = dict(opportunities)
        return b"".join(changes.get(at, program[at : at + 1]) for at in range(len(program)))

    def size(self, program):
        return (len(program),)

    def describe(self, program):
        return f"{len(program)} bytes"

    def problem(self, data):
        return "starts with a minus" if data.startswith(b"-") else None


def run(data, wanted, **options):
    seen = []

    def test(candidate):
        seen.append(candidate)
        return Verdict(wanted(candidate), "not today")

    return reduce(Bytes(), data, test, Settings(**options)), seen


@settings(max_examples=40)
@given(st.binary(max_size=24), st.integers(2, 4), st.sampled_from([None, 0, 1, 7]))
def test_any_erratic_test(tail, modulus, limit):
    data = b"a-" + tail

    def wanted(candidate):
        return sum(candidate) % modulus == sum(data) % modulus and b"a" in candidate

    alone, seen = run(data, wanted, step_limit=limit)
    together, seen_together = run(data, wanted, step_limit=limit, jobs=3)
    assert together == alone
    assert wanted(alone.data)
    assert len(seen) == alone.steps + 1
    for tested in (seen, list(seen_together)):
        assert len(set(tested)) == len(tested)
        assert not any(candidate.startswith(b"-") for candidate in tested)
    if alone.finished:
        shorter = [Bytes().apply(alone.data, [step]) for step in delete(alone.data)]
        assert not any(wanted(it) and not it.startswith(b"-") for it in shorter)
    else:
        assert alone.steps == limit


def test_chunks_make_the_steps_few():
    data = b"." * 170 + b"a" + b"." * 190 + b"b" + b"." * 140
    result, _ = run(data, lambda it: b"a" in it and b"b" in it)
    assert result.data == b"ab"
    assert result.steps < 60


class Patient(Bytes):
    """Deletes one byte at a time, and knows a change by the bytes that go."""

    long_shots = (delete,)

    def change(self, old, new):
        return frozenset((Counter(old) - Counter(new)).items())


@settings(max_examples=40)
@given(st.text("abc", max_size=16), st.integers(2, 4))
def test_changes_that_are_put_off_are_tried_in_the_end(text, modulus):
    data = text.encode()

    def test(candidate):
        return Verdict(crc32(candidate) % modulus == crc32(data) % modulus)

    result = reduce(Patient(), data, test)
    assert result == reduce(Patient(), data, test, Settings(jobs=3))
    shorter = [Patient().apply(result.data, [step]) for step in delete(result.data)]
    assert not any(test(candidate).interesting for candidate in shorter)


def test_long_shots_cost_one_step_each_and_still_gallop():
    needed = bytes(range(65, 105))
    data = needed + b"." * 200

    def test(candidate):
        return Verdict(candidate.startswith(needed))

    result = reduce(Patient(), data, test)
    assert result.data == needed
    assert result.steps < 2 * len(needed) + 15 < reduce(Bytes(), data, test).steps


def test_jobs_run_side_by_side():
    both = threading.Barrier(2, timeout=30)

    def wanted(candidate):
        if len(candidate) == 1:
            both.wait()
        return candidate == b"ab"

    assert run(b"ab", wanted, jobs=2)[0].data == b"ab"


def test_a_bad_input_is_refused_with_the_reason():
    with pytest.raises(ReductionError, match="not interesting\nnot today"):
        run(b"abc", lambda _: False)
    with pytest.raises(ReductionError, match="not valid\nstarts with a minus"):
        run(b"-abc", lambda _: True)


def test_an_invalid_step_can_be_fatal_unless_it_was_a_guess(monkeypatch):
    with pytest.raises(ReductionError, match="delete made an invalid program"):
        run(b"a-b", lambda it: b"-b" in it, fail_on_invalid=True)
    monkeypatch.setattr(Bytes, "guessers", [delete])
    assert run(b"a-b", lambda it: b"-b" in it, fail_on_invalid=True)[0].data == b"a-b"
