"""`logging` and `warnings.warn`.

Each call of a kernel asks which levels are enabled, so a message that is not wanted costs nothing.
"""

from __future__ import annotations

import logging
import warnings
from functools import partial

from tilery.frontend.core.builder import Builder
from tilery.frontend.core.captures import known_int, query
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import (
    NONE,
    PY_BOOL,
    Method,
    Static,
    Value,
    constant,
    is_constant,
    python_object,
)
from tilery.frontend.library.scalars.inner_loops import OUTSIDE
from tilery.frontend.library.text.format_errors import may_fail
from tilery.frontend.library.text.formatting import made
from tilery.frontend.library.text.pure_calls import call_pure
from tilery.frontend.objects.exceptions import Deferred, run_in_python
from tilery.runtime import logs, printing, warning

_LEVELS = ("debug", "info", "warning", "error", "critical")
_YES = constant(True)


@implements(logging.getLogger)
def _get_logger(b: Builder, name: Value = NONE) -> Value:
    if not is_constant(name):
        b.refuse("a logger's name must be known at compile time", "Get it outside the kernel.")
    return query(b, logs.logger_named, logging.root, python_object(name))


@implements(logging.Logger.isEnabledFor)
def _is_enabled(b: Builder, logger: Static, level: Value) -> Value:
    return query(b, logs.is_enabled, logger.value, known_int(b, level, "the level of a message"))


@implements(logging.Logger.log, unions=True)
def _log(
    b: Builder, logger: Static, level: Value, msg: Value, *args: Value, extra: Value = NONE
) -> None:
    if _is_enabled(b, logger, level) != _YES:
        for n, text in enumerate((msg, *args)):
            if may_fail(text):
                with b.within(n):
                    made(b, text)
        return
    place = constant((b.loc.file, b.loc.line, b.loc.function))
    work = Deferred(type(None), logs.log, (logger, level, place, extra, msg, *args))
    run_in_python(b, work, printing.write)


def _log_at(level: int, b: Builder, logger: Static, *args: Value, extra: Value = NONE) -> None:
    if not args:
        b.fail(TypeError, "missing 1 required positional argument: 'msg'")
    _log(b, logger, constant(level), *args, extra=extra)


def _log_to_root(level: int, b: Builder, *args: Value, extra: Value = NONE) -> None:
    root = Static(logging.root)
    if query(b, logs.has_handlers, root.value) != _YES:
        run_in_python(b, Deferred(type(None), logs.configure, (root,)))
    _log_at(level, b, root, *args, extra=extra)


for _name in _LEVELS:
    _level = getattr(logging, _name.upper())
    implements(getattr(logging.Logger, _name), unions=True)(partial(_log_at, _level))
    implements(getattr(logging, _name), unions=True)(partial(_log_to_root, _level))
_WRITERS = [getattr(holder, name) for holder in (logging, logging.Logger) for name in _LEVELS]


def is_logging(callee: Value) -> bool:
    """Return whether it logs its arguments, so that their text can be left for Python to make."""
    if isinstance(callee, Method):
        return callee.function in _WRITERS
    return isinstance(callee, Static) and any(callee.value is x for x in _WRITERS)


@implements(warnings.warn)
def _warn(
    b: Builder, message: Value, category: Value = NONE, stacklevel: Value | None = None
) -> None:
    if b.translation.can_undo:  # The interpreter knows the callers that `stacklevel` refers to.
        b.refuse("warnings.warn() cannot be compiled in a call that may be undone", OUTSIDE)
    cls = UserWarning if category == NONE else category.value if isinstance(category, Static) else 0
    if message.cls is not str or not (isinstance(cls, type) and issubclass(cls, Warning)):
        b.refuse("warnings.warn() needs a string and a class of warning", OUTSIDE)
    depth = max(known_int(b, stacklevel, "`stacklevel`") - 1, 0) if stacklevel else 0
    if depth and b.is_callee:
        b.refuse("`stacklevel` needs the function's callers to be known", OUTSIDE)
    stack = b.loc.stack()
    place = (stack[depth].file, stack[depth].line) if depth < len(stack) else depth - len(stack)
    call_pure(b, PY_BOOL, warning.warn, (message, Static(cls), constant(place)))
