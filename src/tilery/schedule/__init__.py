"""The loop optimiser: from static control parts to tiled, threaded loops marked for vectors."""

from tilery.schedule.planner import optimise_loops

__all__ = ["optimise_loops"]
