"""What knowing the `Mixture` adds to a comparison: its support, its labels, and its log posterior."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from comparisons.agreement.labels import BY_MEAN, order_identifies, permuting, pooled, relabel
from comparisons.agreement.mixture_guards import guarded
from comparisons.draws.runs import LP, Run
from handwritten.mixture.density import log_posterior_of
from handwritten.mixture.predictive import predictive_densities
from handwritten.mixture.relabelling import orders_by, stephens_orders
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.prepare.state import MEAN, to_states
from ppl_mixture.spec.mixture import Mixture

DENSITY_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_STEPHENS_POINTS = 40


def shapes_of(model: Mixture) -> dict[str, tuple[int, ...]]:
    return {name: (model.components,) if name in model.component_unknowns else () for name in model.unknowns}


def view_as_mixture(
    runs: Sequence[Run], model: Mixture, problem: Problem | None, with_lp: bool = True
) -> list[Run]:
    """Without a `problem` the data are not known, and so neither is the log posterior."""
    runs = [replace(run, outside=_outside(run)) if run.finite else run for run in runs]
    sound = [run for run in runs if run.finite and not run.outside]
    if not sound or "mu" not in sound[0].variables:
        return runs
    complete = all(name in sound[0].variables for name in model.unknowns)
    if len(set(model.kinds())) < model.components:
        sound = _align(sound, model, problem, complete)
    if not model.exchangeable:
        sound = _add_ordered(sound, model)
    if problem is not None and complete and with_lp:
        sound = [
            replace(run, derived=run.derived | {LP: log_posterior_of(problem, run.variables, compress=True)})
            for run in sound
        ]
    if with_lp and len(sound) > 1:
        sound = guarded(sound, problem)
    viewed = {run.name: run for run in sound}
    return [viewed.get(run.name, run) for run in runs]


def _outside(run: Run) -> str | None:
    sigma2, weight = run.variables.get("sigma2"), run.variables.get("weight")
    if sigma2 is not None and sigma2.min() <= 0:
        return f"sigma2 reaches {sigma2.min():g}, outside the model's support, where variances are positive"
    if weight is not None and weight.min() < 0:
        return f"weight reaches {weight.min():g}, outside the model's support, where no weight is negative"
    if weight is not None and (errors := np.abs(weight.sum(axis=-1) - 1)).max() >= 0.01:
        total = weight.sum(axis=-1).flat[errors.argmax()]
        return f"the weights of a draw sum to {total:g}, outside the model's support, where they sum to 1"
    return None


def _align(runs: list[Run], model: Mixture, problem: Problem | None, complete: bool) -> list[Run]:
    kinds, permute = model.kinds(), permuting(model.component_unknowns)
    mu = pooled(runs, lambda run: run.variables["mu"])
    if not complete or model.component_unknowns == ["mu"] or order_identifies(mu, kinds):
        return relabel(runs, orders_by(mu, kinds), permute, f"{BY_MEAN} by mean")

    states = pooled(runs, lambda run: to_states(model, run.variables))
    points = _quantiles(states, problem, (np.arange(_STEPHENS_POINTS) + 0.5) / _STEPHENS_POINTS)
    orders = stephens_orders(states, points, kinds)
    orders = orders[:, orders_by(np.median(np.take_along_axis(mu, orders, axis=1), axis=0), kinds)]
    runs = relabel(runs, orders, permute, "by Stephens' method")
    # No labelling is quite right here, so compare something that needs none as well.
    points = np.unique(_quantiles(states, problem, np.array(DENSITY_QUANTILES)))
    digits = 3 + int(np.log10(max(np.abs(points).max() / (np.ptp(points) or np.inf), 10)))
    note = (
        "Ordering by mean does not tell the components apart. `density` is the predictive density, "
        f"which needs no labels, at x = {', '.join(f'{point:.{digits}g}' for point in points)}."
    )
    return [
        run.noted(note, derived={"density": predictive_densities(to_states(model, run.variables), points)})
        for run in runs
    ]


def _quantiles(states: np.ndarray, problem: Problem | None, probabilities: np.ndarray) -> np.ndarray:
    """Of the data, or failing that of points about one sd either side of the components' means."""
    if problem is None:
        sd = np.exp(0.5 * states[:, 1])
        return np.asarray(
            np.quantile([states[:, MEAN] + step * sd for step in (-1.5, -0.5, 0.5, 1.5)], probabilities)
        )
    values, counts = problem.panels[:2]
    return np.asarray(values[np.searchsorted(np.cumsum(counts), probabilities * len(problem.x))])


def _add_ordered(runs: list[Run], model: Mixture) -> list[Run]:
    """Labels that mean something are kept. If a label visits several clusters, add a summary by cluster."""
    orders = [np.argsort(run.variables["mu"], axis=-1) for run in runs]
    shares = [Counter(map(tuple, order.reshape(-1, model.components).tolist())) for order in orders]
    if len(set().union(*shares)) == 1:
        return runs
    described = []
    for run, order, counts in zip(runs, orders, shares, strict=True):
        moved = permuting(model.component_unknowns)(run.variables, order)
        ordered = {f"ordered_{name}": moved[name] for name in model.component_unknowns if name in moved}
        parts = [
            f"{' < '.join(f'mu[{k}]' for k in labels)} in {count / counts.total():.1%}"
            for labels, count in counts.most_common(6)
        ]
        described.append(
            run.noted(f"Shares of the labellings: {'; '.join(parts)}.", derived=run.derived | ordered)
        )
    return described
