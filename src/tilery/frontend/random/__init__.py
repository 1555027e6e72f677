"""Random numbers, in the very stream that Python would give. See `tilery.draws`."""

from tilery.frontend.random import generator, legacy, standard

__all__ = ["generator", "legacy", "standard"]
