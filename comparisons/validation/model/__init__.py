"""The PyMC model, as a source of replicates and of test quantities."""
