"""The clocks of `time`. Python reads them, under the GIL."""

from __future__ import annotations

import time
from functools import partial
from typing import Any

from tilery.abi.signature import Sig
from tilery.frontend.core.builder import Builder
from tilery.frontend.core.registry import implements
from tilery.frontend.core.values import PY_FLOAT, PY_INT, Value
from tilery.frontend.library.text.pure_calls import call_pure


def _read(clock: Any, sig: Sig, b: Builder) -> Value:
    return call_pure(b, sig, clock, ())


for _name in ("monotonic", "perf_counter", "process_time", "time"):
    for _clock, _sig in (getattr(time, _name), PY_FLOAT), (getattr(time, f"{_name}_ns"), PY_INT):
        implements(_clock)(partial(_read, _clock, _sig))
