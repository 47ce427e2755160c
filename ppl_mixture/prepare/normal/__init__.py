"""The one-column normal family: its state, and the density and EM behind its starts and default priors."""
