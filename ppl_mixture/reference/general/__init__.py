"""The parts of a reference fit of any PyMC model."""
