"""The language of the run-time library, and the structures that the models of values use in it."""
