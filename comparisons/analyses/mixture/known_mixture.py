"""What knowing the `Mixture` adds to a comparison: its support, its labels, and its log posterior."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from comparisons.agreement.align import (
    Exchangeable,
    KnownModel,
    Labelling,
    Variables,
    permuting,
    pooled,
    reordered,
)
from comparisons.draws.precision import SUM_TO_ONE
from comparisons.draws.runs import LP, Run
from handwritten.mixture.normal.density import log_posterior
from handwritten.mixture.predictive import log_densities
from handwritten.mixture.relabelling import QUANTILES, points_around, stephens_orders
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.spec.mixture import Mixture, recorded_mixture
from ppl_mixture.support.labels import orders_by

DENSITY_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_BY_MEAN = "by ordering them by mean"


def shapes_of(model: Mixture) -> dict[str, tuple[int, ...]]:
    return {name: (model.components,) if name in model.component_unknowns else () for name in model.unknowns}


@dataclass(frozen=True)
class KnownMixture(KnownModel):
    """Without a `problem` the data are not known, and so neither is the log posterior."""

    model: Mixture
    problem: Problem | None
    with_lp: bool = True
    """False for a quick look at one run's gates."""

    def weighed(self, run: Run) -> Run:
        return replace(run, outside=_outside(run) or run.outside)

    def labelling(self, variables: Variables) -> Labelling | None:
        kinds, permute = self.model.kinds(), permuting(self.model.component_unknowns)
        if "mu" not in variables or len(set(kinds)) == self.model.components:
            return None
        return Labelling(lambda variables: [variables["mu"]], permute, kinds, _BY_MEAN, self._untangled)

    def completed(self, runs: list[Run]) -> list[Run]:
        if "mu" not in runs[0].variables:
            return runs
        runs = runs if self.model.exchangeable else _add_ordered(runs, self.model)
        if not self.with_lp:
            return runs
        problem = self.problem if self._is_whole(runs[0].variables) else None
        if len(runs) == 1:  # nothing is judged, and R-hat is not worth the wait for PyMC
            lp = {LP: log_posterior(self.model, problem, runs[0].variables, compress=True)} if problem else {}
            return [replace(runs[0], derived=runs[0].derived | lp)]
        from comparisons.analyses.mixture.guards import guarded, with_declared_lp  # loads PyMC

        return guarded(with_declared_lp(runs, problem) if problem else runs, self.problem)

    def _is_whole(self, variables: Variables) -> bool:
        return all(name in variables for name in self.model.unknowns)

    def _untangled(self, runs: list[Run]) -> list[Run]:
        model = replace(self.model, rounding=0)
        kinds, permute = model.kinds(), permuting(model.component_unknowns)
        given = runs[0].variables.keys() & model.unknowns
        draws = {name: pooled([run.variables[name] for run in runs]) for name in given}
        if not self._is_whole(draws) or model.component_unknowns == ["mu"]:
            return reordered(runs, orders_by(draws["mu"], kinds), permute, _BY_MEAN)

        orders = stephens_orders(model, draws, self._quantiles(draws, QUANTILES))
        runs = reordered(runs, orders, permute, "by Stephens' method")
        # No labelling is quite right here, so compare something that needs none as well.
        points = np.unique(self._quantiles(draws, np.array(DENSITY_QUANTILES)))
        digits = 3 + int(np.log10(max(np.abs(points).max() / (np.ptp(points) or np.inf), 10)))
        note = (
            "Ordering by mean does not tell the components apart. `density` is the predictive density, "
            f"which needs no labels, at x = {', '.join(f'{point:.{digits}g}' for point in points)}."
        )
        densities = [{"density": np.exp(log_densities(model, run.variables, points))} for run in runs]
        return [run.noted(note, derived=run.derived | new) for run, new in zip(runs, densities, strict=True)]

    def _quantiles(self, draws: Variables, probabilities: np.ndarray) -> np.ndarray:
        """Of the data, or failing that of points that are typical of the components."""
        if self.problem is None:
            return np.asarray(np.quantile(points_around(self.model, draws), probabilities))
        values, counts = self.problem.panels[:2]
        return np.asarray(values[np.searchsorted(np.cumsum(counts), probabilities * len(self.problem.x))])


def recorded_model(runs: Sequence[Run]) -> tuple[KnownModel, list[str]]:
    """What matched runs say of their model, and notes on where they contradict each other."""
    models = {run.name: model for run in runs if (model := recorded_mixture(run.record))}
    if not models:
        return KnownModel(), []
    (owner, model), variables, notes = next(iter(models.items())), runs[0].variables, []
    if any(values.shape[2:] != shapes_of(model).get(name) for name, values in variables.items()):
        return KnownModel(), []
    if any(other != model for other in models.values()):
        notes.append(f"The runs record different models or priors; the log posterior is that of {owner}'s.")
        if any(not np.array_equal(other.kinds(), model.kinds()) for other in models.values()):
            # One may come ordered where the other's labels mean something: only the unlabelled parts compare.
            return Exchangeable([name for name in model.component_unknowns if name in variables]), notes
    data = [run.observed["x"] for run in runs if run.name in models and run.observed]
    if any(
        not np.array_equal(np.sort(x), np.sort(data[0])) for x in data[1:] if not np.array_equal(x, data[0])
    ):
        notes.append("The runs record different data.")
    return KnownMixture(model, Problem.of(model, data[0]) if data else None), notes


def _outside(run: Run) -> str | None:
    sigma2, weight = run.variables.get("sigma2"), run.variables.get("weight")
    if sigma2 is not None and sigma2.min() <= 0:
        return f"sigma2 reaches {sigma2.min():g}, outside the model's support, where variances are positive"
    if weight is not None and weight.min() < 0:
        return f"weight reaches {weight.min():g}, outside the model's support, where no weight is negative"
    if weight is not None and (errors := np.abs(weight.sum(axis=-1) - 1)).max() >= SUM_TO_ONE:
        total = weight.sum(axis=-1).flat[errors.argmax()]
        return f"the weights of a draw sum to {total:g}, outside the model's support, where they sum to 1"
    return None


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
