"""The pytest plugin of a library's run: it samples parametrised tests, and records the passes."""

import os
import sys

import pytest

_CASES = int(os.environ["LIBRARY_CASES"])
_LOOKUPS = ("socket.getaddrinfo", "socket.gethostbyname")


def _skip_downloads(event, args):
    if event in _LOOKUPS or (event == "socket.connect" and isinstance(args[1], tuple)):
        pytest.skip("needs the network", allow_module_level=True)


sys.addaudithook(_skip_downloads)


def sample(cases, count):
    """Return so many evenly spaced cases, or all of them for 0."""
    if not 0 < count < len(cases):
        return cases
    return [cases[(2 * k + 1) * len(cases) // (2 * count)] for k in range(count)]


def pytest_collection_modifyitems(items):
    tests = {}
    for item in items:
        name = item.nodeid.partition("[")[0]
        cases = tests.setdefault(name, [])
        # A case's own id may hold the `repr` of an object of the engine's.
        item.user_properties.append(("case", f"{name} {len(cases)}"))
        cases.append(item)
    items[:] = [item for cases in tests.values() for item in sample(cases, _CASES)]


def pytest_runtest_logreport(report):
    if report.when == "call" and report.passed:
        with open(os.environ["LIBRARY_RECORD"], "a", encoding="utf-8") as record:
            print(dict(report.user_properties)["case"], file=record)
