"""Where replicates start: in the model's joint law if it can be simulated, else in a reference fit."""

import math
from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from comparisons.validation.model.batching import AllPointsFailed
from comparisons.validation.model.conditionals import StoredDensity
from comparisons.validation.model.moves import Moves
from comparisons.validation.model.scores import score_changes
from comparisons.validation.model.target import TargetModel
from comparisons.validation.values import HUGE, Values, count, flat, join, take

# The points that set the scale of the test quantities, as far as they hold no more than so many numbers.
_SAMPLE, _NUMBERS_AT_ONCE = 2_000, 2_000_000
# Simulated data sets are kept if they are at most this many times as large as the observed one.
_LIKE_THE_DATA = 5
# The mildest share of them is always kept, unless even those are this many times too large.
_LEAST_SHARE, _FAR_TOO_LARGE = 0.02, 1e3
# Keeping a smaller share than this would make simulation the main cost.
_RARELY = 0.0025
# With these shares of extreme points the priors count as vague, and as too vague to simulate.
_FEW_EXTREME, _MOST_EXTREME = 0.01, 0.2
# Sums lose their digits where a variable's large values are so many times its small, or its usual, ones.
_WIDEST_RATIO, _LONGEST_TAIL = 1e12, 1e8
# Right starts pass this z, in any of a thousand quantities, about once in 25,000 runs.
_UNLIKE_THE_DENSITY = 5.5


class Starts(ABC):
    target: TargetModel
    sample: Values
    """Points that set the scale of the test quantities."""
    slack = 0.0
    """The error of the starting points themselves, in sd: smaller changes are not held against a sampler."""
    available = math.inf
    """How many one test can have."""
    one_data_set = True

    @abstractmethod
    def draw(self, size: int, rng: np.random.Generator, used: int = 0) -> Values:
        """`used`: how many the same test has had before."""

    @cached_property
    def moves(self) -> Moves:
        names = self.target.variables
        return Moves(StoredDensity(self.target, names, self.sample), names, self.sample)

    def follow_the_density(self, points: Values, rng: np.random.Generator, sweeps: int) -> bool:
        """Does a sampler that we know to be right leave their law unchanged?"""
        moved = self.moves.metropolis(points, rng, sweeps)
        _, change = score_changes(self.moves.density, points, moved, most=50)
        z = np.abs(change.sum(axis=0)) / np.sqrt((change**2).sum(axis=0) + 1e-300)
        return bool(z.max() - self.slack * math.sqrt(len(change)) < _UNLIKE_THE_DENSITY)

    def mended_by(self, visited: Values) -> bool:
        """Did the sampler go where these starts had missed mass? Then they are made again."""
        return False


class Unavailable(Exception):
    """This kind of start cannot be had. The message completes "because ..."."""


def extreme(target: TargetModel, values: Values, certainty: float = 1e-13) -> np.ndarray:
    """Points where right code may fail: near overflow, or with a probability that rounds to 1."""
    found = ~np.isfinite(target.log_density(values))
    for name in target.variables:
        found |= _near_overflow(target, name, values[name])
    counts = [name for name, y in target.observed.items() if y.dtype.kind != "f"]
    for term in target.elementwise_terms(values, counts).values():
        found |= ((flat(term) < 0) & (flat(term) > -certainty)).any(axis=1)
    return found


def _near_overflow(target: TargetModel, name: str, values: np.ndarray) -> np.ndarray:
    size = np.abs(flat(values))
    return ~((size >= target.variables[name].bounded / HUGE) & (size < HUGE)).all(axis=1)


def overflowing_priors(target: TargetModel, rng: np.random.Generator) -> set[str]:
    """The variables whose prior is so vague that a right draw from it can overflow."""
    try:
        values = target.simulate(sample_size(target), rng, free_only=True)
    except (NotImplementedError, AllPointsFailed):
        return set()
    return {name for name in target.variables if _near_overflow(target, name, values[name]).any()}


def sample_size(target: TargetModel) -> int:
    return int(np.clip(_NUMBERS_AT_ONCE // target.size, 100, _SAMPLE))


class SimulatedStarts(Starts):
    """Parameters from the prior, each with a data set of its own.

    Keeping only some replicates leaves each start an exact posterior draw, as long as the choice looks
    at the data alone. That is how vague priors are tamed. A transform such as `ordered` is part of the
    prior, so draws outside it are dropped too.
    """

    one_data_set = False

    def __init__(self, target: TargetModel, rng: np.random.Generator, free: bool = False) -> None:
        """`free`: the model's transforms are ignored."""
        self.target, self._free = target, free
        if target.unlike_its_simulation:
            raise Unavailable(target.unlike_its_simulation)
        try:
            trial = target.simulate(sample_size(target), rng)
        except (NotImplementedError, AllPointsFailed):
            raise Unavailable("the model has an improper prior, or a part that cannot be simulated") from None
        self._limits = self._size_limits(trial)
        self._cutoff = max(1.0, np.quantile(self._excess(trial), _LEAST_SHARE, method="higher"))
        self._share = self._kept(trial).mean()
        if self._cutoff > _FAR_TOO_LARGE:
            raise Unavailable("the priors are too vague to give data of an ordinary size")
        if self._share < _RARELY:
            raise Unavailable("simulation ignores a transform of the model, and rarely satisfies it")
        self.sample = self.draw(sample_size(target), rng)
        share_extreme = extreme(target, self.sample).mean()
        broken = not np.isfinite(target.log_density(self.sample)).all()
        if share_extreme > _MOST_EXTREME or broken or any(map(self._spans_too_many_scales, target.variables)):
            raise Unavailable("the priors are so vague that simulated values overflow or round off")
        if not free and not self.follow_the_density(self.sample, rng, sweeps=1):
            raise Unavailable("what the model simulates does not follow its density")
        self.vague = bool(self._cutoff > 1 or share_extreme > _FEW_EXTREME)
        """Even the mildest simulated data sets may be more than right code was written for."""

    def _size_limits(self, trial: Values) -> dict[str, float]:
        observed = self.target.observed
        if not self.target.placeholder_data:
            return {name: _LIKE_THE_DATA * (np.abs(y).max(initial=0) or 1.0) for name, y in observed.items()}
        typical = {name: np.quantile(_magnitude(trial[name]), 0.1, method="lower") for name in observed}
        return {name: float(np.clip(100 * size, 1e3, 1e9)) for name, size in typical.items()}

    def _excess(self, values: Values) -> np.ndarray:
        ratios = [_magnitude(values[name]) / limit for name, limit in self._limits.items()]
        return np.max([np.zeros(count(values)), *ratios], axis=0)

    def _kept(self, values: Values) -> np.ndarray:
        kept = self._excess(values) <= self._cutoff
        return kept if self._free else kept & self.target.within_transforms(values)

    def _spans_too_many_scales(self, name: str) -> bool:
        values, positive = self.sample[name], self.target.variables[name].kind == "positive"
        if _near_overflow(self.target, name, values).any():
            return True
        low, middle, high = np.quantile(np.abs(flat(values)), [0.01, 0.5, 0.99], axis=0)
        too_wide = high > _WIDEST_RATIO * low if positive else (high > _LONGEST_TAIL * middle) & (middle > 0)
        return bool(too_wide.any())

    def draw(self, size: int, rng: np.random.Generator, used: int = 0) -> Values:
        parts, missing = [], size
        at_once = 10 * sample_size(self.target)
        while missing > 0:
            values = self.target.simulate(min(int(1.1 * missing / self._share) + 8, at_once), rng)
            parts.append(take(values, self._kept(values)))
            missing -= count(parts[-1])
        return self.target.typed(take(join(parts), slice(size)))


def _magnitude(values: np.ndarray) -> np.ndarray:
    return np.nan_to_num(np.abs(flat(values).astype(float)).max(axis=1, initial=0), nan=np.inf, posinf=np.inf)
