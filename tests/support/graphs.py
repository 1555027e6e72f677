"""Compares a kernel with its function on graphs of mutable objects, their identities included."""

from fuzz.programs.graphs import outline
from tests.support.oracle import compiled
from tilery import CompileError
from tilery.api.specialise import library
from tilery.errors import InternalError


def assert_same_graph(function, make_arguments, calls=1, **options):
    """Call the function and its kernel so many times, each on arguments of its own.

    Return the kernel.
    """
    kernel, outcomes, leaked = compiled(function, **options), [], library().leaked_blocks
    for run in (function, kernel):
        arguments = make_arguments()
        _, before = outline(arguments)
        results = []
        for _ in range(calls):
            try:
                results.append(run(*arguments))
            except (CompileError, InternalError):
                raise
            except Exception as error:
                results.append(type(error).__name__)
        outcomes.append(outline((*results, *before))[0])
    assert outcomes[1] == outcomes[0]
    assert library().leaked_blocks == leaked
    return kernel
