"""What `validate` itself costs: its CPU time outside the user's code, set-up included, per transition."""

import functools
import time

from benchmarks.bugs import RIGHT, priors
from benchmarks.timing import machine, print_table
from comparisons import validate


class Clock:
    def __init__(self) -> None:
        self.inside = 0.0

    def around(self, function):
        @functools.wraps(function)
        def timed(*arguments, **named):
            began = time.process_time()
            try:
                return function(*arguments, **named)
            finally:
                self.inside += time.process_time() - began

        return timed


def measure(case) -> list:
    clock, model = Clock(), case.model()
    if case.blocks:
        sampler = {"step": {name: clock.around(block) for name, block in case.blocks("").items()}}
    else:
        sampler = {"run": clock.around(case.loop(""))}
    began = time.process_time()
    result = validate(model, **sampler, seed=1)
    total = time.process_time() - began
    each = 1e6 / result.transitions
    return [case.family, result.transitions, total, clock.inside * each, (total - clock.inside) * each]


def main() -> None:
    print(machine(), end="\n\n")
    validate(RIGHT[0].model(), **RIGHT[0].arguments(), max_transitions=1_000, seed=1)  # imports
    # Awkward priors need a PyMC fit, whose time is mostly compilation.
    exact = [case for case in RIGHT if case not in priors.CASES]
    header = ["right sampler", "transitions", "CPU seconds", "its own µs a transition", "ours, µs"]
    print_table(header, map(measure, exact))


if __name__ == "__main__":
    main()
