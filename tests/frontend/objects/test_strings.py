"""`str`, `bytes` and `bytearray` at run time, against CPython."""

import math
import string
from dataclasses import dataclass
from enum import StrEnum
from itertools import product

import numpy as np
import pytest

import tilery
from tests.support.oracle import assert_same, compiled, lowered
from tilery.abi.signature import sig_of
from tilery.ir.printer import show
from tilery.runtime.cache.kernels import CacheSlot

# The widest come first, so that one program serves all the rest.
TEXTS = [
    *("𝄞 a,𝐀", "ΑΣ\u2003€ǅ ", "ßµÿ é", "", "a", " ", "a b  c ", "aaaa", "-12"),  # noqa: RUF001
    *("\n a,b,,c\r\nd\x85\x1ce ", "Hello wORLD it's"),
]
PARTS = ["€", "", "a", "aa", ",", " a"]
LENGTHS = ["", "a", "ab", "ab\0", "abcdefgh", "abcdefghi", "abcdefghXjklmnopq", "abcdefghijklmnopq"]


def assert_all_same(function, cases):
    for args in cases:
        assert_same(function, *args)


def operators(s, t, i):
    joined = s + t
    joined += s[1:]
    forks = joined + "x", joined + "y€"  # Only one can be put in place.
    changes, previous = 0, ""
    for c in s:
        changes += c != previous or c in "abé"
        previous = c
    counts = {s[:]: 1, ("€" + t)[1:]: 2, "ab": 3, s[:1]: 4}
    return (
        (s == t, s < t, s >= t, t in s, s[1:] == "b", s[:] == "abcdefghi", min(s, t)),
        (s[i:], s[::-1], s[i::2], s[:i:-1], s * i, joined, forks, chr(97 + i * i * 100)),
        (changes, previous, list(reversed(s)), len(counts), counts[t], s and ord(s[i])),
    )


@pytest.mark.parametrize("texts", [LENGTHS, ["a€b", "𝄞ab", "é", *LENGTHS]], ids=["ASCII", "wide"])
def test_operators(texts):
    assert_all_same(operators, product(texts, texts, (0, 2, -1)))


def searches(s, p, i, j):
    return (
        (s.find(p), s.rfind(p, i), s.find(p, i, j), s.count(p), s.count(p, i, j)),
        (s.startswith(p, i), s.endswith((p, "c "), i, j), s.removeprefix(p), s.removesuffix(p)),
        (p and s.partition(p), p and s.rpartition(p), i == 1 and s.rindex(p)),
    )


def test_searching():
    bounds = (0, 3), (1, -1), (4, 2), (-2, 99), (20, 30)
    assert_all_same(searches, ((s, p, *ij) for s in TEXTS for p in PARTS for ij in bounds))


def splits(s, p, n):
    lines = s.splitlines(n > 0), s.strip(), s.rstrip(p), p.join(s.rsplit(maxsplit=n))
    return lines, s.split(None, n), (n or p) and s.split(p, n), p and s.rsplit(p, n)


def edits(s, p, n):
    padded = s.zfill(n + 5), s.center(n + 6, "*"), s.rjust(n + 3, "€"), s.expandtabs(tabsize=n)
    return padded, s.replace(p, "xy"), s.replace("a", p, n), s.upper(), s.title(), s.swapcase()


@pytest.mark.parametrize("function", [splits, edits])
def test_splitting_and_editing(function):
    assert_all_same(function, product(TEXTS, PARTS, (-1, 0, 1, 2)))


def predicates(s):
    each = [(c.isalnum(), c.isupper(), c in string.ascii_letters) for c in s]
    kinds = s.isalpha(), s.isdigit(), s.isspace(), s.islower(), s.isupper(), s.isascii()
    return each, kinds, s.istitle(), s.encode(), s.encode("utf-16").decode("utf-16"), hash(s)


def test_predicates_and_encodings():
    assert_all_same(predicates, zip([*TEXTS, "ABC", "12", "abc1"]))


def parsed(s):
    try:
        whole = int(s)
    except ValueError as error:
        whole = str(error)
    return whole, float(s) if s[:1] != "f" else int(s, 16)


def test_parsing():
    integers = "٣", "", " 12", "-0", "+7", "-", "1_0", "ff", "f@", "922337203685477580"
    floats = "1.5", "-.5e3", "1e", "1e+", "1.e-2", ".", "e5", "1e400", "nan", "1e22", "1e23", "1..2"
    assert_all_same(parsed, zip([*integers, *floats, "0.1234567890123456789", "9007199254740993"]))
    with pytest.raises(OverflowError):
        compiled(parsed)("9" * 19)


@dataclass
class Point:
    x: int
    name: str


def formats(n, x, s):
    fields = f"{n: 06x}|{x:+09.2f}|{s:^4}|{s!r:.3}|{n > 0}|{x:{n % 5 + 1}g}"
    older = "%d %s %-4s|%%" % (n, x, s), "{} {k}".format(s, k=n)  # noqa: UP031, UP032
    return fields, older, bin(n), list(map(str, [n])), str((n, s)), f"{Point(n, s)}"


def test_formatting():
    floats = 0.0, -0.0, 2.675, 0.125, -1e-9, 1e20, math.nan, -math.inf, 99.999
    assert_all_same(formats, product((0, -5, 255, -(2**63), 2**63 - 1), floats, ["€'", "a"]))


COMPLEMENT = str.maketrans("ACGT", "TGCA")
LONGER = str.maketrans({"a": "xx"})


def complement(s):
    return s.translate(COMPLEMENT)[::-1]


def translations(s, p):
    known = s.translate(str.maketrans("a", "é", ", ")), s.translate(LONGER)
    return known, s.translate(str.maketrans(p, p[::-1], "c")), s.encode().translate(None, b"a ")


def test_translation(monkeypatch):
    assert_all_same(translations, product(TEXTS, ["ab"]))
    assert_all_same(complement, zip("ACGTNACGTACGTACGTT"[:n] for n in range(19)))
    assert "call" not in show(lowered(complement, "ACGT")[0])
    monkeypatch.setitem(COMPLEMENT, ord("A"), ord("U"))
    assert assert_same(complement, "AAC") == "GUU"


def rewriting(table, reads):
    table[ord("A")] = ord("U")
    return [read.translate(COMPLEMENT) for read in reads]


def test_a_table_that_the_kernel_may_write_is_not_compiled_in(monkeypatch):
    monkeypatch.setitem(globals(), "COMPLEMENT", dict(COMPLEMENT))
    assert compiled(rewriting)(COMPLEMENT, ["AC", "é", "€A"]) == ["UG", "é", "€U"]


def on_bytes(data):
    numbers = np.frombuffer(data, np.uint8), bytes([x ^ 1 for x in data]), data[-1], 97 in data
    return numbers, data.strip(b"a").upper(), b",".join([data, b"x"]), data.decode("latin-1")


def test_bytes():
    assert_all_same(on_bytes, zip(text.encode() for text in TEXTS))


def sieve(n):
    is_prime = bytearray([1]) * n
    is_prime[:2] = b"\0\0"
    for p in range(2, n):
        if is_prime[p]:
            is_prime[p * p :: p] = bytes(len(range(p * p, n, p)))
    small = bytearray()
    for p, flag in enumerate(is_prime):
        if flag:
            small.append(p)
    return sum(is_prime), small.pop(0), bytes(small), small.find(7), small == b"\3"


def test_bytearray():
    assert_all_same(sieve, zip([0, 4, 50, 300]))


def solve(a, method, dtype, label):
    if method == "file":
        open(label)  # noqa: SIM115
    mode = "same" if len(label) > 2 else "full"
    return np.convolve(a, a, mode).astype(dtype), label.upper()


def test_only_the_strings_that_must_be_constants_are_compiled_in():
    kernel, a = compiled(solve), np.arange(3.0)
    assert_all_same(solve, ((a, f"m{n}", "f4", "ab" * n) for n in range(50)))
    assert len(kernel._entries) == 1
    with pytest.raises(tilery.CompileError, match="open"):
        kernel(a, "file", "f4", "")
    assert_same(solve, a, "other", "i2", "")  # The refusal was for that value alone.


def scaled(a, mode):
    total = 0
    for x in a:
        total += 2 * x if mode == "double" else x
    return total


def test_a_test_of_an_argument_is_decided_at_compile_time(tmp_path, monkeypatch):
    a = np.arange(9)
    assert "mode" not in show(lowered(scaled, a, "double")[0]).partition("\n")[2]
    monkeypatch.setenv("TILERY_CACHE_DIR", str(tmp_path))
    kernel = tilery.njit(scaled, cache=True)
    assert [kernel(a, mode) for mode in ("double", "x", "y")] == [72, 36, 36]
    for mode, value in (("double", "double"), ("z", None)):
        slot = CacheSlot(scaled, (sig_of(a), sig_of(mode)), kernel.options, disk=True)
        assert slot.load().arguments[1].value == value


WORD = ""


def vowels():
    return sum(c in "aeiou" for c in WORD)


def test_a_global_that_keeps_changing_is_passed_at_run_time(monkeypatch):
    for n in range(20):
        monkeypatch.setitem(globals(), "WORD", "ab" * n)
        assert_same(vowels)
    assert len(compiled(vowels)._entries) == 4


def states(text):
    state, names = "start", []
    for c in text:
        if state == "start":
            state = "word" if c.isalpha() else "number" if c.isdigit() else "start"
        elif c == " ":
            names.append(state)
            state = "start"
    return names, words(text[:0], 3), state


def words(prefix, n):
    return len(prefix) if n == 0 else words(prefix + "a", n - 1) + words(prefix + "bc", n - 1)


def test_constants_and_run_time_strings_mix():
    assert_all_same(states, zip(["", "ab 12 -c"]))


class Base(StrEnum):
    ADENINE = "A"


def with_others(s, other):
    return s[:1] == Base.ADENINE, s[:1] == 1, s[:1] == b"A", type(other) is str, s + 1 if s else 0


def test_other_classes_are_not_taken_for_strings():
    assert_all_same(with_others, product(["", "A"], [np.str_("A")]))
    with pytest.raises(tilery.CompileError):
        compiled(complement)(np.str_("A"))
