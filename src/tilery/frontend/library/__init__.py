"""The builtins, and Python's containers. Importing a module registers what it implements."""

from tilery.frontend.library import (
    builtins,
    exceptions,
    iterators,
    journal,
    lists,
    sums,
    threads,
    tuples,
)

__all__ = ["builtins", "exceptions", "iterators", "journal", "lists", "sums", "threads", "tuples"]
