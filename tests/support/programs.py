"""Finds the programs that tests drive."""

import os
import shutil

import pytest


def tool(name):
    """Its path. Without it the test is skipped, but in CI it fails."""
    if not (path := shutil.which(name)):
        missing(name)
    return path


def missing(name):
    (pytest.fail if "CI" in os.environ else pytest.skip)(f"{name} is not installed")
