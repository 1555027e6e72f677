"""Fuzzes the reader of JSCoP files: each input gives a schedule, or a clear error.

pip install atheris
python fuzz/jscop_files.py -max_total_time=60
"""

import json
import sys
from contextlib import suppress

import atheris
import numpy as np

with atheris.instrument_imports(include=["tilery.syntax.schedules", "tilery.polyhedral.jscop"]):
    import tilery
    from tilery.polyhedral.dependences import Dependences
    from tilery.polyhedral.jscop import Jscop, MalformedError
    from tilery.polyhedral.translator import OverBudgetError
    from tilery.syntax.schedules import read_jscop, read_verbs

LIMITS = ["-rss_limit_mb=1024", "-timeout=10", "-max_len=256", "-max_total_time=60"]
# Bytes from 128 up stand for whole tokens, or few inputs would get past the first.
TOKENS = [
    *("i", "j", "i", "j", ", ", ", ", " + ", " - ", "2", "A_n0", "floor(", ")", "/32)", " mod 3"),
    *("min(", "max(", "] : ", " < ", " = ", " and ", " or ", "exists k : ", "; S0[i, j] -> ["),
    *("[", "]", " -> ", "NaN", "infty", "rat : ", str(2**64), "é", "tile(", ").skew(", "/2"),
]


def sweep(A):
    for i in range(1, A.shape[0]):
        for j in range(A.shape[1] - 1):
            A[i, j] += A[i - 1, j + 1]


KERNEL, ARRAY = tilery.njit(sweep), np.ones((4, 4))
SAVED = KERNEL.scops(ARRAY)[0].to_jscop()
MODEL = Jscop(Dependences(KERNEL.explain(ARRAY).sections[0].compilations[0].scops[0]))


def files(data, text):
    yield data
    cut = len(SAVED) * sum(data[:1]) // 256
    yield SAVED[:cut].encode() + data[2:] + SAVED[cut + sum(data[1:2]) % 16 :].encode()
    for key, value in (
        ("schedule", f"[A_n0] -> {{ S0[i, j] -> [{text}] }}"),
        ("schedule", f"[A_n0] -> {{ S0[i, j] -> [{text} }}"),
        ("domain", f"[A_n0] -> {{ S0[i, j] : {text} }}"),
    ):
        document = json.loads(SAVED)
        document["statements"][0][key] = value
        yield json.dumps(document).encode()


def check(data):
    text = "".join(TOKENS[byte % len(TOKENS)] if byte >= 128 else chr(byte) for byte in data)
    with suppress(ValueError):
        assert read_verbs(text)
    for content in files(data, text):
        try:
            saved = read_jscop(content, "input.jscop")
        except ValueError as error:
            assert "input.jscop" in str(error)
            continue
        with suppress(MalformedError, OverBudgetError):
            if MODEL.describes(saved):
                assert len(MODEL.times(saved)) == 1


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[1:]], check)
    atheris.Fuzz()
