"""EM from many starts: the highest points of the likelihood or the posterior."""

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ppl_mixture.prepare.compression import Compressed, outline
from ppl_mixture.prepare.normal.compressing import compress
from ppl_mixture.prepare.normal.em_steps import climb
from ppl_mixture.prepare.normal.likelihood import log_likelihood, log_prior
from ppl_mixture.prepare.normal.starts import spike_states, starting_states
from ppl_mixture.prepare.normal.state import LOG_VARIANCE, LOG_WEIGHT, MEAN, Prior, prior_of, relabelled
from ppl_mixture.prepare.panels import Panels
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.labels import orders_by

# "unconstrained" is the posterior of the means, log variances and log weights. Its mode is never on a
# boundary.
type Objective = Literal["likelihood", "posterior", "unconstrained"]

# A component with under five points, to the nearest one, says little about how wide components are.
HEALTHY_COUNT = 4.5
# A variance within this factor of the floor is on it. One under this share of a healthy one has collapsed.
AT_THE_FLOOR, _COLLAPSED = 1.001, 1e-3
# Where components overlap EM crawls, so a small gain can still lie far from the top.
MAX_ITERATIONS, TOLERANCE = 3000, 1e-7
# A scout need only show which hill it is on, and a rescoring only how high that is on accurate data.
_SCOUT_ITERATIONS, _SCOUT_TOLERANCE, _RESCORING_ITERATIONS = 150, 3e-3, 20
# In nats: how far a scout's height may be off for stopping early, and for each point that a sketch blurs.
_SCOUT_ERROR, _SKETCH_ERROR = 5.0, 2e-3
# In nats: a smaller gain is no better fit, and a shallower dip is no valley.
_NEGLIGIBLE = 0.1
# Each mode costs the samplers a proposal of its own.
_MAX_MODES = 10
# With dozens of components some move always gains a little, so the search must be cut off.
_MOVED_COMPONENTS = 30
# An sd, in steps of the rounding, below which the likelihood hardly changes.
_NARROWEST = 0.05
# So many values either side of the middle of a long column show its step as well as all of it does.
_BULK = 50_000


@dataclass(frozen=True)
class Ascent:
    """One run of EM."""

    start: np.ndarray
    state: np.ndarray
    objective: np.ndarray
    """The value at the start, and after each iteration."""
    floor: float
    """The smallest variance allowed."""

    @property
    def height(self) -> float:
        return float(self.objective[-1]) if math.isfinite(self.objective[-1]) else -math.inf


class Landscape:
    """One objective on one data set."""

    def __init__(self, model: Mixture, panels: Panels, objective: Objective, narrow: bool = False) -> None:
        """`narrow` lets a component lie within one step of rounded data, whose likelihood is bounded."""
        self.model, self.panels = model, panels
        self.prior = _objective_prior(model, objective)
        self._thorough = objective == "unconstrained"
        # The likelihood has no maximum at a spike, and only a variance of its own can make one.
        self._finds_spikes = objective != "likelihood" and "sigma2" in model.component_unknowns
        self.can_collapse = objective == "likelihood" and model.unknown_variances and not narrow
        self.floor = rounding_variance(panels) if self.can_collapse else 1e-300
        if narrow:
            self.floor = (_NARROWEST * panels.step) ** 2

    def ascend(
        self,
        data: Compressed,
        start: np.ndarray,
        floor: float = 0.0,
        iterations: int = MAX_ITERATIONS,
        tolerance: float = TOLERANCE,
    ) -> Ascent:
        """Run EM. If a variance collapses, run it again with a floor that the healthy components set."""
        floor = max(floor, self.floor)
        state, objective = start.copy(), np.empty(iterations + 1)
        if self.can_collapse:
            np.maximum(state[LOG_VARIANCE], math.log(floor), out=state[LOG_VARIANCE])
        points = data.nodes, data.weights, self.panels.step
        done = climb(points, state, self.prior, floor, tolerance, objective)
        if self.can_collapse and floor == self.floor and (raised := self._floor_after(state)) > floor:
            return self.ascend(data, start, raised, iterations, tolerance)
        return Ascent(start, state, objective[: done + 1], floor)

    def _floor_after(self, state: np.ndarray) -> float:
        """The likelihood grows without bound as a component closes on one value, or on a chance clump."""
        n = self.panels.tree["count"][0]
        parts = [(math.exp(v), n * math.exp(w)) for v, w in state[LOG_VARIANCE:].T.tolist()]
        above = [(variance, count) for variance, count in parts if variance > AT_THE_FLOOR * self.floor]
        healthy = [variance for variance, count in above if count >= HEALTHY_COUNT]
        if not above:
            return self.floor
        smallest = min(healthy) if healthy else max(above)[0]
        collapsed = len(above) < len(parts) or min(above)[0] < _COLLAPSED * smallest
        return smallest if collapsed else self.floor

    def peaks(self, within: float, starts: int | None = None) -> list[Ascent]:
        """The distinct maxima `within` so many nats of the highest, highest first."""
        sketch = self._sketch()
        found = self._scouted(sketch, starting_states(self.model, self.panels, starts))
        best = max(found, key=lambda ascent: ascent.height)
        for round_ in itertools.count():
            # The best fit may only need a small change: two labels swapped, or one component moved.
            moves = self._moves(best.state) if round_ * self.model.components < _MOVED_COMPONENTS else []
            changed = self._scouted(sketch, self._swaps(best.state) + moves)
            found += changed
            previous, best = best, max([best, *changed], key=lambda ascent: ascent.height)
            if best.height <= previous.height + _NEGLIGIBLE:
                break
        # A scout stops early and sees only the sketch, so it gets the benefit of the doubt.
        doubt = 2 * within + _SCOUT_ERROR + _SKETCH_ERROR * self.panels.tree["count"][0]
        data, rivals = self._refined(self._distinct(sketch, found, doubt))
        if max(ascent.height for ascent in rivals) < best.height - _SCOUT_ERROR:
            # The best scout was a spike on one of the sketch's nodes, and put the real peaks in its shade.
            data, rivals = self._refined(self._distinct(*self._refined(found, _RESCORING_ITERATIONS), doubt))
        return self._with_spikes(self._distinct(data, rivals, within), within)

    def _sketch(self) -> Compressed:
        """A few panels, with two more for each component."""
        return outline(self.panels, 4 + 2 * self.model.components)

    def _scouted(self, data: Compressed, starts: Iterable[np.ndarray]) -> list[Ascent]:
        return [self.ascend(data, start, 0.0, _SCOUT_ITERATIONS, _SCOUT_TOLERANCE) for start in starts]

    def _with_spikes(self, peaks: list[Ascent], within: float) -> list[Ascent]:
        """Add the maxima where components sit on tied values. No sketch shows those, so none is used."""
        for _ in range(self.model.components if self._finds_spikes else 0):
            best = peaks[0]
            if not (starts := spike_states(self.model, self.panels, best.state)):
                break
            data = compress(self.panels, np.array([best.state, *starts]))
            scouts = self._scouted(data, starts)
            data, rivals = self._refined(peaks + self._distinct(data, scouts, 2 * within + _SCOUT_ERROR))
            peaks = self._distinct(data, rivals, within)
            if peaks[0].height <= best.height + _NEGLIGIBLE:
                break
        return peaks

    def _refined(
        self, ascents: list[Ascent], iterations: int = MAX_ITERATIONS
    ) -> tuple[Compressed, list[Ascent]]:
        """Climb on, on data that are accurate there."""
        for _ in range(2):
            data = compress(self.panels, np.array([ascent.state for ascent in ascents]))
            ascents = [
                replace(self.ascend(data, old.state, old.floor, iterations), start=old.start)
                for old in ascents
            ]
        return data, ascents

    def _moves(self, state: np.ndarray) -> list[np.ndarray]:
        """Each component widened, and each moved to share the largest other one.

        Only for the samplers, since all of them start from these peaks and could miss one together.
        """
        states, size = [], self.model.components
        for k in range(size if self._thorough and size > 1 else 0):
            widened, moved = state.copy(), state.copy()
            sizes = state[LOG_WEIGHT] + state[LOG_VARIANCE] / 2
            host = int(np.where(np.arange(size) == k, -np.inf, sizes).argmax())
            mu, sd = state[MEAN, host], math.exp(state[LOG_VARIANCE, host] / 2)
            moved[MEAN, [k, host]] = mu - sd, mu + sd
            if self.model.unknown_weights:
                moved[LOG_WEIGHT, [k, host]] = np.logaddexp(*state[LOG_WEIGHT, [k, host]]) - math.log(2)
            if "sigma2" in self.model.component_unknowns:
                moved[LOG_VARIANCE, k] = state[LOG_VARIANCE, host]
                widened[LOG_VARIANCE, k] = state[LOG_VARIANCE].max() + 1
                states.append(widened)
            states.append(moved)
        return states

    def peaks_from(self, starts: np.ndarray) -> list[Ascent]:
        """The distinct maxima that these states climb to, however low."""
        sketch = self._sketch()
        return self._distinct(sketch, [self.ascend(sketch, start) for start in starts], math.inf)

    def _swaps(self, state: np.ndarray) -> list[np.ndarray]:
        kinds, states = self.model.kinds(), []
        for i, j in itertools.combinations(range(len(kinds)), 2):
            if kinds[i] != kinds[j]:
                order = np.arange(len(kinds))
                order[[i, j]] = j, i
                states.append(relabelled(self.model, state, order))
        return states

    def _distinct(self, data: Compressed, ascents: list[Ascent], within: float) -> list[Ascent]:
        """Two ascents reached the same maximum unless a valley lies between them."""
        ascents = sorted(ascents, key=lambda ascent: -ascent.height)
        kinds = self.model.kinds(["weights", "variances"])

        def joined(higher: Ascent, lower: Ascent) -> bool:
            order = np.empty(len(kinds), int)
            order[orders_by(higher.state[MEAN], kinds)] = orders_by(lower.state[MEAN], kinds)
            midway = (higher.state + lower.state[:, order]) / 2
            midway[LOG_WEIGHT] -= np.logaddexp.reduce(midway[LOG_WEIGHT])
            fit = log_likelihood(data.nodes, data.weights, self.panels.step, midway)
            return fit + log_prior(midway, self.prior) > lower.height - _NEGLIGIBLE

        kept = ascents[:1]
        for ascent in ascents[1:]:
            if len(kept) == _MAX_MODES or ascent.height < kept[0].height - within:
                break
            if not any(joined(other, ascent) for other in kept):
                kept.append(ascent)
        return kept


def rounding_variance(panels: Panels) -> float:
    """The variance of an error of rounding to the data's finest step."""
    middle = len(panels.values) // 2
    step = np.diff(panels.values[max(0, middle - _BULK) : middle + _BULK]).min()
    return float(max(step, panels.step, 1e-15 * np.ptp(panels.values[[0, -1]])) ** 2 / 12)


def _objective_prior(model: Mixture, objective: Objective) -> Prior:
    """Each objective is the log posterior under some, perhaps improper, prior."""
    prior = prior_of(model)
    parts = prior.components
    if objective == "likelihood":
        parts["gamma"], parts["lam"], parts["nu"], parts["beta"] = 1.0, 0.0, -2.0, 0.0
        return prior._replace(conjugate=False, log_constant=0.0)
    if objective == "posterior" and model.unknown_weights and parts["gamma"].min() < 1:
        raise InputError(
            f"With a concentration of {parts['gamma'].min():g}, under 1, the posterior has no mode: "
            "it grows without bound as a weight nears 0."
        )
    if objective == "unconstrained":  # the Jacobian multiplies by each weight and variance
        parts["gamma"] += 1
        parts["nu"] -= 2
    return prior
