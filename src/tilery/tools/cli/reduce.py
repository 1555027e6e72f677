"""Shrink a SPIR-V module or a Python script for as long as a test finds it interesting."""

from __future__ import annotations

import math
import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress
from pathlib import Path
from typing import Any

from tilery import __version__
from tilery.reduce.engine import Settings
from tilery.reduce.files import reduce_file
from tilery.reduce.language import Language, ReductionError

VALIDATOR_OPTIONS = (
    "--before-hlsl-legalization",
    "--relax-block-layout",
    "--relax-logical-pointer",
    "--relax-struct-store",
    "--scalar-block-layout",
    "--skip-block-layout",
)
SPIRV_ONLY = ("target_function", "no_validate", "no_undef", "target_env")
INTERRUPTED = 128 + signal.SIGINT


def configure(parser: ArgumentParser) -> None:
    parser.usage = "tilery reduce [options] INPUT -o OUTPUT -- TEST [ARGUMENT ...]"
    parser.set_defaults(run=_run, usage_status=1)  # spirv-reduce exits with this too.
    add = parser.add_argument
    add("input", type=Path, metavar="INPUT", help="a SPIR-V binary, or a script named *.py")
    add("test", nargs="+", metavar="TEST", help="gets a candidate's path last; 0 means interesting")
    add("-o", "--output", type=Path, required=True, help="always holds the best result so far")
    add("--version", action="version", version=f"tilery {__version__}")
    add("-j", "--jobs", type=_jobs, default=1, metavar="N", help="run N tests side by side")
    add("--timeout", type=seconds, metavar="SECONDS", help="a slower test is ended, and fails")
    add("--step-limit", type=_count, metavar="N", help="stop after N tests of candidates")
    add("--temp-file-prefix", metavar="PREFIX", help="keep candidates as PREFIX0001.spv and so on")

    add = parser.add_argument_group("SPIR-V").add_argument
    add("--target-function", type=_count, default=0, metavar="ID", help="change no other function")
    add("--fail-on-validation-error", action="store_true", help="stop at an invalid step")
    add("--no-validate", action="store_true", help="do without spirv-val")
    add("--no-undef", action="store_true", help="add no undefined values")
    add("--target-env", metavar="ENV", help="passed to spirv-val; for example, vulkan1.1")
    for option in VALIDATOR_OPTIONS:
        add(
            option,
            action="append_const",
            const=option,
            dest="validator",
            help="passed to spirv-val",
        )


def _run(options: Namespace) -> None:
    settings = Settings(options.jobs, options.step_limit, options.fail_on_validation_error)
    # Tests run in sessions of their own, so they only end with us if we unwind.
    handlers = {
        number: signal.signal(number, signal.default_int_handler)
        for number in (signal.SIGTERM, signal.SIGHUP)
        if signal.getsignal(number) == signal.SIG_DFL
    }
    try:
        reduce_file(
            _language(options),
            options.input,
            options.output,
            options.test,
            settings,
            timeout=options.timeout,
            prefix=options.temp_file_prefix,
        )
    except ReductionError as error:
        sys.exit(f"tilery: {options.input}: {error}")
    except KeyboardInterrupt:
        print(f"Interrupted. Any result shown above is in {options.output}.", file=sys.stderr)
        sys.exit(INTERRUPTED)
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def _language(options: Namespace) -> Language[Any, Any]:
    if options.input.suffix.lower() in (".py", ".pyw", ".pyi"):
        from tilery.reduce.python.language import Python

        given = [f"--{name.replace('_', '-')}" for name in SPIRV_ONLY if vars(options)[name]]
        if given := given + (options.validator or []):
            raise ReductionError(f"{given[0]} is for SPIR-V, not for Python")
        return Python()

    from tilery.reduce.spirv.language import Spirv

    validator = options.validator or []
    if options.target_env:
        validator += ["--target-env", options.target_env]
    return Spirv(
        target_function=options.target_function,
        allow_undef=not options.no_undef,
        validator_options=None if options.no_validate else validator,
    )


def _count(text: str) -> int:
    if not text.isdecimal():
        raise ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def _jobs(text: str) -> int:
    if _count(text) == 0:
        raise ArgumentTypeError("there must be at least one job")
    return int(text)


def seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text)
    raise ArgumentTypeError(f"{text!r} is not a positive number of seconds")
