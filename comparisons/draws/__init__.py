"""Draws from any program, in a file or in memory, as one kind of object: a `Run`."""
