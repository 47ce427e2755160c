"""Does the sampler get anywhere? One that stays put leaves every law unchanged."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata

from comparisons.validation.invariance.trial import Trial
from comparisons.validation.model.scores import conditional_scores
from comparisons.validation.model.target import Variable
from comparisons.validation.samplers.protocol import Fault
from comparisons.validation.values import Values, count, flat, quoted, row_count, spread_out, take, unmoved

# A state counts as forgotten once its correlation with the start has fallen to this.
_DECORRELATED = 0.5
# Within a chain even a random walk looks decorrelated, at lags that come near the chain's length.
_LENGTH_PER_LAG = 16
# An element that never moved is tried from so many states, up to so many of its widths away, by its kind.
_FAR_STARTS, _FAR_IF_REAL, _FAR_IN_LOGS = 24, 1e5, 1e2
# A smaller share of transitions that move is next to none.
_SELDOM = 0.02
# Standing still is a fault in chains of this length, where a right sampler would move each unknown so often.
_LONG_ENOUGH, _MISSED_MOVES = 200, 20
# A combination of elements is fixed if it moves by less than this share of the freest one. That shows
# only after so many moves beyond three an element. An element with the last weight in it is named.
_FIXED, _SPARE_MOVES, _PART_OF_IT = 1e-8, 50, 1e-3
# Ranking more numbers than this would take longer than the chains did.
_MOST_RANKED = 4_000_000
# A term whose sd is under this share of its size varies only by rounding.
_ROUNDING = 1e-11
_NO_COPY = (
    "Usual causes: a state that is stored without a copy, so that every row is the one array that the "
    "loop goes on changing (store x.copy()); a variable that is set once and never drawn."
)
_NEVER_MOVES = (
    "Usual causes: the new value is not returned, or goes under another name; a loop that stops one "
    "short; a ratio that is NaN, so that every proposal is rejected."
)
_LOCKSTEP = (
    "Usual cause: one random number added to a whole vector, as in x + rng.normal(0, step). "
    "Draw one for each element, with size=."
)

type _Curves = Iterable[tuple[tuple[str, str], np.ndarray]]
"""A variable and its element, with a correlation at each lag."""


@dataclass(frozen=True)
class Mixing:
    starts: Values
    rows: Values
    variable: str
    slowest: str
    """The element of that variable which keeps its start longest."""
    lag: int = 1
    """Transitions after which a state is mostly forgotten, or the longest that could be judged."""
    correlation: float = 1.0

    @property
    def seldom_moves(self) -> bool:
        return bool((np.diff(self.rows[self.variable], axis=1) != 0).mean() < _SELDOM)

    @property
    def mixes(self) -> bool:
        return self.correlation <= _DECORRELATED


def watch(trial: Trial, chains: int, length: int, warmup: int = 0) -> Mixing:
    """Run a few whole chains. Raises a Fault if they cannot reach the whole posterior.

    The trial learns from them how far each prior pulls.
    """
    sampler = trial.sampler
    starts, rows = trial.chains(trial.draw(chains), warmup + length if sampler.takes_start else 2 * length)
    variables = [elements.variable for elements in trial.quantities.elements.values()]
    if sampler.stores_rows and row_count(rows) > _LENGTH_PER_LAG:
        rows = take(rows, np.s_[:, 1:])
        for variable in (v for v in variables if sampler.takes_start or not v.discrete):
            _refuse_identical_rows(variable, starts[variable.name], rows[variable.name])
    unsettled = min(warmup, row_count(rows) // 2) if sampler.takes_start else row_count(rows) // 2
    rows = take(rows, np.s_[:, unsettled:])
    series = {v: rows[v.name].reshape(chains, -1, v.size) for v in variables}
    free = {v: x for v, x in series.items() if v.name in trial.target.variables}
    stuck = [(v.name, element) for v, x in free.items() for element in _stuck(trial, v, x, starts)]
    _refuse_moves_in_a_plane(trial, free)
    lags = np.round(2 ** (np.arange(24) / 2)).astype(int)
    lags = lags[lags <= max(1, row_count(rows) // _LENGTH_PER_LAG)]
    curves = dict(pair for v, x in series.items() for pair in _autocorrelations(trial, v, x, lags))
    curves |= dict.fromkeys(stuck, np.ones(len(lags)))
    if not curves or row_count(rows) < _LENGTH_PER_LAG:
        return Mixing(starts, rows, next(iter(rows)), next(iter(rows)))
    worst = np.max(list(curves.values()), axis=0)
    at = int(np.argmax(worst <= _DECORRELATED)) if worst.min() <= _DECORRELATED else len(lags) - 1
    name, slowest = max(curves, key=lambda element: curves[element][at])
    trial.prior_pull = _prior_pull(trial, starts, rows)
    return Mixing(starts, rows, name, slowest, int(lags[at]), max(0.0, float(worst[at])))


def _refuse_identical_rows(variable: Variable, starts: np.ndarray, rows: np.ndarray) -> None:
    left_start = flat(~unmoved(rows[:, 0], starts)).any(axis=1)
    if (rows == rows[:, :1]).all() and left_start.sum() >= max(3, len(rows) // 2):
        raise Fault(f"stores the same `{variable.name}` in every row", _NO_COPY, variable.name)


def _stuck(trial: Trial, variable: Variable, series: np.ndarray, starts: Values) -> list[str]:
    """The elements that should have moved and did not. Raises once they have had every chance."""
    stayed = unmoved(series, flat(starts[variable.name])[:, None]).all(axis=(0, 1))
    still = np.flatnonzero(stayed & trial.quantities.elements[variable.name].varies)
    chances = np.ones(len(still))
    if variable.discrete and len(still):
        # The data can pin a label down, and then a right sampler does not move it either.
        chances = _chances_to_move(trial, variable, starts)[still]
        still = still[chances > _SELDOM]
    transitions = series.shape[0] * series.shape[1]
    had_chances = transitions * chances.max(initial=0) > _MISSED_MOVES * trial.target.unknowns
    had_chances &= series.shape[1] >= _LONG_ENOUGH
    if len(still) and had_chances and not _leaves_bad_states(trial, variable, still[0]):
        name = variable.name if stayed.all() else variable.element(still[0])
        problem = f"never moves `{name}`: not once in {transitions:,} transitions"
        raise Fault(problem, _NEVER_MOVES, variable.name, certain=False)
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
    name, points = variable.name, trial.draw(_FAR_STARTS)
    if (near := trial.starts.moves.neighbours.get(name)) is None:
        return False
    reach = np.geomspace(1, _FAR_IF_REAL if variable.kind == "real" else _FAR_IN_LOGS, _FAR_STARTS)
    steps = reach[:, None] * near.widths * trial.settings.next_rng().normal(size=(_FAR_STARTS, variable.size))
    points[name] = near.moved(points[name], steps.round() if variable.discrete else steps)[0]
    points = trial.target.typed(take(points, np.isfinite(trial.target.log_density(points))))
    for index in range(count(points)):
        rows = trial.sampler.attempt(trial.task(take(points, [index]), _FAR_STARTS))
        if rows and not unmoved(rows[name].flat[element], points[name][index].flat[element]):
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
        often = np.count_nonzero(made, axis=0) >= _SPARE_MOVES + 3 * len(owners)
        fixed, fixed_by_model = _fixed_directions(made[:, often]), _fixed_directions(possible[:, often])
        if len(fixed) > len(fixed_by_model):
            weights = (fixed**2).sum(axis=0) - (fixed_by_model**2).sum(axis=0)
            names = list(dict.fromkeys(np.array(owners)[often][weights > _PART_OF_IT].tolist()))
            problem = f"moves the elements of {quoted(names)} in lockstep"
            raise Fault(f"{problem}, so that most of the posterior is out of its reach", _LOCKSTEP, names[0])


def _fixed_directions(moves: np.ndarray) -> np.ndarray:
    moves = moves[np.abs(moves).sum(axis=1) > 0]
    if min(moves.shape) < 2:
        return np.empty((0, moves.shape[1]))
    moves = moves / (np.quantile(np.abs(moves), 0.99, axis=0) + 1e-3 * np.abs(moves).max(axis=0) + 1e-300)
    moves /= np.abs(moves).max(axis=1, keepdims=True)
    _, lengths, directions = np.linalg.svd(moves, full_matrices=False)
    return directions[lengths < _FIXED * lengths[0]]


def _autocorrelations(trial: Trial, variable: Variable, series: np.ndarray, lags: np.ndarray) -> _Curves:
    """The correlation of ranks at each lag, within a chain, averaged over the chains."""
    name, watched = variable.name, spread_out(variable.size, max(50, _MOST_RANKED // series[..., 0].size))
    watched = watched[trial.quantities.elements[name].varies[watched]]
    ranks = rankdata(series[..., watched], axis=1)
    variance = ranks.var(axis=1)
    steps = np.array([((ranks[:, lag:] - ranks[:, :-lag]) ** 2).mean(axis=1) for lag in lags])
    correlation = 1 - steps / (2 * np.where(variance > 0, variance, 1))
    if variable.discrete:  # Chains in which the data pin it down say nothing.
        return [((name, name), correlation[:, variance > 0].mean(axis=1))] if variance.any() else []
    elements = [(name, variable.element(index)) for index in watched]
    return zip(elements, correlation.mean(axis=1).T, strict=True)


def _prior_pull(trial: Trial, starts: Values, rows: Values) -> dict[str, float]:
    """Dropping a term tilts the posterior by that term's sd within it."""
    density = trial.quantities.density
    known = (name for name, needs in density.depends.items() if needs.isdisjoint(density.to_fill))
    names = [name for name in known if name in trial.target.variables]
    states = take(rows, np.s_[:, spread_out(row_count(rows), 64)])
    pulls = {}
    for name, term in density.terms(trial.row_by_row(starts, states), names).items():
        variances = term.reshape(count(starts), -1).var(axis=1)
        # Within a chain a flat prior is constant, and then there is nothing to drop.
        if variances.max() > (_ROUNDING * np.abs(term).max()) ** 2:
            pulls[name] = float(np.sqrt(np.minimum(variances, np.quantile(variances, 0.9)).mean()))
    return pulls
