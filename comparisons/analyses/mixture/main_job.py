"""The main job: Gibbs, Metropolis and PyMC on one data set, with a verdict."""

from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import cycle, islice

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from comparisons.agreement.extending import Look, derived_seed, in_two_looks
from comparisons.agreement.judging import judge
from comparisons.agreement.limits import LEVEL, TOLERANCE
from comparisons.agreement.results import Comparison
from comparisons.analyses.mixture.fits import Attempt
from comparisons.analyses.mixture.known_mixture import KnownMixture
from comparisons.analyses.mixture.reference_fits import ReferenceFitter
from comparisons.draws.reading import as_run
from handwritten.mixture.gibbs_sampler import gibbs
from handwritten.mixture.metropolis_sampler import metropolis
from ppl_mixture.prepare.compression import DensityMismatch
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.mixture.nuts_fit import nuts
from ppl_mixture.reference.mixture.posterior import posterior_of
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import number_between
from ppl_mixture.support.run_size import CHAINS, WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed


def compare_samplers(
    model: Mixture,
    x: ArrayLike,
    *,
    draws: int | None = None,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    tolerance: float = TOLERANCE,
    seed: int | None = None,
) -> Comparison:
    """Fit a mixture by Gibbs, by Metropolis and on PyMC's declaration, and compare the fits.

    Each sampler runs until differences of 0.1 posterior sd could be ruled out, or its budget ends.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        The observations.
    draws : int, optional
        Fixes the length of every chain instead.
    warmup, chains : int
        Each sampler runs `chains`, which keep no draws from their first `warmup` iterations.
    tolerance : float
        The difference, in posterior sd, that "agree" rules out.
    seed : int, optional
        None takes a fresh one, which the result records.

    Returns
    -------
    Comparison
        The verdict. Each sampler's draws are in `diagnoses[name].run`.

    Examples
    --------
    >>> from comparisons import compare_samplers
    >>> from ppl_mixture import Mixture
    >>> x = Mixture(2).simulate(200, mu=[-3, 3], sigma2=1, weight=0.5, seed=1).x
    >>> list(compare_samplers(Mixture(2), x, draws=200, seed=1).diagnoses)
    ['gibbs', 'metropolis', 'nuts']
    """
    seed, tolerance = resolve_seed(seed), number_between("tolerance", tolerance, 0)
    size = RunSize(1 if draws is None else draws, warmup, chains)
    problem = Problem.of(model, x)
    posterior_of(problem)  # a declaration that fails should do so before any sampling

    def verdict(attempts: list[Attempt], level: float, notes: list[str]) -> Comparison:
        doubt = next((attempt.doubt for attempt in attempts if attempt.doubt), None)
        runs = [replace(as_run(one.name, one.run), doubt=doubt) for one in attempts if one.run is not None]
        notes = notes + [attempt.note for attempt in attempts if attempt.note]
        return judge(runs, tolerance, level, notes, seed, KnownMixture(problem.model, problem))

    if draws is not None:

        def fixed(fit: Callable[..., xr.DataTree]) -> Attempt:
            return Attempt(fit.__name__, fit(problem.model, problem, **asdict(size), seed=seed))

        return verdict([fixed(gibbs), fixed(metropolis), _unless_faulty(lambda: fixed(nuts))], LEVEL, [])

    attempts: list[Attempt] = []

    def judged(look: Look) -> Comparison:
        fitter, notes = ReferenceFitter(problem, look.goal, tolerance, seed, size.chains, size.warmup), []
        if look.first is not None:
            fitter = replace(fitter, seed=derived_seed(seed, "again"), warmup=2 * size.warmup)
            notes = [f"These are fresh runs, made because the first ones left a doubt: {look.first.reason}"]
        if look.surest:
            # One of the runs may have missed a mode. Chains that start where each was can weigh them all.
            earlier = [attempt.run for attempt in attempts if attempt.run is not None]
            fitter = replace(fitter, start=_typical_draws(earlier, size.chains))
        by_hand = fitter.gibbs(), fitter.metropolis(look.surest)
        attempts[:] = *by_hand, _unless_faulty(lambda: fitter.reference(look.surest))
        return verdict(attempts, look.level, notes)

    return in_two_looks(judged, tolerance, LEVEL, all_ours=True)


def _unless_faulty(reference: Callable[[], Attempt]) -> Attempt:
    """A reference that leaves the declared density is left out, and bars "agree"."""
    try:
        return reference()
    except DensityMismatch as error:
        return Attempt("the reference", None, doubt=f"the reference failed: {error}")


def _typical_draws(runs: list[xr.DataTree], count: int) -> dict[str, np.ndarray]:
    """From each run in turn, the draw with the median log posterior."""
    draws = []
    for run in islice(cycle(runs), count):
        lp = run["sample_stats"]["lp"].to_numpy()
        place = np.unravel_index(np.argsort(lp, axis=None)[lp.size // 2], lp.shape)
        draws.append({str(name): values.to_numpy()[place] for name, values in run["posterior"].items()})
    return {name: np.array([draw[name] for draw in draws]) for name in draws[0]}
