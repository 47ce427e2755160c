"""The main job: Gibbs, Metropolis and PyMC on one data set, with a verdict."""

from collections.abc import Callable
from dataclasses import asdict, replace
from itertools import cycle, islice

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike

from comparisons.agreement.aligning import align
from comparisons.agreement.differences import LEVEL
from comparisons.agreement.extending import derived_seed, goal_for
from comparisons.agreement.judging import TOLERANCE, judge
from comparisons.agreement.results import Comparison
from comparisons.analyses.mixture.fits import Attempt, Fitter
from comparisons.analyses.mixture.known_mixture import KnownMixture
from comparisons.draws.reading import as_run
from comparisons.verdict import Verdict
from handwritten.mixture.gibbs_sampler import gibbs
from handwritten.mixture.metropolis_sampler import metropolis
from ppl_mixture.prepare.compression import DensityMismatch
from ppl_mixture.prepare.problem import Problem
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
    """Fit the mixture by hand and in PyMC, and compare the fits.

    Each sampler runs until differences of 0.1 posterior sd could be ruled out, or its budget ends.
    `draws` fixes the length of the runs instead. The draws are in `result.diagnoses[name].run`.
    """
    seed, tolerance = resolve_seed(seed), number_between("tolerance", tolerance, 0)
    size = RunSize(1 if draws is None else draws, warmup, chains)
    problem = Problem.of(model, x)

    def verdict(attempts: list[Attempt], level: float, notes: list[str]) -> tuple[Comparison, bool]:
        """Also says whether a guard failed, which fresh runs would not mend."""
        doubt = next((attempt.doubt for attempt in attempts if attempt.doubt), None)
        runs = [replace(as_run(one.name, one.run), doubt=doubt) for one in attempts if one.run is not None]
        runs = align(runs, KnownMixture(problem.model, problem))
        notes = notes + [attempt.note for attempt in attempts if attempt.note]
        return judge(runs, tolerance, level, notes, seed), any(run.doubt for run in runs)

    if draws is not None:
        from ppl_mixture.reference.mixture.nuts_fit import nuts

        def fixed(fit: Callable[..., xr.DataTree]) -> Attempt:
            return Attempt(fit.__name__, fit(problem.model, problem, **asdict(size), seed=seed))

        return verdict([fixed(gibbs), fixed(metropolis), _unless_faulty(lambda: fixed(nuts))], LEVEL, [])[0]

    # Two looks are allowed, so each has half the error rate.
    first = Fitter(problem, goal_for(tolerance), tolerance, seed, size.chains, size.warmup)
    attempts = [first.gibbs(), first.metropolis(), _unless_faulty(first.reference)]
    result, doubted = verdict(attempts, LEVEL / 2, [])
    differs = bool(result.differences["differs"].any())
    only_too_short = result.verdict != Verdict.AGREE and all(run.passed for run in result.diagnoses.values())
    if not (differs or (only_too_short and not doubted)):
        return result
    second = replace(first, goal=3 * first.goal, seed=derived_seed(seed, "again"), warmup=2 * size.warmup)
    if differs:
        # One of the runs may have missed a mode. Chains that start where each was can weigh them all.
        start = _typical_draws([attempt.run for attempt in attempts if attempt.run is not None], size.chains)
        second = replace(second, goal=1.5 * first.goal, start=start)
    note = f"These are fresh runs, made because the first ones left a doubt: {result.reason}"
    attempts = [second.gibbs(), second.metropolis(differs), _unless_faulty(lambda: second.reference(differs))]
    return verdict(attempts, LEVEL / 2, [note])[0]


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
