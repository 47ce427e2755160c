"""Gibbs, Metropolis and EM for a normal mixture, in plain NumPy, line for line with their formulas.

They are written to be read, and the compiled samplers are tested against them. The mathematics is in
`posterior`, `gibbs_sweep`, `metropolis_walk` with `unconstrained`, and `em_climb`. The bookkeeping is in
`inputs`, `runs` and `peaks`.
"""

from handwritten.textbook.peaks import em
from handwritten.textbook.runs import gibbs, metropolis

__all__ = ["em", "gibbs", "metropolis"]
