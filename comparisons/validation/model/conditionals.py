"""The log density of the variables that a sampler stores, and how it changes when single elements move.

Elements that meet in no summand of the density can move at once, so a long vector of group effects, of
allocations or of a time series costs a few evaluations, not one for each element.
"""

from collections.abc import Collection, Iterator

import numpy as np
from scipy import sparse

from comparisons.validation.model.target import TargetModel, Variable
from comparisons.validation.values import Values, count, flat, only, take

type Pieces = dict[str, list[np.ndarray]]

# Groups and widths are found at so many points. More groups than this would save little.
_PROBED_POINTS, _MOST_GROUPS = 32, 12
# Up to this size, finding groups costs more than it saves.
_SHORT = 3
# Summing out takes a density for each label. With more, a climb is quicker.
_MOST_LABELS = 50


class StoredDensity:
    """The model's terms, with unstored allocations summed out. Other unstored variables must be filled in."""

    def __init__(self, target: TargetModel, stored: Collection[str], sample: Values) -> None:
        self.target = target
        self.depends = dict(target.depends)
        self.missing = [name for name in target.variables if name not in stored]
        self._summed: dict[str, tuple[str, list[str], np.ndarray]] = {}
        self.to_fill = [name for name in self.missing if not self._sum_out(name, sample)]

    def _sum_out(self, name: str, sample: Values) -> bool:
        target, variable = self.target, self.target.variables[name]
        terms = self.touching(name)
        if not variable.discrete or self._summed.keys() & terms:
            return False
        labels = np.unique(sample[name])
        shapes = {term.shape[1:] for term in target.elementwise_terms(sample, terms).values()}
        if len(labels) > _MOST_LABELS or (variable.shape and shapes != {variable.shape}):
            return False
        self._summed[terms[-1]] = name, terms, labels
        self.depends[terms[-1]] = frozenset().union(*map(self.depends.pop, terms)) - {name}
        return True

    def touching(self, name: str) -> list[str]:
        return [term for term, needs in self.depends.items() if name in needs]

    def knows_conditional(self, name: str) -> bool:
        """Is this variable's full conditional free of anything that must be filled in?"""
        terms = self.touching(name)
        return bool(terms) and all(self.depends[term].isdisjoint(self.to_fill) for term in terms)

    def pieces(self, values: Values, names: Collection[str] | None = None) -> Pieces:
        """Each term as the summands that it is made of."""
        return {
            name: [self._marginal(name, values)] if name in self._summed else self.target.pieces(values, name)
            for name in (self.depends if names is None else names)
        }

    def terms(self, values: Values, names: Collection[str] | None = None) -> Values:
        return totals(self.pieces(values, names))

    def _marginal(self, term: str, values: Values) -> np.ndarray:
        name, terms, labels = self._summed[term]
        shape = self.target.variables[name].shape
        evaluate = self.target.elementwise_terms if shape else self.target.terms
        settings = (np.broadcast_to(label, (count(values), *shape)) for label in labels)
        joint = [sum(evaluate(values | {name: setting}, terms).values()) for setting in settings]
        top = np.nan_to_num(np.max(joint, axis=0))
        return flat(top + np.log(sum(np.exp(part - top) for part in joint)))


def totals(pieces: Pieces) -> Values:
    return {name: np.sum([part.sum(axis=1) for part in parts], axis=0) for name, parts in pieces.items()}


class Neighbours:
    def __init__(self, density: StoredDensity, variable: Variable, sample: Values) -> None:
        self.variable, self._density = variable, density
        self.terms = density.touching(variable.name)
        self._needs = {name for term in self.terms for name in density.depends[term]}
        own = flat(sample[variable.name])
        self.lowest, self.highest = own.min(), own.max()
        """A discrete element moves only within these, since a label out of range spoils the whole point."""
        probed = take(sample, slice(_PROBED_POINTS))
        spread = np.median(np.abs(np.diff(own, axis=0))) if variable.kind == "real" else 1.0
        self.widths = np.full(variable.size, 1.0 if variable.discrete else 1e-3 * (spread or 1.0))
        """About a tenth of each element's conditional sd, on the scale on which it moves."""
        self.groups = next(filter(None, (self._grouped(probed, g) for g in self._groupings())), [])
        self.turns = len(self.groups) or variable.size
        """The evaluations in which every element moves once."""
        if not variable.discrete:
            self.widths = self._tenth_of_an_sd(probed)

    def movers(self, turn: int, firsts: np.ndarray) -> np.ndarray:
        """Which elements move in this turn, at each point. Without groups, they count on from `firsts`."""
        if self.groups:
            return np.broadcast_to(self.groups[turn][0], (len(firsts), self.variable.size))
        return np.equal.outer((firsts + turn) % self.variable.size, np.arange(self.variable.size))

    def here(self, values: Values) -> Pieces:
        return self._density.pieces(values, self.terms)

    def change(self, values: Values, here: Pieces, turn: int, steps: np.ndarray) -> np.ndarray:
        """Shaped (point, element): the change in log density from each element's own step."""
        moved, log_jacobian, possible = self.moved(values[self.variable.name], steps)
        there = self.here(only(values, self._needs) | {self.variable.name: moved})
        if self.groups:
            change = self._differences(here, there) @ self.groups[turn][1]
        else:
            before, after = totals({term: here[term] for term in self.terms}), totals(there)
            change = np.sum([after[term] - before[term] for term in self.terms], axis=0)[:, None]
        return np.where(possible, change + log_jacobian, -np.inf)

    def either_side(self, values: Values, here: Pieces, turn: int, movers: np.ndarray) -> list[np.ndarray]:
        """The change when the movers go up by their width, and when they go down."""
        return [self.change(values, here, turn, sign * movers * self.widths) for sign in (1, -1)]

    def moved(self, values: np.ndarray, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Move on the scale on which the support has no edge. Also the log Jacobian, and which could move."""
        old, kind = flat(values), self.variable.kind
        possible, log_jacobian = np.ones((1, 1), dtype=bool), np.zeros((1, 1))
        if kind == "discrete":
            new = old + steps
            possible = (np.minimum(old, new) >= self.lowest) & (np.maximum(old, new) <= self.highest)
            new = np.where(possible, new, old)
        elif kind == "real":
            new = old + steps
        else:
            # The value's share of 1 grows by exp(step) against the rest.
            new, log_total = old * np.exp(steps), np.log1p(old * np.expm1(steps))
            power = {"positive": 0, "probability": 2}.get(kind, values.shape[-1])
            log_jacobian = steps - power * log_total if power else steps
        new = new.reshape(values.shape)
        if kind == "probability":
            new = new / np.exp(log_total).reshape(values.shape)
        elif kind == "simplex":
            new = new / new.sum(axis=-1, keepdims=True)
        return new, log_jacobian, possible

    def _differences(self, here: Pieces, there: Pieces) -> np.ndarray:
        pairs = (pair for term in self.terms for pair in zip(here[term], there[term], strict=False))
        return np.hstack([after - before for before, after in pairs])

    def _groupings(self) -> Iterator[np.ndarray]:
        """A group for each element: all in one; by place along an axis; every second, third and fourth."""
        variable, index = self.variable, np.arange(self.variable.size)
        if variable.size > _SHORT:
            places = np.unravel_index(index, variable.shape)[::-1]
            strided = [0 * index, *places, *(index % k for k in (2, 3, 4))]
            ways = places[:1] if variable.kind == "simplex" else strided
            yield from (way for way in ways if way.max() + 1 < min(variable.size, _MOST_GROUPS + 1))

    def _grouped(self, probed: Values, grouping: np.ndarray) -> list[tuple[np.ndarray, sparse.csr_array]]:
        """For each group its members, and which of them owns each summand. Empty if two share one.

        A summand with one owner responds to exactly one half of each split of the group by a binary digit,
        and those halves spell the owner.
        """
        name, here, size = self.variable.name, self.here(probed), self.variable.size
        steps = self.widths * np.where(self.variable.discrete & (flat(probed[name]) >= self.highest), -1, 1)

        def responds(members: np.ndarray) -> np.ndarray:
            there = self.here(probed | {name: self.moved(probed[name], steps * members)[0]})
            return (np.nan_to_num(self._differences(here, there)) != 0).any(axis=0)

        groups = []
        for members in np.equal.outer(np.unique(grouping), grouping):
            touched = responds(members)
            owner = np.zeros(len(touched), dtype=int)
            for digit in range((size - 1).bit_length()):
                is_set = (np.arange(size) >> digit & 1).astype(bool)
                ones, zeros = responds(members & is_set), responds(members & ~is_set)
                if ((ones == zeros) & touched).any():
                    return []
                owner += ones << digit
            rows = np.flatnonzero(touched)
            owners = sparse.csr_array((np.ones(len(rows)), (rows, owner[rows])), (len(touched), size))
            groups.append((members, owners))
        return groups

    def _tenth_of_an_sd(self, probed: Values) -> np.ndarray:
        here, turns = self.here(probed), min(self.turns, _MOST_GROUPS)
        curvatures = np.zeros((count(probed), self.variable.size))
        for turn in range(turns):
            movers = self.movers(turn, np.arange(count(probed)) * turns)
            bend = np.abs(np.add(*self.either_side(probed, here, turn, movers)))
            curvatures += np.where(movers & np.isfinite(bend), bend, 0)
        known = np.ma.masked_equal(curvatures, 0)
        curvature = np.ma.median(known, axis=0).filled(np.median(known.compressed()) if known.count() else 0)
        return self.widths * np.clip(0.1 / np.sqrt(curvature + 1e-300), 1e-6, 1e3 if known.count() else 10)
