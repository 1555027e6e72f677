"""Repeats a question about a class only if the class has changed.

CPython gives each state of a class and its bases a number that it never uses again, or else 0.
"""

from __future__ import annotations

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Object

VERSION_OFFSET = (Object.WORDS + 46) * WORD  # This is where a type has its `tp_version_tag`.


def look_up_answer(cls: int, memo: int) -> int:
    """Return a new reference to a function's result.

    `memo` holds a version of the class, the result for that, and a function that renews them.
    """
    version = machine.int32(Words(cls + VERSION_OFFSET)[0])
    if version and version == c.PyLong_AsLongLong(c.PyList_GetItem(memo, 0)):
        answer: int = c.PyList_GetItem(memo, 1)
        c.Py_IncRef(answer)
    else:
        answer = c.PyObject_CallOneArg(c.PyList_GetItem(memo, 2), memo)
    return answer
