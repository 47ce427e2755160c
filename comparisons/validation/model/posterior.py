"""Starts from a reference fit of the observed data, for models whose joint law cannot be simulated."""

import math

import numpy as np

from comparisons.agreement.estimates import bulk_ess, rhat, tail_ess
from comparisons.agreement.limits import RHAT_LIMIT
from comparisons.validation.model.labels import Labels
from comparisons.validation.model.starts import Starts, Unavailable, sample_size
from comparisons.validation.model.target import TargetModel
from comparisons.validation.values import ROUNDING, Values, count, spread_out, take
from ppl_mixture.reference.any_model import ModelFitter
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.trees import record_of

# A fit is repeated, more thinned or with smaller steps, until it has the starts that the main check needs.
_CHAINS, _ENOUGH_DRAWS, _MOST_THINNING, _ATTEMPTS = 4, 8_000, 8, 3
# With a larger share of divergent transitions a fit convicts nobody, as in `compare`.
_MOST_DIVERGENT = 0.002
# A label that changes in a smaller share of the draws has no meaningful ESS.
_HARDLY_EVER = 0.02
# A user's reference may come from the very sampler under test, so it is held against the density at length.
_SWEEPS, _MOST_NUMBERS = 12, 4_000_000


class PosteriorStarts(Starts):
    """Nearly independent draws, all with the observed data. A test uses each once."""

    slack = 0.02  # about twice the standard error of a mean of all its draws

    def __init__(self, target: TargetModel, rng: np.random.Generator, given: Values | None = None) -> None:
        """`given`: the user's own draws, shaped (chain, draw, ...). Without them PyMC fits the model."""
        self.target, self._rng = target, rng
        self._fitter = ModelFitter(target.model) if given is None else None
        found = _fitted(target, self._fitter, rng) if self._fitter else _Draws(target, given or {})
        if not found.rhat <= RHAT_LIMIT:
            raise Unavailable(f"the draws in reference= have not converged (R-hat {found.rhat:.3f})")
        self._use(found)
        if given is not None:
            points = self.draw(min(count(self._draws), _MOST_NUMBERS // target.size), rng)
            possible = np.isfinite(target.log_density(points)).all()
            if not (possible and self.follow_the_density(points, rng, _SWEEPS)):
                raise Unavailable("the draws in reference= do not follow the model's density")

    def _use(self, found: "_Draws") -> None:
        target, rng = self.target, self._rng
        draws = take(found.draws, rng.permutation(spread_out(count(found.draws), int(found.ess))))
        # A reference that stays in one labelling is the whole posterior once its labels are shuffled.
        shuffled = found.labels.shuffled(draws, rng) if found.labels and not target.constrained else draws
        self._draws = target.typed(shuffled)
        self.sample = target.with_observed(take(self._draws, slice(sample_size(target))))
        self.available = count(self._draws)

    def draw(self, size: int, rng: np.random.Generator, used: int = 0) -> Values:
        # Only the search for a faulty block goes round again, after the verdict.
        return self.target.with_observed(take(self._draws, (used + np.arange(size)) % count(self._draws)))

    def mended_by(self, visited: Values) -> bool:
        if self._fitter is None or not self._fitter.consider(visited):
            return False
        self._use(_fitted(self.target, self._fitter, self._rng))
        return True


class _Draws:
    """Chains laid end to end, in one labelling, with their worst R-hat and ESS. NaN is the worst of all."""

    def __init__(self, target: TargetModel, chains: Values) -> None:
        self.draws = {name: np.concatenate(list(chains[name])) for name in target.variables}
        few = target.with_observed(take(self.draws, spread_out(count(self.draws), 16)))
        labels = self.labels = Labels.find(target, few, only_there=True)
        if labels:
            ordered = [name for name in target.constrained if name in labels.keys(self.draws)]
            self.draws = labels.sorted_by(ordered[0], self.draws) if ordered else labels.set_aside(self.draws)
        rhats, sizes = [1.0], [float(count(self.draws))]
        for name, array in self.draws.items():
            columns = array.reshape(*chains[name].shape[:2], -1)
            for column in np.moveaxis(columns[..., _slowest(columns)], 2, 0):
                if not target.variables[name].discrete and np.ptp(column) > ROUNDING * np.abs(column).max():
                    rhats.append(rhat(column))
                    sizes += [bulk_ess(column), tail_ess(column)]
                elif _HARDLY_EVER < np.mean(column == np.median(column)) < 1 - _HARDLY_EVER:
                    sizes.append(bulk_ess(column))
        self.rhat = float(np.nan_to_num(np.max(rhats), nan=np.inf))
        self.ess = float(np.nan_to_num(np.min(sizes), nan=1.0))


def _slowest(columns: np.ndarray, most: int = 12) -> np.ndarray:
    """The elements whose steps are smallest beside their spread."""
    steps = np.diff(columns, axis=1).var(axis=(0, 1)) / columns.var(axis=(0, 1))
    return np.argsort(np.nan_to_num(steps, nan=np.inf))[:most]


def _fitted(target: TargetModel, fitter: ModelFitter, rng: np.random.Generator) -> _Draws:
    thin, acceptance = 1, 0.9
    slow = fitter.sampler.name != "nuts"
    size = RunSize(min(3_000 if slow else 6_000, 5_000_000 // target.unknowns), 1_000, _CHAINS)
    for attempt in range(_ATTEMPTS):
        try:
            tree = fitter.fit(size, int(rng.integers(2**31)), thin, acceptance, names=[])
        except (InputError, RuntimeError) as error:
            raise Unavailable(f"PyMC could not fit the observed data ({error})") from None
        found = _Draws(target, {name: tree["posterior"].dataset[name].values for name in target.variables})
        divergent = record_of(tree)["divergent_share"]
        if modes := record_of(tree)["unweighed_modes"]:
            raise Unavailable(f"PyMC's fit of the observed data has {modes} modes that it could not weigh")
        converged = found.rhat <= RHAT_LIMIT and divergent <= _MOST_DIVERGENT
        if converged and (found.ess >= _ENOUGH_DRAWS or attempt):
            return found
        settings = thin, acceptance
        thin = int(np.clip(math.ceil(1.5 * thin * _ENOUGH_DRAWS / found.ess), 1, _MOST_THINNING))
        acceptance = 0.99 if divergent > _MOST_DIVERGENT / 2 else acceptance
        if (thin, acceptance) == settings:
            break
    figures = f"R-hat {found.rhat:.3f}, {divergent:.1%} divergent"
    raise Unavailable(f"PyMC's fit of the observed data did not converge ({figures})")
