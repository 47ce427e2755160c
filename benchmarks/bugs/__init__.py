"""Samplers for many models, each right unless one of its planted bugs is switched on."""

from benchmarks.bugs import (
    change_point,
    hierarchical,
    logistic,
    loops,
    mixture,
    priors,
    regression,
    shape_and_rate,
    supports,
)
from benchmarks.bugs.case import Case

_MODULES = (
    mixture,
    regression,
    change_point,
    hierarchical,
    logistic,
    shape_and_rate,
    loops,
    supports,
    priors,
)
CASES: dict[str, Case] = {case.name: case for module in _MODULES for case in module.CASES}
BUGS = [case for case in CASES.values() if case.bug]
RIGHT = [case for case in CASES.values() if not case.bug]
