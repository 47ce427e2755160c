"""Stage 3, gate: whether each run, and all together, can be trusted to show a difference."""
