"""`anneal`, for a mixture's posterior or for any log density."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from handwritten.mcmc.annealing import cool
from handwritten.mcmc.laplace import find_scales
from handwritten.mcmc.student import Bumps
from handwritten.mcmc.user_density import UserDensity, start_positions, user_target
from handwritten.mixture.normal.coordinates import Coordinates
from ppl_mixture.prepare.compression import uncompressed
from ppl_mixture.prepare.normal.modes import Landscape
from ppl_mixture.prepare.normal.state import to_parameters
from ppl_mixture.prepare.problem import Problem, Start
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import number_between, whole_number
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.seeds import resolve_seed

# At this power a walk stays within a hundredth of an sd of the top.
_FINAL_POWER = 1e4


@dataclass(frozen=True, eq=False)
class Annealed:
    mode: dict[str, np.ndarray]
    """`x` for a log density; `mu` and the other unknowns for a mixture."""
    log_density: float
    powers: np.ndarray
    trace: np.ndarray
    """The log density that each chain had reached at each power, shaped (chain, stage).

    For a mixture it is the density of the walk's own coordinates, so it includes their Jacobian.
    """
    seed: int


def anneal(
    target: Mixture | UserDensity,
    data_or_start: ArrayLike,
    /,
    *,
    start: Start | None = None,
    hottest: float = 1e-4,
    stages: int = 60,
    iterations: int = 200,
    chains: int = 8,
    seed: int | None = None,
) -> Annealed:
    """Find the highest mode by simulated annealing: `anneal(model, x)` or `anneal(log_density, start)`.

    Parameters
    ----------
    target : Mixture or callable
        A mixture, or a log density as `random_walk` takes it.
    data_or_start : array_like
        The mixture's observations, or where the search of a log density starts.
    start : array_like or dict, optional
        For a mixture: the means, or a dict of `mu`, `sigma2` and `weight`. None: around EM's fits.
    hottest : float
        The first power of the density. The last is 10,000.
    stages, iterations, chains : int
        Each of the `chains` makes `iterations` at each of the `stages` between those powers.
    seed : int, optional
        None takes a fresh one, which the result records.

    Returns
    -------
    Annealed
        The `mode`, its `log_density`, and the `trace` of each chain's height at each of the `powers`.

    Examples
    --------
    >>> from handwritten import anneal
    >>> round(float(anneal(lambda x: -((x - 3) ** 2), 0.0, stages=20, seed=1).mode["x"]))
    3
    """
    seed, hottest = resolve_seed(seed), number_between("hottest", hottest, 0, 1)
    size = RunSize(whole_number("iterations", iterations, 1), 0, chains)
    rng = np.random.default_rng([seed, *b"anneal"])
    powers = np.geomspace(hottest, _FINAL_POWER, whole_number("stages", stages, 2, 100_000))

    if isinstance(target, Mixture):
        problem = Problem.of(target, data_or_start)
        coordinates, starts = Coordinates(problem), problem.starts(size.chains, rng, start)
        data = problem.compressed(problem.probes(rng))
        positions, guess = coordinates.positions(starts), coordinates.guess(data, starts[:1])
        best, heights = cool(coordinates.target(data), positions, guess, powers, size.draws, rng)
        # The walk has found the hill. A top moves with the coordinates, so EM climbs to the posterior's own.
        hill = coordinates.states(best[None])[0]
        top = Landscape(problem.model, problem.panels, "posterior").ascend(uncompressed(problem.panels), hill)
        mode = problem.model.ordered(to_parameters(problem.model, top.state))
        return Annealed(mode, top.height, powers, heights, seed)

    positions, scalar = start_positions(data_or_start, size.chains)
    with user_target(target, positions, scalar) as density:
        density.require_finite(positions)
        scales = find_scales(density.evaluate, positions[0])
        guess = Bumps(np.ones(1), positions[:1], np.diag(scales**2)[None])
        best, heights = cool(density, positions, guess, powers, size.draws, rng)
        height = float(density.evaluate(best)[0])
    return Annealed({"x": best[0] if scalar else best}, height, powers, heights, seed)
