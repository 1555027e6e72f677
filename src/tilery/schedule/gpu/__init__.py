"""The GPU's schedule: from loop nests to dispatches, and the host's code between them."""
