"""The Gaussian mixture in PyMC."""
