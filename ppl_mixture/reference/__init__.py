"""The models declared in PyMC, and their reference fits."""
