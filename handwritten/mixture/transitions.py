"""The samplers' own transitions, in the form that `validate` tests: step(state, data, rng) -> new state.

They call the compiled code that the samplers run. The model must have its whole prior given, since
a prior that follows the data would change from one simulated data set to the next. As in
`validate`, the data count as exact unless the model was given a `rounding`.
"""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial

import numpy as np

from handwritten.mcmc.chain import Tuning
from handwritten.mcmc.chains import RunningChains
from handwritten.mcmc.method import Method
from handwritten.mcmc.target import Target
from handwritten.mcmc.warmup import first_tuning
from handwritten.mixture.gibbs_engine import sweep
from handwritten.mixture.normal.coordinates import Coordinates
from handwritten.mixture.normal.family import Normal
from ppl_mixture.prepare.compression import uncompressed
from ppl_mixture.prepare.normal.state import to_parameters, to_states
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import InputError

type Values = Mapping[str, np.ndarray]
type Step = Callable[[Values, Values, np.random.Generator], dict[str, np.ndarray]]
# Changes a state in place.
type Move = Callable[[np.ndarray, np.random.Generator], object]

# A tenth of this leaves enough trace of the start for `validate` to see.
_HOT_BURN_IN = 1_000


def gibbs_step(model: Mixture) -> Step:
    """Make the transition of one sweep of `gibbs`.

    Parameters
    ----------
    model : Mixture
        With its whole prior given, as `with_defaults` returns it.

    Returns
    -------
    callable
        `step(state, data, rng)`, which returns the next state. Give it to `validate`.

    Examples
    --------
    >>> import numpy as np
    >>> from handwritten import gibbs_step
    >>> from ppl_mixture import Mixture
    >>> step = gibbs_step(Mixture(2, weights=[0.3, 0.7], variances=1, prior_mean=0, prior_precision=0.1))
    >>> state, data = {"mu": np.array([-1.0, 1.0])}, {"x": np.array([-2.1, 0.4, 1.7])}
    >>> step(state, data, np.random.default_rng(1))["mu"].shape
    (2,)
    """
    model = _complete(model)
    without_data = Normal.of(model, np.empty(0))

    def prepare(x: np.ndarray) -> Move:
        values, counts = np.unique(x, return_counts=True) if model.rounded else (np.empty(0), np.empty(0))
        return partial(sweep, without_data._replace(x=x, values=values, counts=counts.astype(float)))

    return _step(model, prepare)


def label_step(model: Mixture, *, jump: bool = False) -> Step:
    """Make the transition of the label move that follows a sweep of `gibbs`.

    Parameters
    ----------
    model : Mixture
        With its whole prior given, as `with_defaults` returns it.
    jump : bool
        Add the jump between EM's modes.

    Returns
    -------
    callable
        `step(state, data, rng)`, which returns the next state. Give it to `validate`.

    Examples
    --------
    >>> import numpy as np
    >>> from handwritten import label_step
    >>> from ppl_mixture import Mixture
    >>> step = label_step(Mixture(2, weights=[0.3, 0.7], variances=1, prior_mean=0, prior_precision=0.1))
    >>> state, data = {"mu": np.array([-1.0, 1.0])}, {"x": np.array([-2.1, 0.4, 1.7])}
    >>> step(state, data, np.random.default_rng(1))["mu"].shape
    (2,)
    """
    model = _complete(model)

    def prepare(x: np.ndarray) -> Move:
        family = Normal.of_problem(Problem.of(model, x), jump)
        return family._replace(label_moves=model.components - 1).change_mode

    return _step(model, prepare)


def metropolis_step(model: Mixture, *, iterations: int = 30, proposal_variance: float | None = None) -> Step:
    """Make a transition of `metropolis`, tuned from the data alone, as it is before warm-up.

    Parameters
    ----------
    model : Mixture
        With its whole prior given, as `with_defaults` returns it.
    iterations : int
        How many make one step.
    proposal_variance : float, optional
        A plain random walk with this step variance, in place of the fitted proposals.

    Returns
    -------
    callable
        `step(state, data, rng)`, which returns the next state. Give it to `validate`.

    Examples
    --------
    >>> import numpy as np
    >>> from handwritten import metropolis_step
    >>> from ppl_mixture import Mixture
    >>> step = metropolis_step(Mixture(2, weights=[0.3, 0.7], variances=1, prior_mean=0, prior_precision=0.1))
    >>> state, data = {"mu": np.array([-1.0, 1.0])}, {"x": np.array([-2.1, 0.4, 1.7])}
    >>> step(state, data, np.random.default_rng(1))["mu"].shape
    (2,)
    """
    method = Method(fitted=proposal_variance is None, proposal_variance=proposal_variance)
    return _chain_step(model, method, iterations)


def tempering_step(model: Mixture, *, iterations: int = 30, hottest: float = 0.01) -> Step:
    """Make a transition of parallel tempering.

    The state is the cold rung's. The hotter rungs are drawn afresh at each step.

    Parameters
    ----------
    model : Mixture
        With its whole prior given, as `with_defaults` returns it.
    iterations : int
        How many make one step.
    hottest : float
        The power of the likelihood on the hottest rung.

    Returns
    -------
    callable
        `step(state, data, rng)`, which returns the next state. Give it to `validate`.

    Examples
    --------
    >>> import numpy as np
    >>> from handwritten import tempering_step
    >>> from ppl_mixture import Mixture
    >>> step = tempering_step(Mixture(2, weights=[0.3, 0.7], variances=1, prior_mean=0, prior_precision=0.1))
    >>> state, data = {"mu": np.array([-1.0, 1.0])}, {"x": np.array([-2.1, 0.4, 1.7])}
    >>> step(state, data, np.random.default_rng(1))["mu"].shape
    (2,)
    """
    return _chain_step(model, Method(hottest=hottest), iterations)


def _chain_step(model: Mixture, method: Method, iterations: int) -> Step:
    model = _complete(model)

    def prepare(x: np.ndarray) -> Move:
        problem = Problem.of(model, x)
        coordinates, data = Coordinates(problem, method.fitted), uncompressed(problem.panels)
        target = coordinates.target(data)
        tuning = first_tuning(target, method, coordinates.guess(data, problem.modes))

        def move(state: np.ndarray, rng: np.random.Generator) -> None:
            chains = RunningChains(
                target, coordinates.positions(state[None], rng.standard_normal(1)), tuning, rng
            )
            if method.hottest is not None:
                chains.positions[0, 1:] = _hot_rungs(coordinates, target, tuning, rng)
            state[:] = coordinates.states(chains.advance(1, iterations)[0].positions)[0, 0]

        return move

    return _step(model, prepare)


def _hot_rungs(
    coordinates: Coordinates, target: Target, tuning: Tuning, rng: np.random.Generator
) -> np.ndarray:
    """An exchange is right only if each rung follows its own law, independently of the cold one.

    So the ladder without its cold rung burns in by itself, from a start that depends on the data alone.
    """
    ladder = tuning._replace(
        powers=tuning.powers[1:], shares=tuning.shares[1:], log_steps=tuning.log_steps[1:]
    )
    chains = RunningChains(target, coordinates.positions(coordinates.problem.modes[:1]), ladder, rng)
    chains.advance(1, _HOT_BURN_IN)
    return np.asarray(chains.positions[0])


def _complete(model: Mixture) -> Mixture:
    if set(model.missing_priors) - {"concentration"}:
        raise InputError(
            f"A transition needs the whole prior, but the model lacks {model.missing_priors}. "
            "Use with_defaults(model, x)."
        )
    return model.for_own_sampler()


def _step(model: Mixture, prepare: Callable[[np.ndarray], Move]) -> Step:
    """A replicate takes several steps on one data set, so the move that was prepared for the last is kept."""
    move_for = lru_cache(maxsize=1)(lambda x: prepare(np.frombuffer(x).copy()))

    def step(values: Values, data: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        state = to_states(model, values)
        move_for(np.asarray(data["x"], dtype=float).tobytes())(state, rng)
        return to_parameters(model, state)

    return step
