"""The marginal likelihood Z, by bridge sampling (Meng and Wong 1996).

Take draws from the posterior p / Z, and draws from a proposal q whose density is known. For any h,

    Z = E_q[p h] / E_posterior[q h],

and the best h is 1 / (s p + (1 - s) Z q), with s the posterior's share of the effective draws.

Labels are the trap: a chain visits one of the K! labellings, and an estimate that takes it for the whole
posterior is log K! too low. Here the components stand in order, and the proposal draws their labels
too, giving equal chances to labellings that the model cannot tell apart. So p and q cover one space.
"""

import math
from collections import Counter
from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import expit

from handwritten.mcmc.method import Method
from handwritten.mcmc.student import draw_many, log_pdf_many
from handwritten.mixture.metropolis_sampler import sample_mixture
from handwritten.mixture.normal.coordinates import Coordinates
from handwritten.mixture.normal.density import to_run
from handwritten.mixture.normal.evidence_bounds import missed_mass
from ppl_mixture.prepare.normal.compressing import compress, draws_to_check
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import whole_number
from ppl_mixture.support.labels import log_like_labellings
from ppl_mixture.support.run_size import CHAINS, DRAWS, WARMUP, RunSize
from ppl_mixture.support.stamp import Stamp

# A draw from the proposal costs one evaluation, and one from the posterior many.
_PROPOSALS_TO_A_DRAW = 5
# A chain has few batches, and at least so many draws, so that each batch is long against its memory.
_BATCHES, _FEWEST_DRAWS = 4, 100
# One part in so many of the draws gives the proposal its labellings, which need few.
_PARTS = 10
# In nats: the root lies well within this distance of the ratios p / q that were seen.
_BRACKET = 100
# This share of the proposal's labellings is drawn at random, and the rest as the posterior has them.
_ANY_LABELLING = 0.05
# An estimate is held to a lower bound with the benefit of so many standard errors.
_ERRORS = 4.0


@dataclass(frozen=True, eq=False, repr=False)
class Evidence:
    log_evidence: float
    """The log marginal likelihood."""
    se: float
    """Its Monte Carlo standard error."""
    model: Mixture
    run: xr.DataTree
    """The posterior draws that it rests on."""
    doubt: str | None = None
    """Why there is no estimate, if the draws missed most of the posterior."""

    def __repr__(self) -> str:
        if self.doubt:
            return f"<no log evidence: {self.doubt}>"
        return f"<log evidence {self.log_evidence:.3f}, standard error {self.se:.3f}>"


def evidence(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
    thin: int | None = None,
) -> Evidence:
    """Estimate the log marginal likelihood of the data, by bridge sampling from a run of `metropolis`.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        One column of numbers.
    draws, warmup, chains : int
        Each of the `chains` keeps `draws` draws, after `warmup` that it does not keep.
    seed : int, optional
        Repeats a run. Without it a fresh seed is drawn, and recorded.
    thin : int, optional
        Iterations to a draw. By default what warm-up finds is needed.

    Returns
    -------
    Evidence
        `log_evidence`, its Monte Carlo error `se`, and the `run` that it rests on. If the draws missed most
        of the posterior, the estimate is NaN and `doubt` says why.

    Examples
    --------
    >>> from handwritten import evidence
    >>> from ppl_mixture import Mixture, example_data
    >>> one, two = (evidence(Mixture(k), example_data(), draws=500, seed=1) for k in (1, 2))
    >>> two.log_evidence > one.log_evidence + 10
    True
    """
    stamp = Stamp("evidence", seed)
    size, problem = RunSize(whole_number("draws", draws, _FEWEST_DRAWS), warmup, chains), Problem.of(model, x)
    rng, coordinates = stamp.rng, Coordinates(problem)
    d, starts = coordinates.dimension, problem.starts(size.chains, rng)
    sample, states, record = sample_mixture(coordinates, starts, size, Method(thin=thin), rng)
    flat = states.reshape(-1, *states.shape[2:])
    target = coordinates.target(compress(problem.panels, flat[draws_to_check(flat)]))

    # The proposal must not be fitted to the draws that it is compared with. Warm-up fitted its shape,
    # and the first draws give its labellings.
    first, kept = np.split(sample.trace.positions, [size.draws // _PARTS], axis=1)
    shape = sample.tuning.proposal._replace(labels=np.empty((len(sample.tuning.proposal.shares), 0)))
    labellings = _Labellings(np.concatenate(first)[:, d:], problem.model.kinds())
    proposed = np.empty((_PROPOSALS_TO_A_DRAW * size.draws * size.chains, kept.shape[2]))
    draw_many(shape, proposed, rng)
    proposed[:, d:] = labellings.draw(len(proposed), rng)

    def log_p_over_q(positions: np.ndarray) -> np.ndarray:
        log_q = log_pdf_many(shape, positions) + labellings.log_probability(positions[:, d:])
        return np.asarray(target.evaluate(positions) - log_q)

    at_posterior = log_p_over_q(np.concatenate(kept)).reshape(size.chains, -1)
    log_evidence, se = bridge(at_posterior, log_p_over_q(proposed))
    if doubt := missed_mass(problem, log_evidence + _ERRORS * se):
        log_evidence, se = math.nan, math.inf

    record |= {"log_evidence": log_evidence, "log_evidence_se": se}
    sampled = states, sample.trace.log_likelihood, sample.trace.acceptance
    run = to_run(problem, sampled, size, True, stamp, **record)
    return Evidence(log_evidence, se, problem.model, run, doubt)


def bridge(at_posterior: np.ndarray, at_proposal: np.ndarray) -> tuple[float, float]:
    """log Z and its standard error, from log p/q at posterior draws (chain, draw) and at proposals."""
    # Counting each posterior draw as half an effective one is near enough: the optimum is flat.
    log_odds = math.log(at_posterior.size / 2 / at_proposal.size)

    def terms(log_z: float) -> tuple[np.ndarray, np.ndarray]:
        """p h at the proposals and Z q h at the posterior's draws, each times s."""
        of_posterior = expit(log_z - at_posterior - log_odds) * math.exp(log_odds)
        return expit(at_proposal - log_z + log_odds), of_posterior

    def imbalance(log_z: float) -> float:
        numerator, denominator = terms(log_z)
        return float(numerator.mean() - denominator.mean())

    if not imbalance(low := at_posterior.min() - _BRACKET) > 0:
        return math.nan, math.inf  # no proposal came near the posterior
    log_z = brentq(imbalance, low, max(at_posterior.max(), at_proposal.max()) + _BRACKET, xtol=1e-9)

    # The two means are independent, so their squared relative errors add. Chains need batch means.
    numerator, denominator = terms(log_z)
    batches = np.array([part.mean(axis=1) for part in np.array_split(denominator, _BATCHES, axis=1)])
    of_posterior = max(batches.var(ddof=1) / batches.size, denominator.var() / denominator.size)
    return log_z, math.sqrt(numerator.var() / numerator.size + of_posterior) / float(numerator.mean())


class _Labellings:
    """A distribution over the labels of the ordered components. Only their pattern of kinds matters."""

    def __init__(self, seen: np.ndarray, kinds: np.ndarray) -> None:
        self._seen, self._kinds = seen, kinds
        self._counts = Counter(self._patterns(seen))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        labels = self._seen[rng.integers(len(self._seen), size=count)]
        at_random = rng.random(count) < _ANY_LABELLING
        labels[at_random] = rng.permuted(labels[at_random], axis=1)
        return np.asarray(labels)

    def log_probability(self, labels: np.ndarray) -> np.ndarray:
        shares = np.array([self._counts[pattern] for pattern in self._patterns(labels)]) / len(self._seen)
        as_seen = (1 - _ANY_LABELLING) * shares * math.exp(-log_like_labellings(self._kinds))
        return np.asarray(np.log(as_seen + _ANY_LABELLING / math.factorial(len(self._kinds))))

    def _patterns(self, labels: np.ndarray) -> list[bytes]:
        kinds = self._kinds.astype(np.uint8)[labels.astype(int)]
        return list(np.ascontiguousarray(kinds).view(f"V{len(self._kinds)}").ravel().tolist())
