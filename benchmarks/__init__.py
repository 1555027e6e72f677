"""Times Tilery beside its peers. Run it with `make bench`, or `python -m benchmarks --help`."""
