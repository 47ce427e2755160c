"""Stage 4, test: every way in which two runs may differ, against its Monte Carlo error."""
