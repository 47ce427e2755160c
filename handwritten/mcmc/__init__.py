"""Metropolis-Hastings and tempering, for any log density."""
