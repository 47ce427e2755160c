"""Where a user says that the chains on a mixture start."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ppl_mixture.spec.mixture import Mixture, per_component
from ppl_mixture.support.errors import InputError

type Start = Mapping[str, ArrayLike] | ArrayLike
"""The means, or a dict of unknowns; for all chains or for each."""


def read_start(model: Mixture, chosen: Start, chains: int, variance: float) -> dict[str, np.ndarray]:
    """Each unknown, shaped (chain, ...). What is left out is equal shares of data with this `variance`."""
    given = dict(chosen) if isinstance(chosen, Mapping) else {"mu": chosen}
    if "mu" not in given or not set(given) <= set(model.unknowns):
        raise InputError(
            f"start must give mu, and only unknowns {model.unknowns}, but it gives {list(given)}."
        )
    size = model.components
    fallback = {"sigma2": (variance or 1.0) / size**2, "weight": 1 / size}
    parameters = {}
    for name in model.unknowns:
        value: Any = given.get(name, fallback.get(name))
        shared = name not in model.component_unknowns
        rows = list(value) if np.ndim(np.array(value, dtype=object)) == 2 - shared else [value] * chains
        if len(rows) != chains:
            raise InputError(f"start gives {name} for {len(rows)} chains, but the run has {chains}.")
        checked = np.array([per_component(name, row, size) for row in rows])
        parameters[name] = checked[:, 0] if shared else checked
    return parameters
