"""The labellings of a mixture's components that carry posterior mass."""

import itertools
import math
from collections import Counter
from collections.abc import Iterator

import numpy as np

from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.mixture.posterior import posterior_of
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.labels import reordered

MAX_SEARCHED, MAX_SUMMED = math.factorial(8), math.factorial(6)
# Up to this many labellings are all summed. Of more, those so many nats below the best at every mode are not.
_ALWAYS_SUMMED, _NEGLIGIBLE = 24, 40.0


class TooManyLabellings(InputError):
    def __init__(self, count: int, limit: int) -> None:
        super().__init__(
            f"This model's components can be labelled in {count:,} ways, and nuts handles at most {limit:,}. "
            "Give more of the components the same settings, or sample with gibbs, metropolis or smc."
        )


def labellings(problem: Problem) -> np.ndarray:
    """A row per labelling: component k takes the unknowns at row[k]. The identity comes first."""
    posterior = posterior_of(problem)
    kinds = posterior.kinds.tolist()
    count = math.factorial(len(kinds)) // math.prod(map(math.factorial, Counter(kinds).values()))
    if count > MAX_SEARCHED:
        raise TooManyLabellings(count, MAX_SEARCHED)
    orders = np.array(sorted(_arrangements(kinds, list(range(len(kinds))))))
    if count <= _ALWAYS_SUMMED:
        return orders

    data, matters = problem.compressed(problem.modes_by_name), np.zeros(count, bool)
    modes = problem.modes_by_name
    for mode in range(len(problem.modes)):
        copies = {name: values[np.full(count, mode)] for name, values in modes.items()}
        relabelled = reordered(copies, problem.model.component_unknowns, orders)
        heights = posterior.log_densities(relabelled, data).sum(axis=0)
        matters |= heights >= heights.max() - _NEGLIGIBLE
    if matters.sum() > MAX_SUMMED:
        raise TooManyLabellings(int(matters.sum()), MAX_SUMMED)
    return np.asarray(orders[matters])


def _arrangements(kinds: list[int], free: list[int]) -> Iterator[list[int]]:
    """Every way to hand out the `free` places, where exchanging two like components is no new way."""
    if not kinds:
        yield []
        return
    like = [k for k, kind in enumerate(kinds) if kind == kinds[0]]
    others = [kind for kind in kinds if kind != kinds[0]]
    for chosen in itertools.combinations(free, len(like)):
        for rest in _arrangements(others, [place for place in free if place not in chosen]):
            mine, theirs = iter(chosen), iter(rest)
            yield [next(mine if kind == kinds[0] else theirs) for kind in kinds]
