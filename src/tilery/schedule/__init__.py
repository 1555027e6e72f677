"""The loop optimiser: strategies propose schedules, one is chosen, and it is applied.

See docs/contributor/optimiser.md.
"""
