"""Dicts and sets. Each type is a model, written in the compiled subset."""
