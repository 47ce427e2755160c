"""Simulation-based calibration (Talts et al. 2018), for a loop that chooses its own start.

The true parameter is one more posterior draw, so its rank among independent draws is uniform. With
ties broken at random and a uniform jitter, the rank's normal score is exactly standard normal.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import ndtri

from comparisons.agreement.estimates import bulk_ess, rhat
from comparisons.validation.invariance.betting import MARGIN, suspicious_z
from comparisons.validation.invariance.early_and_late import TooWeak
from comparisons.validation.invariance.explaining import (
    claim,
    coverage_notes,
    result_of,
    unmatched_beside_missing,
)
from comparisons.validation.invariance.mixing import watch
from comparisons.validation.invariance.patterns import words_and_causes
from comparisons.validation.invariance.probes import observations, refuse_a_fixed_seed
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.quantities import Aspect, own_quantities
from comparisons.validation.model.scores import ranked
from comparisons.validation.model.values import Values, count, flat, spread_out, take
from comparisons.validation.results import COVERAGE_COLUMNS, EVIDENCE_COLUMNS, Validation
from comparisons.verdict import Verdict

LIKELIHOOD = "log likelihood"
_FIRST_LENGTH = 200
_LONGEST = 64 * _FIRST_LENGTH
_LEAST_ESS = 20
_TRANSITIONS = 2_000_000
_MOST_LOOKS = 25
# Thinned draws are not quite independent, which widens the ranks' law a little.
_SLACK = 0.05
# The ESS is computed for the quantities with the highest autocorrelation, and holds for the rest.
_SLOWEST = 4
_PLANTED_SHIFT = 0.25
_MOST_ROWS, _NUMBERS_AT_ONCE = 128, 4_000_000


@dataclass(frozen=True)
class _Quantity:
    name: str
    variable: str | None
    discrete: bool = False


class Calibration:
    def __init__(self, trial: Trial, *, warmup: int | None = None, impatient: bool = False) -> None:
        self.trial, self._warmup, self._impatient = trial, warmup, impatient
        self._budget = trial.settings.max_transitions or _TRANSITIONS
        self._length = _FIRST_LENGTH
        self._rng = trial.settings.next_rng()
        self._ranks: list[np.ndarray] = []
        self._planted: list[np.ndarray] = []
        """For each replicate, how far each score falls when the draws are shifted by one sd."""
        self._unmixed = 0
        self._quantities: list[_Quantity] = []
        if trial.labels:  # A right sampler may well stay in one labelling.
            keys = trial.labels.keys(
                {
                    name: trial.starts.sample[name]
                    for name in trial.target.variables
                    if name in trial.sampler.stored
                }
            )
            real = [name for name in keys if trial.target.variables[name].kind == "real"]
            trial.sorted_by = next(
                iter([*(name for name in trial.target.constrained if name in keys), *real, *keys]), None
            )

    def result(self) -> Validation:
        refuse_a_fixed_seed(self.trial)
        mixing = None
        for _ in range(_MOST_LOOKS):
            self._add_replicates()
            tests = self._tests()
            if tests["p"].min() < self.trial.settings.false_alarm_rate / _MOST_LOOKS / max(1, len(tests)):
                if verdict := self._after_a_rejection(tests):
                    return verdict
            elif self._unmixed > max(4, len(self._ranks)) or self._finished(tests):
                break
            if mixing is None and len(self._ranks) + self._unmixed >= 64:
                mixing = watch(self.trial, 8, self._rows(self._length) // 2)
        mixing = mixing or watch(self.trial, 8, self._rows(self._length) // 2)
        return self._without_a_rejection(self._tests(), mixing.prior_pull)

    @property
    def converged_at_once(self) -> bool:
        return self._length == _FIRST_LENGTH and self._unmixed <= 0.01 * len(self._ranks)

    def _rows(self, length: int) -> int:
        return length - 1 if self._warmup is None else self._warmup + length // 2

    def _affordable(self, length: int) -> int:
        return int((self._budget - self.trial.transitions) // self.trial.sampler.cost(self._rows(length)))

    @property
    def _bounds(self) -> np.ndarray:
        """For each quantity, the shift that would very likely show. A label's is that of an exact rank."""
        planted = [bool(q.variable) and not q.discrete for q in self._quantities]
        response = np.where(planted, np.minimum(np.mean(self._planted, axis=0), 1), 0.9)
        return (
            (self._suspicious + MARGIN)
            * math.sqrt((1 + _SLACK) / len(self._ranks))
            / np.maximum(response, 1e-9)
        )

    @property
    def _suspicious(self) -> float:
        return suspicious_z(2 * len(self._quantities))

    @property
    def _detectable(self) -> float:
        return float(self._bounds.max()) if self._ranks else math.inf

    def _finished(self, tests: pd.DataFrame) -> bool:
        enough = self._detectable <= self.trial.settings.tolerance
        return (enough and tests["z"].abs().max() <= self._suspicious) or self._affordable(self._length) < 1

    def _add_replicates(self) -> None:
        """Chains whose ESS is too low run again, longer. That choice does not look at the truth."""
        wanted = max(8, len(self._ranks) // 2)
        lacking = math.ceil(
            len(self._ranks) * (min(self._detectable / self.trial.settings.tolerance, 9) ** 2 - 1)
        )
        at_once = _NUMBERS_AT_ONCE // (_MOST_ROWS * self.trial.target.size)
        size = max(
            1, min(wanted, self._affordable(self._length), max(lacking, 64) if lacking > 0 else wanted)
        )
        while size > 0 and self._affordable(self._length) > 0:
            self._add(min(size, max(at_once, 4)))
            size -= max(at_once, 4)

    def _add(self, size: int) -> None:
        points, length = self.trial.draw(size), self._length
        while True:
            truth, draws = self._run(points, length)
            ranks = [self._rank(*pair) for pair in zip(truth, draws, strict=True)]
            self._ranks += [rank for rank in ranks if rank is not None]
            again = [index for index, rank in enumerate(ranks) if rank is None]
            can_grow = self.trial.sampler.cost(self._rows(2 * length)) > self.trial.sampler.cost(
                self._rows(length)
            )
            if not (again and can_grow and length < _LONGEST and self._affordable(2 * length) >= len(again)):
                self._unmixed += len(again)
                return
            points, length = take(points, again), 2 * length
            self._length = length if len(again) > 0.6 * size else self._length
            self.trial.replicates -= len(again)

    def _run(self, points: Values, length: int) -> tuple[np.ndarray, np.ndarray]:
        """Each quantity at the truth, shaped (replicate, quantity), and in the rows after the burn-in."""
        truth, rows = self.trial.chains(points, self._rows(length))
        total = next(iter(rows.values())).shape[1]
        first = total // 2 if self._warmup is None else min(self._warmup, total - 1)
        kept = {
            name: array[:, first :: math.ceil((total - first) / _MOST_ROWS)] for name, array in rows.items()
        }
        draws = self._evaluate(self.trial.row_by_row(truth, kept))
        return self._evaluate(truth), draws.reshape(count(truth), -1, draws.shape[1])

    def _evaluate(self, values: Values) -> np.ndarray:
        trial, columns = self.trial, {}
        for name, elements in trial.quantities.elements.items():
            variable = elements.variable
            for index in np.flatnonzero(elements.varies):
                columns[_Quantity(elements.names[index], name, variable.discrete)] = flat(values[name])[
                    :, index
                ]
        terms = trial.quantities.density.terms(trial.quantities.completed(values))
        if likelihood := [terms[name] for name in terms if name in trial.target.likelihood]:
            columns[_Quantity(LIKELIHOOD, None, True)] = np.sum(likelihood, axis=0)
        if len(terms) > len(likelihood):
            columns[_Quantity("log posterior", None, True)] = np.sum(list(terms.values()), axis=0)
        for name, own in own_quantities(trial.target, trial.settings.quantities, values).items():
            columns[_Quantity(name, None, True)] = own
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
        ess = np.min(
            [len(draws), *(bulk_ess(column[None]) if np.ptp(column) > 0 else 0 for column in slowest)]
        )
        if not ess >= _LEAST_ESS:
            return None
        thinned, jitter = draws[:: math.ceil(2 * len(draws) / ess)], self._rng.random(len(truth))

        def rank_among(draws: np.ndarray) -> np.ndarray:
            tied = np.isclose(draws, truth, 1e-10, 0)
            return (((draws < truth) & ~tied).sum(axis=0) + jitter * (tied.sum(axis=0) + 1)) / (
                len(draws) + 1
            )

        shift = _PLANTED_SHIFT * draws.std(axis=0)
        lower, higher = (ndtri(rank_among(thinned + sign * shift)) for sign in (1, -1))
        self._planted.append((higher - lower) / (2 * _PLANTED_SHIFT))
        return rank_among(thinned)

    def _tests(self) -> pd.DataFrame:
        """Worst first. A truth that ranks low means draws that are too high."""
        size, rows = len(self._ranks), []
        scores = ndtri(np.reshape(self._ranks, (size, len(self._quantities))))
        if size:
            shifts, squares = -scores.mean(axis=0), (scores**2).sum(axis=0)
            p_shift = 2 * stats.norm.sf(np.abs(shifts) * math.sqrt(size / (1 + _SLACK)))
            p_spread = 2 * np.minimum(
                stats.chi2.sf(squares / (1 + _SLACK), size), stats.chi2.cdf(squares, size)
            )
            tests: dict[Aspect, tuple[np.ndarray, np.ndarray]] = {
                "location": (shifts, p_shift),
                "spread": (np.sqrt(size / squares) - 1, p_spread.clip(max=1)),
            }
            for aspect, (effects, ps) in tests.items():
                zs = np.copysign(ndtri(ps.clip(min=1e-300) / 2), effects)
                for quantity, effect, z, p in zip(self._quantities, effects, zs, ps, strict=True):
                    words, causes = words_and_causes(
                        aspect, effect, quantity.discrete and bool(quantity.variable)
                    )
                    if quantity.variable is None and aspect == "location":
                        causes = words_and_causes("term", effect)[1]
                    rows.append((quantity.name, quantity.variable, words, effect, z, p, causes))
        return pd.DataFrame(rows, columns=[*EVIDENCE_COLUMNS, "p", "causes"]).sort_values(
            "p", ignore_index=True
        )

    def _result(
        self, verdict: Verdict, reason: str, advice: str, tests: pd.DataFrame, **details: object
    ) -> Validation:
        ranks = pd.DataFrame(self._ranks, columns=[quantity.name for quantity in self._quantities])
        details = {"evidence": tests[EVIDENCE_COLUMNS], "ranks": ranks if self._ranks else None} | details
        return result_of(self.trial, verdict, reason, advice, **details)

    def _after_a_rejection(self, tests: pd.DataFrame) -> Validation | None:
        """None: the chains had not converged, and calibration starts again with longer ones."""
        trial = self.trial
        spent = {"transitions": round(trial.transitions), "replicates": trial.replicates}
        if self._converges():
            # A parameter says more than the likelihood does, if its own evidence is clear.
            least = min(0.7 * abs(tests["z"][0]), 3.0)
            clear = tests[tests["variable"].notna() & (tests["z"].abs() >= least)]
            worst = (clear if len(clear) else tests).iloc[0]
            subject = (
                f"draws of `{worst.quantity}` are"
                if pd.notna(worst.variable)
                else f"the draws' {worst.quantity} is"
            )
            advice = (
                f"{worst.causes} A burn-in that is too short, or a chain stuck in one mode, can do this too."
            )
            return self._result(
                Verdict.DISAGREE,
                f"{subject} {worst.pattern}.",
                advice,
                tests,
                variable=worst.variable if pd.notna(worst.variable) else None,
                notes=tuple(observations(trial, trial.sampler, set(trial.sampler.stored))),
                locating_transitions=round(trial.transitions) - spent["transitions"],
                **spent,
            )
        if self._length < _LONGEST and self._affordable(4 * self._length) >= 200:
            self._length, self._ranks, self._planted, self._unmixed = 4 * self._length, [], [], 0
            return None
        reason = (
            "the ranks are not uniform, but runs on the same data also differ: the loop has not converged."
        )
        return self._result(Verdict.INCONCLUSIVE, reason, _GIVE_A_START, tests)

    def _converges(self) -> bool:
        """Do a run and a longer one, on the same data, end up in the same place?"""
        points = self.trial.draw(24)
        runs = [self._run(points, length)[1] for length in (self._length, 4 * self._length)]
        rows = min(run.shape[1] for run in runs)
        both = np.stack([run[:, spread_out(run.shape[1], rows)] for run in runs], axis=1)
        both = both[..., spread_out(both.shape[-1], 30)]
        moving = [[column for column in np.moveaxis(pair, 2, 0) if np.ptp(column) > 0] for pair in both]
        return sum(max(map(rhat, columns), default=1) > 1.5 for columns in moving) <= 2

    def _without_a_rejection(self, tests: pd.DataFrame, prior_pull: dict[str, float]) -> Validation:
        size, detectable = len(self._ranks), self._detectable
        self.trial.prior_pull, obstacle = prior_pull, unmatched_beside_missing(self.trial)
        if self._unmixed > 0.2 * (size + self._unmixed):
            if self._impatient:
                raise TooWeak("the sampler mixes too slowly on simulated data")
            reason = (
                f"on {self._unmixed:,} of {size + self._unmixed:,} data sets the loop gave too few "
                "effective draws."
            )
            obstacle = reason, f"Make it mix faster, or run longer. {_GIVE_A_START}"
        elif (tests["z"].abs() > self._suspicious).any():
            worst = tests.iloc[0]
            reason = (
                f"`{worst.quantity}` looks {worst.pattern} (z = {worst.z:.1f}), but the run ended before "
                "that was settled."
            )
            obstacle = reason, f"Raise max_transitions. {_GIVE_A_START}"
        elif detectable > self.trial.settings.tolerance:
            reason = (
                f"no fault showed, but {size:,} fits could miss an error of up to {detectable:.2g} "
                "posterior sd."
            )
            obstacle = reason, f"Raise max_transitions. {_GIVE_A_START}"
        seen: dict[str, Any] = {"detectable": detectable if size else None}
        if obstacle:
            return self._result(Verdict.INCONCLUSIVE, *obstacle, tests, **seen)
        bounds = pd.Series(self._bounds).groupby([quantity.variable for quantity in self._quantities]).max()
        rows = [
            ("calibration", name, elements.variable.size, self._length, bounds.get(name, math.nan), math.nan)
            for name, elements in self.trial.quantities.elements.items()
        ]
        seen["coverage"] = pd.DataFrame(rows, columns=COVERAGE_COLUMNS)
        reason = claim("the loop", seen["coverage"])
        return self._result(
            Verdict.AGREE,
            reason,
            "",
            tests,
            notes=tuple(coverage_notes(self.trial, prior_pull, detectable)),
            **seen,
        )


_GIVE_A_START = "A loop that takes a `start` needs no convergence, and is checked with far fewer transitions."
