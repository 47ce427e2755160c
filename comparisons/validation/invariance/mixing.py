"""Does the sampler get anywhere? One that stays put leaves every law unchanged."""

from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from comparisons.draws.names import split_name
from comparisons.validation.invariance.impossible_values import Fault
from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.scores import conditional_scores
from comparisons.validation.model.values import Values, Variable, count, flat, row_count, spread_out, take
from comparisons.validation.samplers.loop import Loop
from comparisons.validation.samplers.protocol import Stopped

_DECORRELATED = 0.5
# Within a chain even a random walk looks decorrelated, at lags that come near the chain's length.
_LENGTH_PER_LAG = 16
_FAR_STARTS = 24
_SELDOM = 0.02
_MOST_RANKED = 4_000_000


@dataclass(frozen=True)
class Mixing:
    lag: int
    """Transitions after which a state is mostly forgotten, or the longest that could be judged."""
    correlation: float
    slowest: str
    prior_pull: dict[str, float]
    """For each variable, how far its prior term moves the posterior, in sd."""
    starts: Values
    rows: Values

    @property
    def seldom_moves(self) -> bool:
        rows = self.rows[split_name(self.slowest)[0] if self.slowest not in self.rows else self.slowest]
        return bool((np.diff(rows, axis=1) != 0).mean() < _SELDOM)

    @property
    def mixes(self) -> bool:
        return self.correlation <= _DECORRELATED


def watch(trial: Trial, chains: int, length: int, warmup: int = 0) -> Mixing:
    """Run a few whole chains. Raises a Fault if they cannot reach the whole posterior."""
    sampler = trial.sampler
    starts, rows = trial.chains(trial.draw(chains), warmup + length if sampler.takes_start else 2 * length)
    variables = [elements.variable for elements in trial.quantities.elements.values()]
    if isinstance(sampler, Loop) and row_count(rows) > 16:
        rows = take(rows, (slice(None), slice(1, None)))
        for variable in (v for v in variables if sampler.takes_start or not v.discrete):
            _refuse_identical_rows(variable, starts[variable.name], rows[variable.name])
    unsettled = min(warmup, row_count(rows) // 2) if sampler.takes_start else row_count(rows) // 2
    rows = take(rows, (slice(None), slice(unsettled, None)))
    series = {v: rows[v.name].reshape(chains, -1, v.size) for v in variables}
    free = {v: x for v, x in series.items() if v.name in trial.target.variables}
    stuck = [element for v, x in free.items() for element in _stuck(trial, v, x, starts)]
    _refuse_moves_in_a_plane(trial, free)
    lags = [
        lag
        for power in range(24)
        if (lag := round(2 ** (power / 2))) <= max(1, row_count(rows) // _LENGTH_PER_LAG)
    ]
    curves = {
        name: curve for v, x in series.items() for name, curve in _autocorrelations(trial, v, x, lags).items()
    }
    curves |= dict.fromkeys(stuck, np.ones(len(lags)))
    if not curves or row_count(rows) < _LENGTH_PER_LAG:
        return Mixing(1, 1.0, next(iter(rows)), {}, starts, rows)
    worst = np.max(list(curves.values()), axis=0)
    at = int(np.argmax(worst <= _DECORRELATED)) if worst.min() <= _DECORRELATED else len(lags) - 1
    slowest = max(curves, key=lambda name: curves[name][at])
    return Mixing(
        lags[at], max(0.0, float(worst[at])), slowest, _prior_pull(trial, starts, rows), starts, rows
    )


def _refuse_identical_rows(variable: Variable, starts: np.ndarray, rows: np.ndarray) -> None:
    left_start = flat(~np.isclose(rows[:, 0], starts, 1e-12, 0)).any(axis=1)
    if (rows == rows[:, :1]).all() and left_start.sum() >= max(3, len(rows) // 2):
        raise Fault(
            f"stores the same `{variable.name}` in every row",
            "Usual causes: a state that is stored without a copy, so that every row is the one "
            "array that the "
            "loop goes on changing (store x.copy()); a variable that is set once and never drawn.",
            variable.name,
        )


def _varies(trial: Trial, variable: Variable) -> np.ndarray:
    return trial.quantities.elements[variable.name].varies


def _stuck(trial: Trial, variable: Variable, series: np.ndarray, starts: Values) -> list[str]:
    """The elements that should have moved and did not. Raises once they have had every chance."""
    first = flat(starts[variable.name])[:, None]
    still = np.flatnonzero(np.isclose(series, first, 1e-12, 0).all(axis=(0, 1)) & _varies(trial, variable))
    chances = np.ones(len(still))
    if variable.discrete and len(still):
        # The data can pin a label down, and then a right sampler does not move it either.
        chances = _chances_to_move(trial, variable, starts)[still]
        still = still[chances > 0.02]
    transitions = series.shape[0] * series.shape[1]
    had_chances = series.shape[1] >= 200 and transitions * chances.max(initial=0) > 20 * trial.target.unknowns
    if len(still) and had_chances and not _leaves_bad_states(trial, variable, still[0]):
        name = variable.name if np.isclose(series, first, 1e-12, 0).all() else variable.element(still[0])
        raise Fault(
            f"never moves `{name}`: not once in {transitions:,} transitions",
            "Usual causes: the new value is not returned, or goes under another name; a loop that stops one "
            "short; a ratio that is NaN, so that every proposal is rejected.",
            variable.name,
            certain=False,
        )
    return [variable.element(int(index)) for index in still]


def _chances_to_move(trial: Trial, variable: Variable, starts: Values) -> np.ndarray:
    """How often a right sampler would take each discrete element to a neighbouring value."""
    quantities = trial.quantities
    near, values = quantities.elements[variable.name].near, quantities.completed(starts)
    if near is None or not quantities.density.knows_conditional(variable.name):
        return np.zeros(variable.size)
    _, surprise = conditional_scores(near, values, near.here(values), near.turns)
    return np.asarray(1 - np.exp(-surprise).mean(axis=0))


def _leaves_bad_states(trial: Trial, variable: Variable, element: int) -> bool:
    """Steps far too large are all rejected within the posterior, but not from far outside it."""
    near, points = trial.starts.moves.neighbours.get(variable.name), trial.draw(_FAR_STARTS)
    if near is None:
        return False
    reach = np.geomspace(1, 1e5 if variable.kind == "real" else 1e2, _FAR_STARTS)[:, None] * near.widths
    steps = reach * trial.settings.next_rng().normal(size=reach.shape)
    points[variable.name] = near.moved(points[variable.name], steps.round() if variable.discrete else steps)[
        0
    ]
    points = trial.target.typed(take(points, np.isfinite(trial.target.log_density(points))))
    for index in range(count(points)):
        rows = trial.sampler(trial.task(take(points, [index]), _FAR_STARTS))
        start = points[variable.name][index].flat[element]
        if not isinstance(rows, Stopped) and not np.isclose(
            rows[variable.name].flat[element], start, 1e-12, 0
        ):
            return True
    return False


def _refuse_moves_in_a_plane(trial: Trial, series: dict[Variable, np.ndarray]) -> None:
    """Every element can move, and yet some combination of them stay as it was."""
    continuous = {v: x[..., spread_out(v.size, 20)] for v, x in series.items() if not v.discrete}
    for logs in (False, True) if continuous else ():
        moves, free = [], []
        for variable, x in continuous.items():
            sample = flat(trial.starts.sample[variable.name])[:, spread_out(variable.size, 20)]
            scale = np.log if logs and variable.kind == "positive" else np.asarray
            moves.append(np.diff(scale(variable.off_the_edge(x)), axis=1).reshape(-1, x.shape[-1]))
            free.append(np.diff(scale(variable.off_the_edge(sample)), axis=0))
        owners = [variable.name for variable, x in continuous.items() for _ in range(x.shape[-1])]
        made, possible = np.hstack(moves), np.hstack(free)
        often = np.count_nonzero(made, axis=0) >= 50 + 3 * len(owners)
        fixed, fixed_by_model = _fixed_directions(made[:, often]), _fixed_directions(possible[:, often])
        if len(fixed) > len(fixed_by_model):
            weights = (fixed**2).sum(axis=0) - (fixed_by_model**2).sum(axis=0)
            names = list(dict.fromkeys(np.array(owners)[often][weights > 1e-3].tolist()))
            raise Fault(
                f"moves the elements of {' and '.join(f'`{name}`' for name in names)} in lockstep, so that "
                "most of the posterior is out of its reach",
                "Usual cause: one random number added to a whole vector, as in x + rng.normal(0, step). "
                "Draw one for each element, with size=.",
                names[0],
            )


def _fixed_directions(moves: np.ndarray) -> np.ndarray:
    moves = moves[np.abs(moves).sum(axis=1) > 0]
    if min(moves.shape) < 2:
        return np.empty((0, moves.shape[1]))
    moves = moves / (np.quantile(np.abs(moves), 0.99, axis=0) + 1e-3 * np.abs(moves).max(axis=0) + 1e-300)
    _, lengths, directions = np.linalg.svd(
        moves / np.abs(moves).max(axis=1, keepdims=True), full_matrices=False
    )
    return directions[lengths < 1e-8 * lengths[0]]


def _autocorrelations(trial: Trial, variable: Variable, series: np.ndarray, lags: list[int]) -> Values:
    """The correlation of ranks at each lag, within a chain, averaged over the chains."""
    watched = spread_out(variable.size, max(50, _MOST_RANKED // series[..., 0].size))
    watched = watched[_varies(trial, variable)[watched]]
    ranks = rankdata(series[..., watched], axis=1)
    variance = ranks.var(axis=1)
    steps = np.array([((ranks[:, lag:] - ranks[:, :-lag]) ** 2).mean(axis=1) for lag in lags])
    correlation = 1 - steps / (2 * np.where(variance > 0, variance, 1))
    if variable.discrete:  # Chains in which the data pin it down say nothing.
        return {variable.name: correlation[:, variance > 0].mean(axis=1)} if variance.any() else {}
    return dict(zip(map(variable.element, watched), correlation.mean(axis=1).T, strict=True))


def _prior_pull(trial: Trial, starts: Values, rows: Values) -> dict[str, float]:
    """Dropping a term tilts the posterior by that term's sd within it."""
    density = trial.quantities.density
    known = (name for name, needs in density.depends.items() if needs.isdisjoint(density.to_fill))
    names = [name for name in known if name in trial.target.variables]
    states = {name: array[:, spread_out(row_count(rows), 64)] for name, array in rows.items()}
    pulls = {}
    for name, term in density.terms(trial.row_by_row(starts, states), names).items():
        variances = term.reshape(count(starts), -1).var(axis=1)
        # Within a chain a flat prior is constant, and then there is nothing to drop.
        if variances.max() > 1e-22 * np.abs(term).max() ** 2:
            pulls[name] = float(np.sqrt(np.minimum(variances, np.quantile(variances, 0.9)).mean()))
    return pulls
