"""A PyMC model's log density at values on their natural scale."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from pymc.model.transform.conditioning import remove_value_transforms

type LogDensity = Callable[[Mapping[str, np.ndarray]], np.ndarray]


@contextmanager
def without_initial_values(model: pm.Model) -> Iterator[None]:
    """PyMC refuses to copy a model in which a variable has an `initval`."""
    given = dict(model.rvs_to_initial_values)
    model.rvs_to_initial_values.update(dict.fromkeys(given))
    try:
        yield
    finally:
        model.rvs_to_initial_values.update(given)


def natural_log_density(model: pm.Model, **compile_options: Any) -> LogDensity:
    """The joint log density, with no Jacobian, as a function of draws with one leading axis."""
    with without_initial_values(model):
        natural = remove_value_transforms(model)
    inputs = natural.value_vars
    function = pm.compile(inputs, natural.logp(), on_unused_input="ignore", **compile_options)
    function.trust_input = True

    def log_density(draws: Mapping[str, np.ndarray]) -> np.ndarray:
        columns = [np.array(draws[value.name], dtype=value.dtype, order="C") for value in inputs]
        with np.errstate(all="ignore"):
            return np.array(
                [function(*(column[i, ...] for column in columns)) for i in range(len(columns[0]))]
            )

    return log_density
