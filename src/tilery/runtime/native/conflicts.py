"""Gives up a call whose shadows Python code has overtaken, so that neither side's update is lost.

Its writes to arrays are put back, those to its shadows are dropped, and Python makes it again.
"""

from __future__ import annotations

from tilery.abi.native.language import Words, c, machine
from tilery.abi.native.records import FINAL, Object
from tilery.runtime.native.containers import has_changed
from tilery.runtime.native.handover import stop
from tilery.runtime.native.records import INTERRUPTED, RAISED, Thread
from tilery.runtime.native.shadows import PARTIAL, Graph


def give_way(thread: Thread) -> int:
    """Stop the call if what it may have written has changed meanwhile, and return whether so.

    This needs the GIL. An interrupt still ends the call, which then has had no effect.
    """
    call = thread.call
    graph = Graph(call.shadows)
    if not graph.plan.make_undone or graph.stage == FINAL:
        return False
    shadow = graph.first_shadow
    while shadow and not (shadow.progress >= PARTIAL and has_changed(shadow, True)):
        shadow = shadow.next_shadow
    if not shadow:
        return False
    if call.stopped:
        if call.stopped == INTERRUPTED or call.error_type == Words(c.PyExc_KeyboardInterrupt)[0]:
            return True
        c.Py_DecRef(call.error_type)
        c.Py_DecRef(call.error_value)
        c.Py_DecRef(call.error_traceback)
        call.stopped = 0
    _undo(thread, graph)
    return True


def check_onlookers(thread: Thread, recipe: int) -> int:
    """Stop the call if a print's file may look at its originals. Return whether it may go on."""
    graph = Graph(thread.call.shadows)
    args = machine.stack(2)
    args[0] = recipe
    args[1] = c.PyLong_FromLongLong(graph)
    answer = args[1] and c.PyObject_Vectorcall(graph.plan.find_onlooker, args, 2, 0)
    c.Py_DecRef(args[1])
    c.Py_DecRef(answer)
    if not answer:
        stop(thread.call, INTERRUPTED)
    elif answer == c._Py_TrueStruct:
        _undo(thread, graph)
    return not thread.call.stopped


def _undo(thread: Thread, graph: Graph) -> None:
    undone = Object(c.PyObject_CallNoArgs(graph.plan.make_undone))
    if undone:
        c.PyErr_SetObject(undone.ob_type, undone)
    c.Py_DecRef(undone)
    stop(thread.call, RAISED)
