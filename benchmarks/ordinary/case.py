"""One ordinary sampler, and the forms in which it may be handed over."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np


@dataclass(frozen=True)
class Case:
    make: Callable
    """Takes a generator and the options. Gives the model, a step, and where its user would start it."""
    form: str
    """step, loop (which takes a start and a burn-in), or own start."""
    options: dict = field(default_factory=dict)

    @property
    def name(self):
        options = ", ".join(f"{key} {value}" for key, value in self.options.items())
        return f"{self.make.__name__.replace('_', ' ')}{f' ({options})' if options else ''}: {self.form}"

    def arguments(self, seed):
        model, step, first = self.make(np.random.default_rng(seed), **self.options)

        def loop(data, start, rng, n_iter=5_000, burn_in=200):
            state, rows = dict(start), {name: [] for name in first}
            for _ in range(burn_in + n_iter):
                state |= step(state, data, rng)
                for name, column in rows.items():
                    column.append(state[name])
            return {name: np.array(column[burn_in:]) for name, column in rows.items()}

        def own_start(data, rng, n_iter=5_000):
            return loop(data, first, rng, n_iter, burn_in=0)

        forms = {"step": {"step": step}, "loop": {"run": loop}, "own start": {"run": own_start}}
        return {"model": model} | forms[self.form]


def case(make, form="step", **options):
    return Case(make, form, options)


def walk(log_density, x, size, rng):
    """One random-walk Metropolis step."""
    proposal = x + size * rng.normal(size=np.shape(x))
    return proposal if -rng.exponential() < log_density(proposal) - log_density(x) else x


def log_walk(log_density, x, size, rng):
    """The same on the log scale, for a positive value."""
    return np.exp(walk(lambda u: log_density(np.exp(u)) + np.sum(u), np.log(x), size, rng))


def normal_by_precision(precision, shift, rng):
    """A draw from N(precision^-1 shift, precision^-1)."""
    root = np.linalg.cholesky(precision)
    return np.linalg.solve(root.T, np.linalg.solve(root, shift) + rng.normal(size=len(shift)))
