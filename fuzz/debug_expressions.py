"""Fuzzes the reader of debug expressions: each input parses, or gets an error with its place.

pip install atheris
python fuzz/debug_expressions.py -max_total_time=60
"""

import sys
from contextlib import suppress

import atheris

with atheris.instrument_imports(include=["tilery.dwarf"]):
    from tilery import dwarf
    from tilery.dwarf.operators import ARITY

LIMITS = ["-rss_limit_mb=1024", "-timeout=2", "-max_len=2048", "-max_total_time=60"]
# Bytes from 128 up stand for whole tokens, or few inputs would get past the first.
TOKENS = [
    *(
        "!DIExpression(",
        "#llvm.di_expression<[",
        "]>",
        ", ",
        ", ",
        ", ",
        ", 0",
        ", 1",
        "é",
        "\ufeff",
    ),
    *("DW_ATE_signed", "DW_OP_novel", str(2**63), str(2**64 - 1), str(2**64)),
    *(f"{name}{', 2' * count}, " for name, count in ARITY.items() if "lit" not in name),
    *ARITY,
]


def check(data):
    body = "".join(TOKENS[byte % len(TOKENS)] if byte >= 128 else chr(byte) for byte in data)
    for text in (body, f"!DIExpression({body}DW_OP_nop)", f"#llvm.di_expression<[{body}]>"):
        try:
            dwarf.simplify_text(dwarf.simplify_text(text))
            expression = dwarf.parse(text)
        except dwarf.ParseError as error:
            assert error.line >= 1 and error.column >= 1 and error.message
            continue
        assert dwarf.parse(dwarf.to_llvm(expression)) == expression
        simplified = dwarf.simplify(expression)
        assert len(simplified) <= len(expression)
        with suppress(dwarf.EvaluationError):
            value = dwarf.evaluate(expression, [5, -7, 2**63])
            assert dwarf.evaluate(simplified, [5, -7, 2**63]) == value


if __name__ == "__main__":
    atheris.Setup([sys.argv[0], *LIMITS, *sys.argv[1:]], check)
    atheris.Fuzz()
