"""The mass of each of several modes, by bridge sampling, and draws in those proportions."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit, softmax
from scipy.stats import Covariance, multivariate_normal

from ppl_mixture.reference.general.chains import Chains, combined

type Density = Callable[[np.ndarray], np.ndarray]

# Fewer draws cannot fit a proposal and test it too, and more add nothing but time.
_FEWEST_DRAWS, _MOST_DRAWS = 60, 4000
# A chain's draws are taken to be worth half as many independent ones.
_DRAWS_TO_AN_EFFECTIVE_ONE = 2
# The error that weights may add to a mean, in posterior sd: this, or so many Monte Carlo errors.
_ALLOWED_ERROR, _MONTE_CARLO_ERRORS = 0.01, 1.5
# So many nats beyond every ratio, the bridge's equation has surely changed its sign.
_BRACKET = 40


def normal_fit(positions: np.ndarray) -> Any:
    """A frozen SciPy normal. With few draws to a dimension, correlations are mostly noise and are shrunk."""
    count, dimension = positions.shape
    covariance = np.atleast_2d(np.cov(positions.T))
    variances = np.diag(np.diag(covariance) + 1e-200)
    shrinking = min(1.0, max((dimension / count) ** 2, 1e-10))
    factor = np.linalg.cholesky((1 - shrinking) * covariance + shrinking * variances)
    return multivariate_normal(positions.mean(axis=0), Covariance.from_cholesky(factor))


def log_mass(positions: np.ndarray, log_density: Density, rng: np.random.Generator) -> tuple[float, float]:
    """The log of the mass around a chain's `positions`, and its standard error (Meng and Wong, 1996)."""
    if len(positions) < _FEWEST_DRAWS:
        return np.nan, np.inf
    # Fitting the proposal to the draws that it is then held against would bias the estimate.
    fitting, held = np.array_split(positions[:: 1 + len(positions) // _MOST_DRAWS], 2)
    proposal = normal_fit(fitting)
    drawn = proposal.rvs(len(held), rng).reshape(held.shape)
    own, proposed = (log_density(x) - proposal.logpdf(x) for x in (held, drawn))
    if not np.isfinite(own).all() or not np.isfinite(proposed).any():
        return np.nan, np.inf
    ends = np.concatenate([own, proposed[np.isfinite(proposed)]])
    found = brentq(
        lambda level: expit(proposed - level).sum() - expit(level - own).sum(),
        ends.min() - _BRACKET,
        ends.max() + _BRACKET,
        disp=False,
    )
    with np.errstate(all="ignore"):
        spreads = [part.var() / part.mean() ** 2 for part in (expit(proposed - found), expit(found - own))]
    error = np.sqrt((spreads[0] + _DRAWS_TO_AN_EFFECTIVE_ONE * spreads[1]) / len(held))
    return float(found), float(np.nan_to_num(error, nan=np.inf))


def weighed(
    runs: Sequence[Chains],
    cells: Sequence[Any],
    log_density: Density,
    draws: int,
    rng: np.random.Generator,
) -> Chains | None:
    """Chains that visit each mode in proportion to its mass. None if the masses are too uncertain.

    `runs` has a set of chains for each mode. A position belongs to the cell that makes it likeliest, so a
    chain may stray from its mode. Each chain of the result has its own estimate of the masses, and so
    R-hat and ESS see their error.
    """

    def cell_of(positions: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.argmax([cell.logpdf(positions) for cell in cells], axis=0)

    # A cell that its own chains have left is no mode apart, and its neighbours take it over.
    visits = [
        np.bincount(cell_of(np.concatenate([run.positions[chain] for run in runs])), minlength=len(cells))
        for chain in range(len(runs[0]))
    ]
    cells = list(itertools.compress(cells, np.max(visits, axis=0) >= _FEWEST_DRAWS))

    def within(cell: int) -> Density:
        return lambda positions: np.where(cell_of(positions) == cell, log_density(positions), -np.inf)

    chains = []
    allowed = max(_ALLOWED_ERROR * np.sqrt(len(runs[0])), _MONTE_CARLO_ERRORS / np.sqrt(draws))
    for chain in range(len(runs[0])):
        pool = combined([run[chain] for run in runs])
        labels = cell_of(pool.positions)
        members = [np.flatnonzero(labels == cell) for cell in range(len(cells))]
        masses, errors = np.transpose(
            [log_mass(pool.positions[rows], within(cell), rng) for cell, rows in enumerate(members)]
        )
        if not np.isfinite(errors).all():
            return None
        shares = softmax(masses)
        if (shares * (1 - shares) * errors**2).sum() > allowed**2:
            return None
        chosen, picked = rng.choice(len(cells), draws, p=shares), np.empty(draws, int)
        for cell, rows in enumerate(members):
            # In their order, so that ESS sees their autocorrelation, and any repeats.
            count = int((chosen == cell).sum())
            picked[chosen == cell] = rows[np.arange(count) * len(rows) // max(count, 1)]
        chains.append(pool[picked])
    return combined(chains, np.stack)
