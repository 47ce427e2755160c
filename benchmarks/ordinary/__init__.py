"""Right samplers as people write them, each with an unchanged model of real-sized data."""

from benchmarks.ordinary import discrete, hierarchies, regressions, samples

CASES = {case.name: case for module in (samples, regressions, hierarchies, discrete) for case in module.CASES}
