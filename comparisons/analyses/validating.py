"""`validate`, and its form as an assertion."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
from numpy.typing import ArrayLike

from comparisons.validation.checking import check_sampler
from comparisons.validation.densities.checking import check_density
from comparisons.validation.model.target import TargetModel
from comparisons.validation.results import Validation
from comparisons.validation.samplers.loop import Loop
from comparisons.validation.samplers.protocol import UserSampler
from comparisons.validation.samplers.sweep import Step, Sweep
from comparisons.validation.settings import FALSE_ALARM_RATE, TOLERANCE, CheckSettings, OwnQuantities
from comparisons.validation.values import Values
from comparisons.verdict import Verdict
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import InputError, number_between, whole_number
from ppl_mixture.support.progress import progress
from ppl_mixture.support.seeds import resolve_seed

# Few enough for a mistake in a prior to show.
_MIXTURE_OBSERVATIONS = 10


def validate(
    model: pm.Model | Mixture,
    step: Step | Mapping[str, Step] | None = None,
    *,
    run: Callable[..., Any] | None = None,
    log_density: Callable[..., Any] | None = None,
    conditionals: Mapping[Any, Callable[..., Any]] | None = None,
    names: Sequence[str] | None = None,
    warmup: int | None = None,
    quantities: OwnQuantities | None = None,
    data: ArrayLike | None = None,
    allocations: bool = False,
    reference: Any = None,
    inside_support: bool = False,
    false_alarm_rate: float = FALSE_ALARM_RATE,
    tolerance: float = TOLERANCE,
    max_transitions: int | None = None,
    executor: Executor | None = None,
    seed: int | None = None,
) -> Validation:
    """Check whether a hand-written sampler, or log density, is right for a model.

    Give one of `step`, `run`, `log_density` and `conditionals`. The `state`, `start` and `data` that they
    are passed are dicts keyed by the model's names.

    Parameters
    ----------
    model
        A `pm.Model`, or a `Mixture` with its whole prior given.
    step
        `step(state, data, rng)`, which returns the variables that it changes; or a dict of such blocks.
    run
        A whole loop that returns its draws. It is passed those of `data`, `start`, `draws`, `rng` and
        `seed` that it asks for. Without `start` it is checked by calibration.
    log_density
        `log_density(state, data)`, which must equal the model's up to a constant.
    conditionals
        `{variable: f(state, data)}`, each giving a log density or a frozen SciPy distribution.
    names
        What the columns of the loop's matrix, or the items of its tuple, hold.
    warmup
        Rows of the loop to pass over.
    quantities
        `{name: f(state, data)}`, to be tested besides ours.
    data
        For a `Mixture`: the observations from which its open priors are set.
    allocations
        For a `Mixture`: the state has each point's component, as `z`.
    reference
        Draws of the posterior that you trust, used wherever PyMC's own fit would be.
    inside_support
        The density is only ever called inside the support, so it is not probed outside.
    false_alarm_rate
        The most that a right sampler risks a "disagree".
    tolerance
        "Agree" needs the power to see an error of this many posterior sd.
    max_transitions
        The most to spend on one check. By default 500,000, and more where that decides.
    executor
        Spreads the replicates over processes, with the same result.
    seed
        Repeats the run. By default a fresh one, which the result shows.

    Returns
    -------
    Validation
        The `verdict` with its `reason` and `advice`, the faulty `block` and `variable`, and the evidence.

    Examples
    --------
    >>> import pymc as pm
    >>> from comparisons import validate
    >>> with pm.Model() as model:
    ...     y = pm.Normal("y", pm.Normal("mu", 0, 1), 1, observed=[0.3, 1.2, -0.4])
    >>> def step(state, data, rng):  # the bug: the variance, 1/4, is passed as the sd
    ...     return {"mu": rng.normal(data["y"].sum() / 4, 1 / 4)}
    >>> result = validate(model, step, seed=1)
    >>> result.verdict, result.variable
    ('disagree', 'mu')
    """
    given = {"step": step, "run": run, "log_density": log_density, "conditionals": conditionals}
    chosen = [name for name, value in given.items() if value is not None]
    if len(chosen) != 1:
        got = f", not {' and '.join(chosen)}" if chosen else ""
        raise InputError(f"validate needs one of step, run=, log_density= and conditionals={got}.")
    if run is None and (names is not None or warmup is not None):
        raise InputError(f"names and warmup describe a loop's rows, so they go with run=, not {chosen[0]}.")
    of_a_density = step is None and run is None
    if inside_support and not of_a_density:
        raise InputError(f"inside_support goes with log_density= or conditionals=, not {chosen[0]}.")
    if reference is not None and of_a_density:
        raise InputError("A density is compared with the model's own, and needs no reference=.")
    if not isinstance(quantities, Mapping | None) or not all(map(callable, (quantities or {}).values())):
        raise InputError("quantities must be a dict of functions: {'gap': lambda state, data: ...}.")
    if not isinstance(executor, Executor | None):
        raise InputError(
            f"executor must be a concurrent.futures.Executor, not a {type(executor).__name__}. "
            "For a Dask client, pass client.get_executor(pure=False)."
        )
    target = TargetModel(_declared(model, data, allocations))
    settings = CheckSettings(
        resolve_seed(seed),
        number_between("false_alarm_rate", false_alarm_rate, 0, 0.5),
        number_between("tolerance", tolerance, 0, 1),
        None if max_transitions is None else whole_number("max_transitions", max_transitions, 1_000),
        {str(name): function for name, function in (quantities or {}).items()},
        executor,
        None if warmup is None else whole_number("warmup", warmup, 0, 1_000_000),
        None if reference is None else _as_reference(reference, target),
    )

    def sampler_for(target: TargetModel) -> UserSampler:
        return Sweep(step, target) if step is not None else Loop(run, target, names)

    # The checks go to the edge of the support on purpose, and test each result for being finite.
    with progress("Validating"), np.errstate(all="ignore"):
        if of_a_density:
            result = check_density(target, settings, log_density, conditionals, inside_support)
        else:
            result = check_sampler(target, sampler_for, settings)
    with suppress(Exception):  # PyMC cannot print every model.
        result = replace(result, model=target.model.str_repr())
    return result


def assert_valid(
    model: pm.Model | Mixture, step: Step | Mapping[str, Step] | None = None, **options: Any
) -> Validation:
    """Run `validate` in a test, which fails with the explanation unless the verdict is "agree".

    Parameters
    ----------
    model
        A `pm.Model`, or a `Mixture` with its whole prior given.
    step
        A transition, or a dict of blocks.
    **options
        Any other argument of `validate`, such as `run` or `seed`.

    Returns
    -------
    Validation
        The result, whose verdict is "agree".

    Examples
    --------
    >>> import pymc as pm
    >>> from comparisons import assert_valid
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu", 0, 1)
    >>> assert_valid(model, log_density=lambda state, data: -state["mu"] ** 2 / 2, seed=1).verdict
    'agree'
    """
    __tracebackhide__ = True
    result = validate(model, step, **options)
    if result.verdict != Verdict.AGREE:
        raise AssertionError(str(result))
    return result


def _as_reference(draws: Any, target: TargetModel) -> Values:
    # These load ArviZ, which takes longer than most validations.
    from comparisons.agreement.match.names import fit_to_shapes
    from comparisons.draws.reading import as_run

    shapes = {name: variable.shape for name, variable in target.variables.items()}
    run = fit_to_shapes(as_run("reference", draws, shapes=shapes), shapes, "the model")
    if missing := [name for name in shapes if name not in run.variables]:
        raise InputError(f"reference= needs draws of every free variable, and lacks {', '.join(missing)}.")
    if not run.finite:
        raise InputError("reference= holds draws that are not finite.")
    return run.variables


def _declared(model: object, data: ArrayLike | None, allocations: bool) -> pm.Model:
    if isinstance(model, pm.Model):
        if data is not None or allocations:
            raise InputError("data and allocations go with a Mixture. A PyMC model declares its own.")
        return model
    if not isinstance(model, Mixture):
        raise InputError(f"The model must be a pm.Model or a Mixture, not a {type(model).__name__}.")
    from ppl_mixture.prepare.problem import with_defaults
    from ppl_mixture.reference.mixture.declaration import pymc_model

    model = model.for_own_sampler()
    if data is not None:
        model = with_defaults(model, data)
    elif missing := [name for name in model.missing_priors if name != "concentration"]:
        raise InputError(
            f"This Mixture leaves {', '.join(missing)} to the data, and the sampler must use the same prior. "
            "Give them in Mixture(...), or pass data=x and give the sampler with_defaults(model, x)."
        )
    declared = pymc_model(model, np.arange(_MIXTURE_OBSERVATIONS, dtype=float), allocations=allocations)
    # Only the number of observations counts. Zeros say so, and stop anything from being scaled to them.
    return pm.observe(declared, {"x": np.zeros(_MIXTURE_OBSERVATIONS)})
