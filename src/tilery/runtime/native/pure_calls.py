"""Makes a `PureCall`."""

from __future__ import annotations

from typing import Any

from tilery.abi.native.language import WORD, Words, c, machine
from tilery.abi.native.records import Holdings, Owner
from tilery.runtime.native.delegates import ARGUMENTS, FIRST_OWNER, REPORT, take_exception
from tilery.runtime.native.records import HostSite


def call_pure(site: HostSite, values: int) -> Any:
    """Return what a site's handler does. That is called only with an exception."""
    result = c.PyObject_CallObject(site.pure_function, c.PyTuple_GetItem(values, ARGUMENTS))
    if not result:
        pair = machine.stack(2)
        pair[0] = values
        pair[1] = take_exception()
        error = c.PyObject_Vectorcall(site.handler, pair, 2, 0)
        c.Py_DecRef(pair[1])
        return error
    report = Words(c.PyLong_AsLongLong(c.PyTuple_GetItem(values, REPORT)))
    report[0] = site.pure_result.match(site.pure_result, result, Words(report + WORD), Holdings(0))
    block = Owner(c.PyLong_AsLongLong(c.PyTuple_GetItem(values, FIRST_OWNER)))
    if block:
        block.array = result
    else:
        c.Py_DecRef(result)
    c.Py_IncRef(c._Py_NoneStruct)
    return c._Py_NoneStruct
