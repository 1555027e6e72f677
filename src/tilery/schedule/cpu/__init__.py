"""The strategies that choose a nest's schedule on a CPU."""
