"""Sequential Monte Carlo for the mixture."""
