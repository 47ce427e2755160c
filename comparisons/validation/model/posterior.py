"""Starts from a reference fit of the observed data, for models whose joint law cannot be simulated."""

import math

import numpy as np

from comparisons.agreement.estimates import bulk_ess, rhat, tail_ess
from comparisons.agreement.results import RHAT_LIMIT
from comparisons.validation.model.batching import Values
from comparisons.validation.model.labels import Labels
from comparisons.validation.model.quantities import spread_out
from comparisons.validation.model.starts import Unavailable, sample_size
from comparisons.validation.model.target import Target, count, take
from ppl_mixture.reference.any_model import ModelFitter
from ppl_mixture.spec.errors import InputError
from ppl_mixture.spec.run_size import RunSize

_CHAINS = 4
_ENOUGH_DRAWS = 8_000
_MOST_THINNING = 8
_MOST_DIVERGENT = 0.002


class PosteriorStarts:
    """Nearly independent draws, all with the observed data. Each is used once."""

    slack = 0.02

    def __init__(self, target: Target, rng: np.random.Generator) -> None:
        self._target = target
        draws, labels = _independent_draws(target, rng)
        draws = take(draws, rng.permutation(count(draws)))
        # A reference that stays in one labelling is the whole posterior once its labels are shuffled.
        self._draws = target.typed(
            labels.shuffled(draws, rng) if labels and not target.constrained else draws
        )
        self.sample = target.with_observed(take(self._draws, slice(sample_size(target))))
        self.available: float = count(self._draws)

    def draw(self, size: int, rng: np.random.Generator) -> Values:
        # Only the search for a faulty block goes round again, after the verdict.
        points = (int(self.available) - 1 - np.arange(size)) % count(self._draws)
        self.available -= size
        return self._target.with_observed(take(self._draws, points))


def _independent_draws(target: Target, rng: np.random.Generator) -> tuple[Values, Labels | None]:
    fitter, thin, acceptance = ModelFitter(target.model), 1, 0.9
    discrete = any(variable.discrete for variable in target.variables.values())
    size = RunSize(min(3_000 if discrete else 6_000, 5_000_000 // target.unknowns), 1_000, _CHAINS)
    for last_try in (False, True):
        try:
            tree = fitter.fit(size, int(rng.integers(2**31)), thin, acceptance, names=[])
        except (InputError, RuntimeError) as error:
            raise Unavailable(f"PyMC could not fit the observed data ({error})") from None
        draws = {name: np.concatenate(tree["posterior"].dataset[name].values) for name in target.variables}
        labels = Labels.find(target, target.with_observed(take(draws, spread_out(count(draws), 16))))
        if labels:
            draws = labels.sorted_by(_clearest_key(target, labels, draws), draws)
        worst_rhat, ess = _diagnose(draws)
        diverging = tree["sample_stats"].dataset.get("diverging") if "sample_stats" in tree else None
        divergent = 0.0 if diverging is None else float(diverging.mean())
        sound = worst_rhat <= RHAT_LIMIT and divergent <= _MOST_DIVERGENT
        if sound and (ess >= _ENOUGH_DRAWS or last_try):
            return take(draws, spread_out(count(draws), int(ess))), labels
        thin = int(np.clip(math.ceil(1.5 * _ENOUGH_DRAWS / ess), 1, 3 if discrete else _MOST_THINNING))
        acceptance = 0.99 if divergent > _MOST_DIVERGENT / 2 else acceptance
    raise Unavailable(
        f"PyMC's fit of the observed data did not converge (R-hat {worst_rhat:.3f}, "
        f"{divergent:.1%} divergent)"
    )


def _clearest_key(target: Target, labels: Labels, draws: Values) -> str:
    keys = labels.keys(draws)
    if ordered := [name for name in target.constrained if name in keys]:
        return ordered[0]
    ranked = {name: np.sort(key, axis=1) for name, key in keys.items()}
    return max(
        keys, key=lambda name: np.diff(ranked[name].mean(axis=0)).min() / ranked[name].std(axis=0).max()
    )


def _diagnose(draws: Values) -> tuple[float, float]:
    """The worst R-hat and ESS. NaN counts as the worst of all."""
    rhats, sizes = [1.0], [float(count(draws))]
    for array in draws.values():
        columns = array.reshape(_CHAINS, len(array) // _CHAINS, -1)
        for index in spread_out(columns.shape[2], 20):
            column = columns[..., index]
            # A label that hardly ever changes has no meaningful ESS.
            if array.dtype.kind == "f" and np.ptp(column) > 0:
                rhats.append(rhat(column))
                sizes += [bulk_ess(column), tail_ess(column)]
            elif 0.02 < np.mean(column == np.median(column)) < 0.98:
                sizes.append(bulk_ess(column))
    return float(np.nan_to_num(np.max(rhats), nan=np.inf)), float(np.nan_to_num(np.min(sizes), nan=1.0))
