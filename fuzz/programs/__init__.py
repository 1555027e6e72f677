"""Writes random programs of objects, containers and exceptions, and compares each with CPython."""
