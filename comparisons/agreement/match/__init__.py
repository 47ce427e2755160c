"""Stage 1, match: the same variables and elements in every run, at one resolution."""
