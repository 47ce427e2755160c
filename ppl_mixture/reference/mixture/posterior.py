"""A mixture's log posterior as `pymc_model` declares it: what the references sample and the judge uses."""

import math
import threading
from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np
import pytensor
import pytensor.tensor as pt
from pymc.logprob.utils import ParameterValueError
from pymc.pytensorf import extract_obs_data
from pytensor.compile import Mode
from pytensor.graph import graph_replace

from ppl_mixture.prepare.compression import CHECKED_DRAWS, Checked, Compressed, Draws, FinerRows
from ppl_mixture.prepare.problem import Problem
from ppl_mixture.reference.machine_code import without_gil
from ppl_mixture.reference.mixture import declaration
from ppl_mixture.reference.mixture.formula import Formula, Standardised, Tensors, derive, log_densities
from ppl_mixture.support.labels import orders_by, reordered
from ppl_mixture.support.progress import progress

# So many terms of the likelihood at a time stay in the processor's cache.
_TERMS_AT_ONCE = 100_000
# With more terms than this in all, compiling the density takes less time than NumPy would.
_COMPILED_FROM = 1e8
# Long data are checked at fewer draws: at as many as have this many terms in all, which takes 20 ms.
_CHECKED_TERMS = 500_000
# A weight below this has underflowed. It is stored as a larger one, and so with another density.
_UNDERFLOWED = 1e-299
# Two log densities that are this close, for their size, differ only by the order of their sums.
_SAME = 1e-11
_ONE_AT_A_TIME = threading.Lock()


class DeclaredPosterior:
    """Get one from `posterior_of`. Draws are given by name, with one axis in front of each unknown's own."""

    def __init__(self, problem: Problem) -> None:
        self._problem, self._model, self._x = proxy(problem), problem.model, problem.x
        self.declared = declaration.pymc_model(problem.model, problem.x)
        transforms = {rv.name: self.declared.rvs_to_transforms[rv] for rv in self.declared.free_RVs}
        if set(transforms) != set(problem.model.unknowns):
            raise RuntimeError(f"pymc_model declares {list(transforms)}, and not {problem.model.unknowns}.")
        # The rows that the density is given are the problem's, compressed, and not the declaration's own.
        observed = [extract_obs_data(self.declared.rvs_to_values[rv]) for rv in self.declared.observed_RVs]
        if len(observed) != 1 or not np.array_equal(observed[0], problem.x):
            raise RuntimeError("pymc_model must observe the data as they are, in one variable.")
        sample = problem.x[:: math.ceil(len(problem.x) / _TERMS_AT_ONCE)]
        in_units_of_data = Standardised(sample.mean(), sample.std() or np.float64(1.0))
        self.transforms = {name: transform or in_units_of_data for name, transform in transforms.items()}
        self.simplexes = [name for name, transform in self.transforms.items() if transform.name == "simplex"]
        self.formula, self.numbers = derive(self.declared, self.transforms)

    def graphs(self, values: Tensors, data: Compressed) -> list[Any]:
        """The log prior and the log likelihood, for a `pm.Model` that has these `values`."""
        formula, (rows, counts) = self.formula, map(pytensor.shared, (data.nodes, data.weights))
        graphs = [formula.log_prior(values), formula.log_likelihood(values, rows, counts)]
        numbers = pytensor.shared(self.numbers, shape=self.numbers.shape)
        return list(graph_replace(graphs, {formula.numbers: numbers}, strict=False))

    def log_posteriors(self, draws: Draws) -> np.ndarray:
        """Of draws from any program, within the support. The data are compressed to suit them."""
        draws = {name: values.astype(float) for name, values in draws.items()}
        for name in self.simplexes:  # the program may have rounded them
            draws[name] = (draws[name] / draws[name].sum(axis=-1, keepdims=True)).clip(_UNDERFLOWED)

        def evaluate(data: Compressed) -> np.ndarray:
            often = draws["mu"].size * len(data.nodes) > _COMPILED_FROM
            finer = self._problem.finer_rows(data, draws)
            return np.asarray(self.log_densities(draws, data, finer, often).sum(axis=0))

        near = {name: values[self._problem.draws_to_check(draws)] for name, values in draws.items()}
        check = partial(self.check, draws, extremes=False)
        return self._problem.guarded(evaluate, check, near)[0]

    def log_densities(
        self, draws: Draws, data: Compressed, finer: Iterable[FinerRows] = (), often: bool = False
    ) -> np.ndarray:
        """The log priors and the log likelihoods, as two rows. A positive unknown may come as `log_NAME`.

        `finer` amends the data for some of the draws. Only what is called `often` repays a compilation.
        """
        found = self._evaluate(draws, data.nodes[None], data.weights[None], often)
        for which, rows, counts in finer:
            chosen = {name: values[which] for name, values in draws.items()}
            found[1] += np.bincount(which, self._evaluate(chosen, rows, counts, often)[1], found.shape[1])
        return np.where(np.isnan(found), -np.inf, found)

    def _evaluate(self, draws: Draws, rows: np.ndarray, counts: np.ndarray, often: bool) -> np.ndarray:
        function, arrays = _function(self.formula, tuple(draws), often), list(draws.values())
        found = np.empty((2, len(arrays[0])))
        arrays += [np.broadcast_to(part, (found.shape[1], *part.shape[1:])) for part in (rows, counts)]
        step = math.ceil(_TERMS_AT_ONCE / (rows.shape[1] * self._model.components))
        for start in range(0, found.shape[1], step):
            found[:, start : start + step] = function(
                self.numbers, *(a[start : start + step] for a in arrays)
            )
        return found

    @cached_property
    def kinds(self) -> np.ndarray:
        """As `Mixture.kinds`, but two components are alike only if the declaration treats them alike too."""
        kinds = self._model.kinds()
        for k, described in enumerate(kinds.copy()):
            earlier = np.unique(kinds[:k][self._model.kinds()[:k] == described])
            kinds[k] = next((j for j in earlier if self._unchanged_by_swapping(j, k).all()), k)
        return kinds

    @cached_property
    def labels_change_likelihood(self) -> bool:
        return not all(self._unchanged_by_swapping(0, k)[1] for k in range(1, self._model.components))

    def _unchanged_by_swapping(self, j: int, k: int) -> np.ndarray:
        """For the prior, and for the likelihood of some data, at a point where all components differ."""
        orders = np.tile(np.arange(self._model.components), (2, 1))
        orders[1, [j, k]] = k, j
        start = self._problem.starts_by_name(1, np.random.default_rng(0))
        twice = {name: np.repeat(values, 2, axis=0) for name, values in start.items()}
        rows = self._x[None, :: math.ceil(len(self._x) * self._model.components / _TERMS_AT_ONCE)]
        swapped = reordered(twice, self._model.component_unknowns, orders)
        before, after = self._evaluate(swapped, rows, np.ones(rows.shape[:2]), often=False).T
        return np.asarray(np.isclose(before, after, rtol=_SAME, atol=_SAME))

    def ordered(self, draws: Draws) -> dict[str, np.ndarray]:
        """With like components ordered by mean."""
        return reordered(draws, self._model.component_unknowns, orders_by(draws["mu"], self.kinds))

    def check(self, draws: Draws, lp: np.ndarray, extremes: bool = True) -> Checked:
        """Set a run's `lp` beside PyMC's own graph on all the data, at some of its draws.

        The draws have the axes of `lp` in front. `extremes` adds those where compression may fail.
        """
        flat = {name: draws[name].reshape(lp.size, *draws[name].shape[lp.ndim :]) for name in self.transforms}
        rows = np.arange(lp.size)
        for name in self.simplexes:
            rows = rows[flat[name][rows].min(axis=1) > _UNDERFLOWED]
        if len(rows):
            count = min(math.ceil(_CHECKED_TERMS / (len(self._x) * self._model.components)), CHECKED_DRAWS)
            usable = {name: values[rows] for name, values in flat.items()}
            spaced = slice(None, None, math.ceil(len(rows) / count))
            rows = rows[self._problem.draws_to_check(usable, count) if extremes else spaced]
        chosen = {name: values[rows] for name, values in flat.items()}
        exact = self._on_all_data([[values[row, ...] for values in flat.values()] for row in rows])
        return Checked(chosen, lp.ravel()[rows], exact, self._blur(chosen, exact))

    def _on_all_data(self, points: list[list[np.ndarray]]) -> np.ndarray:
        totals, step = np.zeros(len(points)), _TERMS_AT_ONCE // self._model.components
        with _ONE_AT_A_TIME, np.errstate(all="ignore"):
            for start in range(0, len(self._x), step):
                rows, counts = np.unique(self._x[start : start + step], return_counts=True)
                try:
                    found = [self._as_declared(rows, *point) for point in points]
                except ParameterValueError:
                    return np.full(len(points), -np.inf)
                totals += [of_rows @ counts + (0.0 if start else prior) for prior, of_rows in found]
        return totals

    @cached_property
    def _as_declared(self) -> Any:
        """With nothing lifted, rewritten, vectorised or shared. Few calls repay no compilation."""
        values, rows = {name: self.declared[name].type(name) for name in self.transforms}, pt.dvector("rows")
        graphs = log_densities(self.declared, values, rows)
        return pytensor.function([rows, *values.values()], graphs, Mode("py", None), on_unused_input="ignore")

    def _blur(self, draws: Draws, exact: np.ndarray) -> np.ndarray:
        """Sums lose their last digits, and so do the constants of a sharp prior, and means far from zero."""
        model, n = self._model, len(self._x)
        sharpness = sum(sum(getattr(model, name) or ()) for name in ("concentration", "variance_dof"))
        variances = np.atleast_2d(draws["sigma2"].T).T if "sigma2" in draws else model.array("variances")
        in_sds = (np.spacing(np.abs(draws["mu"])) / np.sqrt(variances)).max(axis=1)
        return np.asarray(1e-10 * (np.abs(exact) + n) + 1e-13 * sharpness + 10 * np.sqrt(n) * in_sds)


_POSTERIORS: WeakKeyDictionary[Problem, DeclaredPosterior] = WeakKeyDictionary()


def posterior_of(problem: Problem) -> DeclaredPosterior:
    """The model is declared once for a problem, however many samplers and runs there are."""
    if problem not in _POSTERIORS:
        _POSTERIORS[problem] = DeclaredPosterior(problem)
    return _POSTERIORS[problem]


@cache
def _function(formula: Formula, names: tuple[str, ...], often: bool) -> Callable[..., Any]:
    """From the numbers, the draws, and each draw's rows and counts, to the log priors and log likelihoods."""

    def stack_of(one: Any, axes: int) -> Any:
        return pt.tensor(dtype="float64", shape=(None,) * axes + one.type.shape)

    given = {name: stack_of(formula.values[name.removeprefix("log_")], 1) for name in names}
    # PyTensor cancels this exp against the density's log, so a weight of 1e-400 does not become zero.
    values = {
        name.removeprefix("log_"): pt.exp(value) if name.startswith("log_") else value
        for name, value in given.items()
    }
    numbers, rows, counts = formula.numbers.type(), stack_of(formula.row, 2), pt.dmatrix()
    with progress("Compiling the PyMC model"):
        function = pytensor.function(
            [numbers, *given.values(), rows, counts],
            [formula.log_prior(values), formula.log_likelihood(values, rows, counts)],
            "NUMBA" if often else Mode("py", "fast_run").excluding("fusion"),
            givens={formula.numbers: numbers},
            on_unused_input="ignore",
        )
    if often:
        kernel = without_gil(function)
        return lambda *arrays: kernel(*(np.array(array, order="C") for array in arrays))

    def through_numpy(*arrays: np.ndarray) -> Any:
        with _ONE_AT_A_TIME, np.errstate(all="ignore"):
            return function(*arrays)

    return through_numpy
