"""Each module is one benchmark: a docstring, and `run(directory)`, which prints its tables."""
