"""The seam between the Gibbs engine and a family of components.

A *state* is a matrix with a column for each component. Its last row holds the log weights, and the rows
above are the family's own. The *sums* are a matrix of sufficient statistics, also with a column for each
component. Their first row counts its points, and the rows below are the family's own.

A family is a NamedTuple of arrays and numbers whose methods are compiled with `hot` or `inlined`.
Its `log_terms` serve prediction and relabelling too. normal/family.py is the first family.
"""

from typing import Protocol

import numpy as np

from ppl_mixture.prepare.blocks import exponentiate
from ppl_mixture.support.compiling import compiled_method, generic

WEIGHTS, COUNT = -1, 0


class Family(Protocol):
    """A family of components, with its prior and its data."""

    @property
    def x(self) -> np.ndarray:
        """The data, with a row for each point."""

    @property
    def concentration(self) -> np.ndarray:
        """The Dirichlet prior of the weights. Empty where they are known."""

    @property
    def statistics(self) -> int:
        """How many rows the sums have, with the count."""

    def log_terms(self, points: np.ndarray, state: np.ndarray, work: np.ndarray) -> None:
        """The log density: set work[k, i] to log w_k + log f(points[i] | component k)."""

    def add_statistics(
        self, points: np.ndarray, held: np.ndarray, state: np.ndarray, k: int, sums: np.ndarray
    ) -> None:
        """The sufficient statistics: add to sums[1:, k] those of the points where `held` is 1, and not 0."""

    def draw_components(self, state: np.ndarray, sums: np.ndarray, rng: np.random.Generator) -> None:
        """The conditional draw: redraw the family's rows of the state, given the sums."""

    def simulate(self, states: np.ndarray, z: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """For prediction only, in NumPy: a point from component z[s, i] of each of the `states`."""

    def allocate(self, state: np.ndarray, sums: np.ndarray, rng: np.random.Generator) -> float:
        """Optional: the family's own way to do the engine's `draw_allocations`."""

    def change_mode(self, state: np.ndarray, rng: np.random.Generator) -> None:
        """Optional: a move between sweeps that keeps the posterior, with the allocations summed out."""


compiled_method("log_terms")
compiled_method("add_statistics")
compiled_method("draw_components")


@generic(forceinline=True)
def fill_workspace(family: Family, points: np.ndarray, state: np.ndarray, work: np.ndarray) -> None:
    """Set work[k, i] to w_k f(points[i] | component k), scaled as `exponentiate` leaves it."""
    family.log_terms(points, state, work)
    exponentiate(len(points), work)


@generic()
def fill_workspaces(family: Family, states: np.ndarray, works: np.ndarray) -> None:
    """`fill_workspace` for the family's data, at each of the `states`."""
    for s in range(len(states)):
        fill_workspace(family, family.x, states[s], works[s])
