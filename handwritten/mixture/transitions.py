"""The samplers' own transitions, in the form that `validate` tests: step(state, data, rng) -> new state.

They call the compiled code that the samplers run. The model must have its whole prior given, since
a prior that follows the data would change from one simulated data set to the next. As in
`validate`, the data count as exact unless the model was given a `rounding`.
"""

from collections.abc import Callable, Mapping

import numpy as np

from handwritten.mcmc.chain import Tuning
from handwritten.mcmc.chains import Chains
from handwritten.mcmc.method import Method
from handwritten.mcmc.target import Target
from handwritten.mcmc.warmup import first_tuning
from handwritten.mixture.conditionals import sweep
from handwritten.mixture.coordinates import Coordinates
from handwritten.mixture.gibbs_sampler import mode_moves, move_between_modes
from handwritten.mixture.unrounding import rounded_sweep
from ppl_mixture.prepare.compression import uncompressed
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import prior_of, to_parameters, to_states
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import InputError

type Values = Mapping[str, np.ndarray]
type Step = Callable[[Values, Values, np.random.Generator], dict[str, np.ndarray]]

# A tenth of this leaves enough trace of the start for `validate` to see.
_HOT_BURN_IN = 1_000


def gibbs_step(model: Mixture) -> Step:
    """One sweep."""
    model = _complete(model)
    prior = prior_of(model)

    def step(values: Values, data: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        state, x = to_states(model, values), np.array(data["x"], dtype=float)
        if model.rounded:
            distinct, counts = np.unique(x, return_counts=True)
            rounded_sweep(state, distinct, counts.astype(float), model.step, prior, rng)
        else:
            sweep(state, x, prior, rng)
        return to_parameters(model, state)

    return step


def label_step(model: Mixture, *, jump: bool = False) -> Step:
    """The label move that follows a sweep, and with `jump` the jump between EM's modes as well."""
    problem_for = _per_data_set(lambda problem: problem, model)

    def step(values: Values, data: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        problem, state = problem_for(data), to_states(model, values)
        moves = mode_moves(problem, jump)._replace(label_moves=model.components - 1)
        move_between_modes(state, problem.prior, moves, rng)
        return to_parameters(model, state)

    return step


def metropolis_step(model: Mixture, *, iterations: int = 30, proposal_variance: float | None = None) -> Step:
    """Iterations of `metropolis`, tuned from the data alone, as it is before warm-up."""
    method = Method(fitted=proposal_variance is None, proposal_variance=proposal_variance)
    return _chain_step(model, method, iterations)


def tempering_step(model: Mixture, *, iterations: int = 30, hottest: float = 0.01) -> Step:
    """Iterations of parallel tempering. The state is the cold rung's; the hotter rungs are drawn afresh."""
    return _chain_step(model, Method(hottest=hottest), iterations)


def _chain_step(model: Mixture, method: Method, iterations: int) -> Step:
    def prepare(problem: Problem) -> tuple[Coordinates, Target, Tuning]:
        coordinates = Coordinates(problem, method.fitted)
        data = uncompressed(coordinates.problem.panels)
        target = coordinates.target(data)
        return (
            coordinates,
            target,
            first_tuning(target, method, coordinates.guess(data, coordinates.problem.modes)),
        )

    prepared = _per_data_set(prepare, model)

    def step(values: Values, data: Values, rng: np.random.Generator) -> dict[str, np.ndarray]:
        coordinates, target, tuning = prepared(data)
        position = coordinates.positions(to_states(model, values)[None], rng.standard_normal(1))
        chains = Chains(target, position, tuning, rng)
        if method.hottest is not None:
            chains.positions[0, 1:] = _hot_rungs(coordinates, target, tuning, rng)
        return to_parameters(model, coordinates.states(chains.advance(1, iterations)[0].positions)[0, 0])

    return step


def _hot_rungs(
    coordinates: Coordinates, target: Target, tuning: Tuning, rng: np.random.Generator
) -> np.ndarray:
    """An exchange is right only if each rung follows its own law, independently of the cold one.

    So the ladder without its cold rung burns in by itself, from a start that depends on the data alone.
    """
    ladder = tuning._replace(
        powers=tuning.powers[1:], shares=tuning.shares[1:], log_steps=tuning.log_steps[1:]
    )
    chains = Chains(target, coordinates.positions(coordinates.problem.modes[:1]), ladder, rng)
    chains.advance(1, _HOT_BURN_IN)
    return np.asarray(chains.positions[0])


def _complete(model: Mixture) -> Mixture:
    if set(model.missing_priors) - {"concentration"}:
        raise InputError(
            f"A transition needs the whole prior, but the model lacks {model.missing_priors}. "
            "Use with_defaults(model, x)."
        )
    return model.for_own_sampler()


def _per_data_set[T](prepare: Callable[[Problem], T], model: Mixture) -> Callable[[Values], T]:
    """A replicate takes several steps on one data set, so keep what was prepared for the last."""
    model = _complete(model)
    last: dict[bytes, T] = {}

    def prepared(data: Values) -> T:
        x = np.array(data["x"], dtype=float)
        if x.tobytes() not in last:
            last.clear()
            last[x.tobytes()] = prepare(Problem.of(model, x))
        return last[x.tobytes()]

    return prepared
