"""The part of the run-time library that only programs with objects, tables or strings need.

It is compiled and loaded apart from the core, so that other programs do not wait for it. It calls
the core directly. The core reaches it only through the fields of a `Plan`.
"""

from __future__ import annotations

from tilery.abi.table_routines import TableRoutine

# These are modules of `runtime.native`.
MODULES = (
    *("tables", "dict_tables", "set_tables", "texts", "timsort", "conflicts"),
    *("containers", "copy_in", "copy_out", "on_demand", "refreshing", "shadows", "twisters"),
    *("replicas", "resumable_calls", "signal_handlers"),
)
# Kernels call these routines.
EXPORTS = (
    *TableRoutine,
    *("append_text", "compare_texts", "copy_text", "find_text", "hash_text", "next_comparison"),
    *("emit_value", "count_unloaded", "load_key", "load_part"),
    "refresh_shadows",
)
