"""The main job: Gibbs, Metropolis and PyMC on one data set, with a verdict."""

from dataclasses import asdict
from typing import Any

from numpy.typing import ArrayLike

from comparisons.agreement.differences import LEVEL
from comparisons.agreement.extending import derived_seed, goal_for
from comparisons.agreement.judging import TOLERANCE, judge
from comparisons.agreement.mixture_view import view_as_mixture
from comparisons.agreement.references import worth_another_look
from comparisons.agreement.results import Comparison
from comparisons.agreement.runs import as_run
from comparisons.mixture.fits import Attempt, Fitter
from handwritten.mixture.gibbs_sampler import gibbs
from handwritten.mixture.metropolis_sampler import metropolis
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.errors import number_between
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.spec.run_size import CHAINS, WARMUP, RunSize
from ppl_mixture.spec.seeds import resolve_seed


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

    def verdict(attempts: list[Attempt], level: float, notes: list[str]) -> Comparison:
        runs = [as_run(attempt.name, attempt.run) for attempt in attempts if attempt.run is not None]
        notes = notes + [attempt.note for attempt in attempts if attempt.note]
        return judge(view_as_mixture(runs, problem.model, problem), tolerance, level, notes, seed)

    if draws is not None:
        from ppl_mixture.reference.mixture.nuts_fit import nuts

        options: dict[str, Any] = asdict(size) | {"seed": seed}
        return verdict(
            [
                Attempt(fit.__name__, fit(problem.model, problem.x, **options))
                for fit in (gibbs, metropolis, nuts)
            ],
            LEVEL,
            [],
        )

    # Two looks are allowed, so each has half the error rate.
    first = Fitter(problem, goal_for(tolerance), tolerance, seed, size.chains, size.warmup)
    result = verdict([first.gibbs(), first.metropolis(), first.reference()], LEVEL / 2, [])
    if not worth_another_look(result):
        return result
    second = Fitter(
        problem, 1.5 * first.goal, tolerance, derived_seed(seed, "again"), size.chains, 2 * size.warmup
    )
    note = f"These are fresh runs, made because the first ones left a doubt: {result.reason}"
    return verdict([second.gibbs(), second.metropolis(), second.reference(surest=True)], LEVEL / 2, [note])
