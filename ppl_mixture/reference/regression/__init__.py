"""Linear and generalized linear models, declared in PyMC."""
