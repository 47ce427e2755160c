"""Simulation-based calibration (Talts et al. 2018), for a loop that chooses its own start.

The true parameter is one more posterior draw, so its rank among independent draws is uniform. With
ties broken at random and a uniform jitter, the rank's normal score is exactly standard normal.
"""

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtri

from comparisons.agreement.estimates import bulk_ess, rhat
from comparisons.validation.invariance.betting import MARGIN, suspicious_z
from comparisons.validation.invariance.explaining import explain_ranks
from comparisons.validation.invariance.mixing import watch
from comparisons.validation.invariance.passing import GIVE_A_START, Findings, passed
from comparisons.validation.invariance.patterns import Pattern, evidence
from comparisons.validation.invariance.power import Bound
from comparisons.validation.invariance.probes import refuse_a_fixed_seed
from comparisons.validation.invariance.trial import Outcome, TooWeak, Trial
from comparisons.validation.model.quantities import Feature, own_quantities
from comparisons.validation.model.scores import ranked
from comparisons.validation.results import coverage_table
from comparisons.validation.values import Values, count, flat, only, row_count, spread_out, take
from comparisons.verdict import Verdict

# Chains begin at this length, and double until they hold enough effective draws.
_FIRST_LENGTH, _LONGEST, _LEAST_ESS = 200, 12_800, 20
# All later chains begin at the doubled length once this share of a round needed it.
_MOSTLY = 0.6
# Of the chains, so many may fail to mix: with "agree" still possible; and for "it converges at once".
_MOST_UNMIXED, _HARDLY_ANY = 0.2, 0.01
# The false-alarm rate is shared among the looks.
_TRANSITIONS, _MOST_LOOKS = 2_000_000, 25
# Calibration starts again with longer chains only if it can afford this many. Gross faults show within
# the second number, after which chains are watched too, and no round is cut below it.
_FEWEST_FITS, _A_ROUND = 200, 64
# Thinned draws are not quite independent, which widens the ranks' law a little.
_SLACK = 0.05
# The ESS is computed for the quantities with the highest autocorrelation, and holds for the rest.
_SLOWEST = 4
# The shift that is planted, in sd; and how far an exact rank's score moves for each sd.
_PLANTED_SHIFT, _EXACT_RESPONSE = 0.25, 0.9
# A parameter is named before the likelihood if its z is this share of the worst, or this large.
_AS_CLEAR, _CLEAR = 0.7, 3.0
# Of so many pairs of runs on the same data, so many may have an R-hat above this.
_PAIRS, _MOST_APART, _APART = 24, 2, 1.5
# These bound the memory: the rows of a chain that are kept, and all numbers of one round.
_MOST_ROWS, _NUMBERS_AT_ONCE = 128, 4_000_000


class _Ranked(NamedTuple):
    name: str
    variable: str | None = None
    discrete: bool = True
    """It may tie, as a label or anything computed from labels does. No shift is planted in it."""


class Calibration:
    def __init__(self, trial: Trial) -> None:
        self.trial, self._warmup, self._rng = trial, trial.settings.warmup, trial.settings.next_rng()
        self._limit = trial.effort.transitions + (trial.settings.max_transitions or _TRANSITIONS)
        self._quantities = [_Ranked("any quantity")]  # until the first run
        self._begin(_FIRST_LENGTH)
        if trial.labels:  # A right sampler may well stay in one labelling.
            variables = trial.target.variables
            stored = [name for name in variables if name in trial.sampler.stored]
            keys = trial.labels.keys(only(trial.starts.sample, stored))
            real = [name for name in keys if variables[name].kind == "real"]
            trial.sorted_by = next((k for k in (*trial.target.constrained, *real, *keys) if k in keys), None)

    def _begin(self, length: int) -> None:
        self._length, self._unmixed = length, 0
        self._ranks: list[np.ndarray] = []
        self._planted: list[np.ndarray] = []
        """For each replicate, how far each score falls when the draws are shifted by one sd."""

    def result(self) -> Outcome:
        trial, mixing = self.trial, None
        refuse_a_fixed_seed(trial)
        for _ in range(_MOST_LOOKS):
            self._add_replicates()
            worst = np.abs(z := self._tests()[0]).max(initial=0)
            if worst > -ndtri(trial.settings.false_alarm_rate / _MOST_LOOKS / max(1, len(z)) / 2):
                if verdict := self._after_a_rejection(z):
                    return verdict
            elif self._unmixed > max(4, len(self._ranks)) or self._finished(worst):
                break
            if mixing is None and len(self._ranks) + self._unmixed >= _A_ROUND:
                mixing = watch(trial, 8, self._rows(self._length) // 2)
        if mixing is None:
            watch(trial, 8, self._rows(self._length) // 2)
        return self._without_a_rejection(self._tests()[0])

    @property
    def converged_at_once(self) -> bool:
        return self._length == _FIRST_LENGTH and self._unmixed <= _HARDLY_ANY * len(self._ranks)

    def _rows(self, length: int) -> int:
        return length - 1 if self._warmup is None else self._warmup + length // 2

    def _cost(self, length: int) -> int:
        return self.trial.sampler.cost(self._rows(length))

    def _affordable(self, length: int) -> int:
        return int((self._limit - self.trial.effort.transitions) // self._cost(length))

    @property
    def _suspicious(self) -> float:
        return suspicious_z(2 * len(self._quantities))

    @property
    def _bounds(self) -> np.ndarray:
        """For each quantity, the shift that would very likely show."""
        if not self._ranks:
            return np.full(len(self._quantities), math.inf)
        discrete = [quantity.discrete for quantity in self._quantities]
        response = np.where(discrete, _EXACT_RESPONSE, np.mean(self._planted, axis=0).clip(1e-9, 1))
        return (self._suspicious + MARGIN) * math.sqrt((1 + _SLACK) / len(self._ranks)) / response

    def _finished(self, worst: float) -> bool:
        enough = self._bounds.max() <= self.trial.settings.tolerance
        return (enough and worst <= self._suspicious) or self._affordable(self._length) < 1

    def _add_replicates(self) -> None:
        """Chains whose ESS is too low run again, longer. That choice does not look at the truth."""
        wanted, too_weak = max(8, len(self._ranks) // 2), self._bounds.max() / self.trial.settings.tolerance
        lacking = math.ceil(len(self._ranks) * (min(too_weak, 9) ** 2 - 1))
        size = min(wanted, self._affordable(self._length), max(lacking, _A_ROUND) if lacking > 0 else wanted)
        at_once = max(4, _NUMBERS_AT_ONCE // (_MOST_ROWS * self.trial.target.size))
        for done in range(0, size, at_once):
            if self._affordable(self._length) > 0:
                self._add(min(size - done, at_once))

    def _add(self, size: int) -> None:
        points, length = self.trial.draw(size), self._length
        while True:
            truth, draws = self._run(points, length)
            ranks = [self._rank(*pair) for pair in zip(truth, draws, strict=True)]
            self._ranks += [rank for rank in ranks if rank is not None]
            again = [index for index, rank in enumerate(ranks) if rank is None]
            can_grow = self._cost(2 * length) > self._cost(length) and length < _LONGEST
            if not (again and can_grow and self._affordable(2 * length) >= len(again)):
                self._unmixed += len(again)
                return
            points, length = take(points, again), 2 * length
            self._length = length if len(again) > _MOSTLY * size else self._length
            self.trial.replicates -= len(again)

    def _run(self, points: Values, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Each quantity at the truth, shaped (replicate, quantity), and in the rows after the burn-in."""
        truth, rows = self.trial.chains(points, self._rows(length))
        total = row_count(rows)
        first = total // 2 if self._warmup is None else min(self._warmup, total - 1)
        kept = take(rows, np.s_[:, first :: math.ceil((total - first) / _MOST_ROWS)])
        draws = self._evaluate(self.trial.row_by_row(truth, kept))
        return self._evaluate(truth), draws.reshape(count(truth), -1, draws.shape[1])

    def _evaluate(self, values: Values) -> np.ndarray:
        trial, columns = self.trial, {}
        for name, elements in trial.quantities.elements.items():
            table, discrete = flat(values[name]), elements.variable.discrete
            for index in np.flatnonzero(elements.varies):
                columns[_Ranked(elements.names[index], name, discrete)] = table[:, index]
        terms = trial.quantities.density.terms(trial.quantities.completed(values))
        if likelihood := [terms[name] for name in terms if name in trial.target.likelihood]:
            columns[_Ranked("log likelihood")] = np.sum(likelihood, axis=0)
        if len(terms) > len(likelihood):
            columns[_Ranked("log posterior")] = np.sum(list(terms.values()), axis=0)
        for name, own in own_quantities(trial.target, trial.settings.quantities, values).items():
            columns[_Ranked(name)] = own
        self._quantities = list(columns)
        return np.nan_to_num(np.column_stack(list(columns.values())))

    def _rank(self, truth: np.ndarray, draws: np.ndarray) -> np.ndarray | None:
        """None if the chain holds too few effective draws."""
        if len(draws) < _LEAST_ESS:
            return None
        varied = np.array([not quantity.discrete for quantity in self._quantities])
        varied |= np.count_nonzero(np.diff(np.sort(draws, axis=0), axis=0), axis=0) > 1
        centred = ranked(draws[:, varied], axis=0)
        memory = ((centred[2:] * centred[:-2]).sum(axis=0) + 1e-9) / ((centred**2).sum(axis=0) + 1e-9)
        slowest = centred.T[np.argsort(-memory)[:_SLOWEST]]
        ess = np.min([len(draws), *(bulk_ess(x[None]) if np.ptp(x) > 0 else 0 for x in slowest)])
        if not ess >= _LEAST_ESS:
            return None
        thinned, jitter = draws[:: math.ceil(2 * len(draws) / ess)], self._rng.random(len(truth))

        def rank_among(draws: np.ndarray) -> np.ndarray:
            tied = np.isclose(draws, truth, 1e-10, 0)
            below = ((draws < truth) & ~tied).sum(axis=0)
            return (below + jitter * (tied.sum(axis=0) + 1)) / (len(draws) + 1)

        shift = _PLANTED_SHIFT * draws.std(axis=0)
        lower, higher = (ndtri(rank_among(thinned + sign * shift)) for sign in (1, -1))
        self._planted.append((higher - lower) / (2 * _PLANTED_SHIFT))
        return rank_among(thinned)

    def _tests(self) -> tuple[np.ndarray, np.ndarray]:
        """The z and size of every shift, then of every spread. A low rank means draws too high."""
        if not (size := len(self._ranks)):
            return np.empty(0), np.empty(0)
        scores = ndtri(self._ranks)
        shifts, squares = -scores.mean(axis=0), (scores**2).sum(axis=0)
        spreads = np.sqrt(size / squares) - 1
        tail = np.minimum(stats.chi2.sf(squares / (1 + _SLACK), size), stats.chi2.cdf(squares, size))
        z = [shifts * math.sqrt(size / (1 + _SLACK)), np.copysign(ndtri(tail.clip(1e-300, 0.5)), spreads)]
        return np.concatenate(z), np.concatenate([shifts, spreads])

    def _features(self) -> list[Feature]:
        """In the order of the tests."""
        shifts = [Feature("location" if q.variable else "term", *q[:2]) for q in self._quantities]
        return shifts + [Feature("spread" if q.variable else "term spread", *q[:2]) for q in self._quantities]

    def _pattern(self, z: np.ndarray, index: np.intp) -> Pattern:
        _, variable, discrete = self._quantities[index % len(self._quantities)]
        return Pattern(self._features()[index], float(z[index]), variable, discrete and bool(variable))

    def _details(self) -> dict[str, Any]:
        ranks = pd.DataFrame(self._ranks, columns=[quantity.name for quantity in self._quantities])
        table = evidence(self._features(), *self._tests(), most=2 * len(self._quantities))
        return {
            "evidence": table,
            "ranks": ranks if self._ranks else None,
            "replicates": self.trial.replicates,
        }

    def _after_a_rejection(self, z: np.ndarray) -> Outcome | None:
        """None: the chains had not converged, and calibration starts again with longer ones."""
        details, size = self._details(), np.abs(z)
        with self.trial.effort.explaining():
            converges = self._converges()
        if converges:
            # A parameter says more than the likelihood does, if its own evidence is clear.
            own = size * [not feature.of_a_term for feature in self._features()]
            clear = own.max() >= min(_AS_CLEAR * size.max(), _CLEAR)
            return explain_ranks(self.trial, self._pattern(z, (own if clear else size).argmax()), **details)
        if self._length < _LONGEST and self._affordable(4 * self._length) >= _FEWEST_FITS:
            self._begin(4 * self._length)
            return None
        reason = "the ranks are not uniform, but runs on the same data differ too: it has not converged."
        return self.trial.conclude(Verdict.INCONCLUSIVE, reason, GIVE_A_START, **details)

    def _converges(self) -> bool:
        """Do a run and a longer one, on the same data, end up in the same place?"""
        points = self.trial.draw(_PAIRS)
        runs = [self._run(points, length)[1] for length in (self._length, 4 * self._length)]
        rows = min(run.shape[1] for run in runs)
        both = np.stack([run[:, spread_out(run.shape[1], rows)] for run in runs], axis=1)
        both = both[..., spread_out(both.shape[-1], 30)]
        moving = [[column for column in np.moveaxis(pair, 2, 0) if np.ptp(column) > 0] for pair in both]
        return sum(max(map(rhat, columns), default=1) > _APART for columns in moving) <= _MOST_APART

    def _without_a_rejection(self, z: np.ndarray) -> Outcome:
        fits, bounds = len(self._ranks) + self._unmixed, self._bounds
        unmixed = (self._unmixed, fits) if self._unmixed > _MOST_UNMIXED * fits else None
        if unmixed and self.trial.impatient:
            raise TooWeak("the sampler mixes too slowly on simulated data")
        suspect = self._pattern(z, np.abs(z).argmax()) if (np.abs(z) > self._suspicious).any() else None
        shifts = pd.Series(bounds).groupby([quantity.variable or "" for quantity in self._quantities]).max()
        rows = [
            ("calibration", name, elements.variable.size, self._length, shifts.get(name, math.nan), math.nan)
            for name, elements in self.trial.quantities.elements.items()
        ]
        weakest = self._quantities[bounds.argmax()].name
        bound = Bound(coverage_table(rows), weakest, of_others=float(bounds.max()))
        return passed(self.trial, Findings([bound], suspect, unmixed=unmixed), **self._details())
