"""Shrinks a program for as long as a test finds it interesting: one engine, two languages."""
