"""Measurements against peers and against known answers. Run one as `python -m benchmarks.NAME`."""
