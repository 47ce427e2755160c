"""The twin test: our plain random walk against `pm.Metropolis` with the same proposal.

Right samplers may differ in ESS per draw. Twins may not: they are one Markov chain written twice, so
their acceptance rates and their ESS per draw must match too, within Monte Carlo error.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike
from scipy import stats

from comparisons.agreement import estimates
from comparisons.agreement.judging import judge
from comparisons.agreement.limits import LEVEL, TOLERANCE
from comparisons.agreement.results import Comparison
from comparisons.analyses.mixture.known_mixture import KnownMixture
from comparisons.draws.reading import as_run
from comparisons.verdict import Verdict
from handwritten.mixture.metropolis_sampler import metropolis
from ppl_mixture.prepare.panels import moments
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.mixture.random_walk_fit import pymc_metropolis
from ppl_mixture.spec.mixture import Mixture, recorded_mixture
from ppl_mixture.support.errors import InputError, number_between
from ppl_mixture.support.run_size import WARMUP, RunSize
from ppl_mixture.support.seeds import resolve_seed
from ppl_mixture.support.trees import record_of

OURS, THEIRS = "random walk", "pm.Metropolis"
_CHAINS, _DRAWS, _MAX_DRAWS = 8, 4000, 60_000
# Enough for "agree" at the default tolerance, with a margin for the pilot's error.
_GOAL_ESS = 2200
# A pilot tunes the step for this long, to an acceptance rate near the best for a few dimensions.
_TUNING, _ACCEPTANCE = 2000, 0.3
# Each run is cut into this many parts, whose spread gives the Monte Carlo error of a rate.
_PARTS = 16


def twin_test(
    model: Mixture,
    x: ArrayLike,
    *,
    proposal_variance: float | None = None,
    draws: int | None = None,
    warmup: int = WARMUP,
    tolerance: float = TOLERANCE,
    seed: int | None = None,
) -> Comparison:
    """Run our random walk and `pm.Metropolis` with one proposal, and compare their draws and efficiency.

    Parameters
    ----------
    model : Mixture
        Priors that it leaves open are set from the data.
    x : array_like
        The observations.
    proposal_variance : float, optional
        Steps are N(0, proposal_variance I). If it is None, a pilot run tunes it, on standardised data so
        that one step size can suit means and log variances alike.
    draws : int, optional
        In each of eight chains. None lets a pilot run choose.
    warmup : int
        Iterations before the first draw.
    tolerance : float
        The difference, in posterior sd, that "agree" rules out.
    seed : int, optional
        None takes a fresh one, which the result records.

    Returns
    -------
    Comparison
        Its `efficiency` has both walks' acceptance rates and ESS per draw.

    Examples
    --------
    >>> from comparisons import twin_test
    >>> from ppl_mixture import Mixture
    >>> result = twin_test(Mixture(1, variances=1), [0.3, -1.2, 0.8, 1.9], draws=200, warmup=50, seed=1)
    >>> list(result.diagnoses)
    ['random walk', 'pm.Metropolis']
    """
    seed, problem = resolve_seed(seed), Problem.of(model, x)
    notes = []
    if proposal_variance is None:
        centre, variance = moments(problem.panels)
        scale = float(np.sqrt(variance)) or 1.0
        problem = Problem.of(problem.model.rescaled(centre, scale), (problem.x - centre) / scale)
        notes.append(f"The data were standardised, as (x - {centre:.6g}) / {scale:.6g}.")
    # Neither twin can leave a mode, so all chains start in the same one.
    rng = np.random.default_rng([seed, *b"twin"])
    start = problem.starts_by_name(_CHAINS, rng, most_modes=1)

    def ours(draws: int, **options: object) -> xr.DataTree:
        plain = {"warmup": warmup, "chains": _CHAINS, "start": start, "label_move": False, "seed": seed}
        return metropolis(problem.model, problem.x, draws=draws, **plain | options)  # type: ignore[arg-type]

    if proposal_variance is None:
        pilot = ours(1, proposal_variance=1 / len(problem.x), target_acceptance=_ACCEPTANCE, warmup=_TUNING)
        proposal_variance = record_of(pilot)["settings"]["step_sd"][0] ** 2
    proposal_variance = number_between("proposal_variance", proposal_variance, 0)
    if draws is None:
        pilot_run = as_run(OURS, ours(_DRAWS * 4, proposal_variance=proposal_variance, seed=seed + 1))
        ess = min(estimates.bulk_ess(values) for values in pilot_run.quantities.values())
        draws = int(np.clip(4 * _DRAWS * _GOAL_ESS / ess, _DRAWS, _MAX_DRAWS))
    size = RunSize(draws, warmup, _CHAINS)
    theirs = pymc_metropolis(problem, start, proposal_variance, size, seed)
    result = compare_twins(ours(size.draws, proposal_variance=proposal_variance), theirs, tolerance)
    notes.append(
        f"Both walks move all coordinates at once, with a proposal variance of {proposal_variance:.4g}."
    )
    return replace(result, notes=(*notes, *result.notes), seed=seed)


def compare_twins(ours: xr.DataTree, theirs: xr.DataTree, tolerance: float = TOLERANCE) -> Comparison:
    """The usual comparison, and then the two walks' efficiency. Each part has half the error rate."""
    runs = [as_run(OURS, ours), as_run(THEIRS, theirs)]
    model = recorded_mixture(runs[0].record)
    if model is None or runs[0].shape != runs[1].shape:
        raise InputError("Twins must be runs of one Mixture, with as many chains and draws as each other.")
    problem = Problem.of(model, np.asarray(ours["observed_data"]["x"]))
    result = judge(runs, tolerance, LEVEL / 2, model=KnownMixture(model, problem))

    table = _efficiency([run.quantities for run in runs])
    lines = [
        f"{name} is {row[OURS]:.3g} by hand and {row[THEIRS]:.3g} in PyMC" for name, row in table.iterrows()
    ]
    result = replace(result, efficiency=table, notes=(*result.notes, *(f"The {line}." for line in lines)))
    if table["differs"].any() and result.verdict != Verdict.DISAGREE:
        line = lines[int(table["differs"].to_numpy().argmax())]
        reason = f"The two walks are not the same chain: the {line}."
        advice = "Check that both use one proposal, on one scale, for all coordinates at once."
        return replace(result, verdict=Verdict.DISAGREE, reason=reason, advice=advice)
    if result.verdict == Verdict.AGREE:
        return replace(result, reason=f"{result.reason} Their acceptance rates and ESS per draw match too.")
    return result


def _efficiency(runs: list[dict[str, np.ndarray]]) -> pd.DataFrame:
    """Welch's test on the rates in separate parts of each run."""

    def parts(draws: np.ndarray) -> list[np.ndarray]:
        pieces = -(-_PARTS // len(draws))
        return [part[None] for chain in draws for part in np.array_split(chain, pieces)]

    first = next(iter(runs[0]))
    rates = {"acceptance rate": [[(np.diff(part) != 0).mean() for part in parts(run[first])] for run in runs]}
    by_quantity = [
        [[estimates.bulk_ess(part) / part.size for part in parts(draws)] for draws in run.values()]
        for run in runs
    ]
    rates["ESS per draw (geometric mean over the parameters)"] = [
        stats.gmean(run, axis=0) for run in by_quantity
    ]
    rows = {}
    for name, (mine, other) in rates.items():
        p = stats.ttest_ind(mine, other, equal_var=False).pvalue
        rows[name] = {OURS: np.mean(mine), THEIRS: np.mean(other), "p": p}
    table = pd.DataFrame.from_dict(rows, orient="index")
    return table.assign(differs=table["p"] < LEVEL / 2 / len(rates))
