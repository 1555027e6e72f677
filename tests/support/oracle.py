"""Compares compiled code with CPython, and runs hand-built IR.

Options are `fastmath`, `parallel`, `debug`, `target`, `cpu` (a model or its name), `threads`, and
any field of `Tuning`. The verifier is on unless `verify=False`. Compiled code is reused.
"""

import sys
import warnings
from contextlib import contextmanager
from functools import cache

import numpy as np

from fuzz.kernels.copies import copy_arguments
from tilery.abi.binding import binder
from tilery.abi.models.constants import ConstantSig
from tilery.abi.models.scalars import ScalarSig
from tilery.abi.models.tuples import TupleSig
from tilery.abi.signature import sig_of
from tilery.api.kernel import Kernel
from tilery.api.specialise import library
from tilery.backends import llvm
from tilery.errors import CompileError, InternalError
from tilery.ir.statements import Function, Program
from tilery.ir.types import OWNER, to_dtype
from tilery.ir.verifier import verify
from tilery.options import Options, Tuning
from tilery.runtime.dispatchers import dispatcher
from tilery.runtime.entries import Entry
from tilery.runtime.native.state import set_started_workers
from tilery.runtime.threads import limits
from tilery.targets import named_target
from tilery.targets.cpu import named_cpu, selected_cpu
from tilery.tools.checking.comparison import Tolerance, difference, public_type


def options_of(*, cpu=None, fastmath=False, parallel=True, debug=False, target="cpu", **tuning):
    model = named_cpu(cpu) if isinstance(cpu, str) else cpu or selected_cpu()
    tuned = Tuning(**{"verify": True, **tuning})
    return Options(model, fastmath, parallel, tuned, debug=debug, target=named_target(target))


def compiled(function, **options):
    """The function as a kernel."""
    return _kernel(getattr(function, "py_func", function), options_of(**options))


_kernel = cache(Kernel)


@contextmanager
def thread_count(count):
    """Any number, whatever the machine has."""
    before = limits().process
    limits().process = count or before
    try:
        yield
    finally:
        limits().process = before


@contextmanager
def as_if_alone():
    """Count the other threads, such as the one that times a test out, among the pool's."""
    runtime = library()
    extra = len(sys._current_frames()) - 1 - runtime._started
    try:
        runtime._started += extra
        runtime._call(set_started_workers, runtime._started)
        yield
    finally:
        runtime._started -= extra
        runtime._call(set_started_workers, runtime._started)


def lowered(function, *args, **options):
    """The optimised program and its remarks."""
    from tilery import pipeline  # tests of hand-built IR do without the frontend

    function = getattr(function, "py_func", function)
    arguments = tuple(map(sig_of, binder(function)(*args)))
    return pipeline.lower(function, arguments, options_of(**options))


def remarks_of(function, *args, threads=None, **options):
    return lowered(function, *args, **options)[1]


def assembly_of(function, *args, **options):
    return llvm.assembly(lowered(function, *args, **options)[0], options_of(**options).cpu)


def assert_same(function, *args, threads=None, ulps=0, rtol=0, **options):
    """Runs the function compiled and as it is, each on its own copy of the arguments.

    Results, written arguments and the type of any exception must agree: floats bit for bit (but
    for NaN payloads), or else within `ulps` of each value or `rtol` of an array's largest.
    Returns the compiled code's result or exception.
    """
    function = getattr(function, "py_func", function)
    expected_args, actual_args = copy_arguments(args), copy_arguments(args)
    with np.errstate(all="ignore"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = _outcome(function, expected_args)
    with thread_count(threads):
        actual = _outcome(compiled(function, **options), actual_args)
    if isinstance(expected, Exception) or isinstance(actual, Exception):
        if isinstance(actual, Exception) and not isinstance(expected, Exception):
            raise actual
        assert public_type(actual) is public_type(expected), f"{actual!r}, not {expected!r}"
        on_device = options.get("target", "cpu") != "cpu"
        if on_device and difference(actual_args, args, Tolerance(0, 0), "arguments") is None:
            return actual  # A failure on a GPU may leave the arguments as they were.
    else:
        assert_equal(actual, expected, ulps=ulps, rtol=rtol, what="result")
    for index, pair in enumerate(zip(actual_args, expected_args, strict=True)):
        assert_equal(*pair, ulps=ulps, rtol=rtol, what=f"argument {index}")
    return actual


def _outcome(function, args):
    leaked = library().leaked_blocks
    try:
        return function(*args)
    except (CompileError, InternalError):
        raise
    except Exception as error:
        return error
    finally:
        assert library().leaked_blocks == leaked, "the call has leaked"


def assert_equal(actual, expected, *, ulps=0, rtol=0, what="value"):
    found = difference(actual, expected, Tolerance(ulps, rtol), what)
    assert found is None, found


def run_ir(code, *args, cpu=None, threads=None):
    """Compiles a Function or a Program, with no pass, and calls it.

    A Function's parameters are the slots of the arguments (see `signature.slots`); a Python number
    takes its parameter's type. It may return scalars: none gives None, and several a tuple.
    """
    program = code if isinstance(code, Program) else None
    if isinstance(code, Function):
        args = _typed(args, code.params)
    key = (id(code), tuple(map(sig_of, args)), cpu)
    if key not in _LOADED:
        program = program or Program((code,), key[1], (), _result_sig(code.results))
        verify(program)
        entry = Entry(llvm.compile_program(program, options_of(cpu=cpu).cpu), library())
        _LOADED[key] = (code, dispatcher(library(), [entry], _refuse))
    with thread_count(threads):
        return _LOADED[key][1](*args)


_LOADED = {}


def _typed(args, params):
    typed, slot = [], 0
    for arg in args:
        is_number = type(arg) in (bool, int, float)
        typed.append(to_dtype(params[slot].type).type(arg) if is_number else arg)
        slot += len(sig_of(typed[-1]).slots)
    return typed


def _result_sig(types):
    assert OWNER not in types, "to return an array, give a Program with the result's Sig"
    sigs = tuple(ScalarSig(to_dtype(type_)) for type_ in types)
    return ConstantSig(None) if not sigs else sigs[0] if len(sigs) == 1 else TupleSig(sigs)


def _refuse(*args):
    raise TypeError(f"the program does not take {tuple(map(sig_of, args))}")
