"""Starts from a reference fit of the observed data, for models whose joint law cannot be simulated."""

import math

import numpy as np

from comparisons.agreement.estimates import bulk_ess, rhat, tail_ess
from comparisons.agreement.limits import RHAT_LIMIT
from comparisons.validation.model.labels import Labels
from comparisons.validation.model.starts import Starts, Unavailable, sample_size
from comparisons.validation.model.target import TargetModel
from comparisons.validation.model.values import Values, count, spread_out, take
from ppl_mixture.reference.any_model import ModelFitter
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.run_size import RunSize
from ppl_mixture.support.trees import record_of

_CHAINS = 4
_ENOUGH_DRAWS = 8_000
_MOST_THINNING = 8
_MOST_DIVERGENT = 0.002
_ATTEMPTS = 3
# A user's reference may come from the very sampler under test, so it is held against the density at length.
_SWEEPS, _MOST_NUMBERS = 12, 4_000_000


class PosteriorStarts(Starts):
    """Nearly independent draws, all with the observed data. A test uses each once."""

    slack = 0.02

    def __init__(self, target: TargetModel, rng: np.random.Generator, given: Values | None = None) -> None:
        """`given`: the user's own draws, shaped (chain, draw, ...). Without them PyMC fits the model."""
        self.target, self._rng = target, rng
        self._fitter: ModelFitter | None = None
        if given is None:
            self._fitter = ModelFitter(target.model)
            self._use(_fitted(target, self._fitter, rng))
        else:
            self._use(_checked(target, given))
            points = self.draw(min(count(self._draws), _MOST_NUMBERS // target.size), rng)
            if not (
                np.isfinite(target.log_density(points)).all()
                and self.follow_the_density(points, rng, _SWEEPS)
            ):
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
        """Did the sampler go where PyMC's fit had missed mass? Then the fit is made again."""
        if self._fitter is None or not self._fitter.consider(visited):
            return False
        self._use(_fitted(self.target, self._fitter, self._rng))
        return True


class _Draws:
    """Chains laid end to end, in one labelling, with their worst R-hat and ESS. NaN is the worst of all."""

    def __init__(self, target: TargetModel, chains: Values) -> None:
        self.draws = {name: np.concatenate(list(chains[name])) for name in target.variables}
        self.labels = Labels.find(
            target, target.with_observed(take(self.draws, spread_out(count(self.draws), 16))), only_there=True
        )
        if self.labels:
            ordered = [name for name in target.constrained if name in self.labels.keys(self.draws)]
            self.draws = (
                self.labels.sorted_by(ordered[0], self.draws)
                if ordered
                else self.labels.set_aside(self.draws)
            )
        rhats, sizes = [1.0], [float(count(self.draws))]
        for name, array in self.draws.items():
            columns = array.reshape(*chains[name].shape[:2], -1)
            for column in np.moveaxis(columns[..., _slowest(columns)], 2, 0):
                # A label that hardly ever changes has no meaningful ESS.
                if not target.variables[name].discrete and np.ptp(column) > 1e-12 * np.abs(column).max():
                    rhats.append(rhat(column))
                    sizes += [bulk_ess(column), tail_ess(column)]
                elif 0.02 < np.mean(column == np.median(column)) < 0.98:
                    sizes.append(bulk_ess(column))
        self.rhat = float(np.nan_to_num(np.max(rhats), nan=np.inf))
        self.ess = float(np.nan_to_num(np.min(sizes), nan=1.0))


def _slowest(columns: np.ndarray, most: int = 12) -> np.ndarray:
    """The elements whose steps are smallest beside their spread."""
    with np.errstate(all="ignore"):
        steps = np.diff(columns, axis=1).var(axis=(0, 1)) / columns.var(axis=(0, 1))
    return np.argsort(np.nan_to_num(steps, nan=np.inf))[:most]


def _checked(target: TargetModel, given: Values) -> _Draws:
    found = _Draws(target, given)
    if not found.rhat <= RHAT_LIMIT:
        raise Unavailable(f"the draws in reference= have not converged (R-hat {found.rhat:.3f})")
    return found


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
        if (
            found.rhat <= RHAT_LIMIT
            and divergent <= _MOST_DIVERGENT
            and (found.ess >= _ENOUGH_DRAWS or attempt)
        ):
            return found
        settings = thin, acceptance
        thin = int(np.clip(math.ceil(1.5 * thin * _ENOUGH_DRAWS / found.ess), 1, _MOST_THINNING))
        acceptance = 0.99 if divergent > _MOST_DIVERGENT / 2 else acceptance
        if (thin, acceptance) == settings:
            break
    raise Unavailable(
        f"PyMC's fit of the observed data did not converge (R-hat {found.rhat:.3f}, "
        f"{divergent:.1%} divergent)"
    )
