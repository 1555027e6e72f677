"""One module for each suite. Every function that `case` decorates is a case."""
