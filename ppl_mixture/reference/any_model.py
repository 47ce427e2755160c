"""A reference fit of any PyMC model."""

import itertools
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import xarray as xr
from pymc.distributions.transforms import Ordered
from pymc.exceptions import SamplingError
from pymc.model.transform.conditioning import remove_value_transforms
from scipy.special import softmax

from ppl_mixture.prepare.compiling import cpu_seconds
from ppl_mixture.reference.densities import LogDensity, natural_log_density, without_initial_values
from ppl_mixture.reference.nutpie_model import NutpieModel, compile_model
from ppl_mixture.reference.nutpie_runs import NutpieDraws, run_nutpie
from ppl_mixture.reference.symmetry import Draws, Symmetry, find_symmetry, has_components
from ppl_mixture.spec.errors import InputError
from ppl_mixture.spec.progress import progress
from ppl_mixture.spec.run_size import CHAINS, DRAWS, RunSize
from ppl_mixture.spec.seeds import resolve_seed
from ppl_mixture.spec.trees import to_tree

WARMUP = 1000
_SCOUTS = 12
_MAX_REWEIGHTED_COMPONENTS = 4


def fit_model(
    model: pm.Model,
    *,
    draws: int = DRAWS,
    warmup: int = WARMUP,
    chains: int = CHAINS,
    seed: int | None = None,
) -> xr.DataTree:
    """NUTS through nutpie, or PyMC's compound steps if the model has discrete variables."""
    return ModelFitter(model).fit(RunSize(draws, warmup, chains), resolve_seed(seed))


class ModelFitter:
    """Compiles a model once, for any number of fits."""

    def __init__(self, model: pm.Model) -> None:
        if not isinstance(model, pm.Model):
            raise InputError(f"The model must be a pm.Model or a Mixture, not a {type(model).__name__}.")
        if not model.free_RVs:
            raise InputError("The PyMC model has no free variable, so it has no posterior to compare with.")
        self.model = model
        self.free = [variable.name for variable in model.free_RVs]
        self.names = self.free + [variable.name for variable in model.deterministics]
        self.symmetry: Symmetry | None = None
        """Known after the first fit."""
        self._sampled, self._searched = model, False
        self._starts: list[np.ndarray] = []

    @cached_property
    def log_density(self) -> LogDensity:
        return natural_log_density(self.model)

    @cached_property
    def _compiled(self) -> NutpieModel:
        return compile_model(self._sampled, starts=_increasing_starts(self._sampled))

    def fit(
        self,
        size: RunSize,
        seed: int,
        thin: int = 1,
        target_acceptance: float = 0.85,
        names: list[str] | None = None,
    ) -> xr.DataTree:
        """`names` are the Deterministics to keep; None: all."""
        rng = np.random.default_rng([seed, *b"reference"])
        if not self._searched:
            self._search_for_components(rng)
        compiling = cpu_seconds()
        continuous = not self.model.discrete_value_vars and self._compiled is not None
        began = cpu_seconds() if continuous else compiling
        found = self._sample(size, rng, thin, target_acceptance)
        kept = {
            name: found.variables[name]
            for name in self.names
            if name in self.free or names is None or name in names
        }
        stats = found.stats
        if self.symmetry and not self.symmetry.exchangeable and not _ordered(self.model):
            kept, stats = self._weigh_labellings(self.symmetry, kept, stats, rng)
        record = {
            "sampler": "nuts" if continuous else "pymc",
            "seed": seed,
            "settings": asdict(size) | {"thin": thin, "target_acceptance": target_acceptance},
            "model": self.model.str_repr(),
            "cpu_seconds": cpu_seconds() - began,
        }
        return to_tree(kept, stats=stats, record=record)

    def _sample(
        self, size: RunSize, rng: np.random.Generator, thin: int = 1, target_acceptance: float = 0.85
    ) -> NutpieDraws:
        if not self.model.discrete_value_vars:
            starts = list(itertools.islice(itertools.cycle(self._starts or [None]), size.chains))  # type: ignore[list-item]
            return run_nutpie(
                self._compiled, starts, size.draws, size.warmup, rng, thin, target_accept=target_acceptance
            )
        try:
            with progress("PyMC"), quiet_pymc():
                # One process: worker processes would run a user's script again, where it has no main guard.
                tree = pm.sample(
                    size.draws * thin,
                    tune=size.warmup,
                    chains=size.chains,
                    cores=1,
                    random_seed=rng,
                    nuts_sampler="pymc",
                    initvals=_increasing_starts(self._sampled),
                    progressbar=False,
                    compute_convergence_checks=False,
                    model=self._sampled,
                )
        except SamplingError as error:
            raise InputError(f"PyMC could not sample this model: {error}") from None
        require_whole(tree, size.chains, size.draws * thin)
        stats = (
            {"diverging": tree["sample_stats"]["diverging"].values[:, ::thin]}
            if "diverging" in tree["sample_stats"]
            else {}
        )
        return NutpieDraws({name: tree["posterior"][name].values[:, ::thin] for name in self.names}, stats)

    def _search_for_components(self, rng: np.random.Generator) -> None:
        """A mixture has poor local modes, so short runs scout for the best ones, and show its symmetry."""
        self._searched = True
        if not (has_components(self.model) or self.model.potentials):
            return
        discrete = bool(self.model.discrete_value_vars)
        scouts = self._sample(RunSize(10, 30, 2) if discrete else RunSize(30, 200, _SCOUTS), rng)
        free = {name: scouts.variables[name] for name in self.free}
        self.symmetry = find_symmetry(
            self.model, self.log_density, {name: v[:3, -1] for name, v in free.items()}
        )
        if self.symmetry and self.symmetry.exchangeable and _near_a_wall(self._sampled, free):
            with without_initial_values(self.model):
                self._sampled = remove_value_transforms(self.model, vars=_ordered(self.model))
            self.__dict__.pop("_compiled", None)
            scouts = scouts if discrete else self._sample(RunSize(30, 200, _SCOUTS), rng)
        if self.symmetry and not discrete:
            flat = {
                name: scouts.variables[name].reshape(-1, *values.shape[2:]) for name, values in free.items()
            }
            heights = np.median(self.log_density(flat).reshape(_SCOUTS, -1), axis=1)
            ends = [
                scouts.variables[self._sampled.rvs_to_values[rv].name][:, -1].reshape(_SCOUTS, -1)
                for rv in self._sampled.free_RVs
            ]
            # Modes of like mass can differ in height, so the margin is wide.
            self._starts = list(
                np.hstack(ends)[heights >= heights.max() - 5 - sum(end.shape[1] for end in ends) / 2]
            )

    def _weigh_labellings(
        self, symmetry: Symmetry, draws: Draws, stats: Draws, rng: np.random.Generator
    ) -> tuple[Draws, Draws]:
        """A chain stays in one labelling.

        Reweight it to the sum over all, and then label each draw afresh.
        """
        size = symmetry.components
        if size > _MAX_REWEIGHTED_COMPONENTS:
            orders = np.array(
                [
                    np.where(np.isin(np.arange(size), pair), sum(pair) - np.arange(size), np.arange(size))
                    for pair in [(0, 0), *itertools.combinations(range(size), 2)]
                ]
            )
        else:
            orders = np.array(list(itertools.permutations(range(size))))
        chains, length = draws[self.free[0]].shape[:2]

        def terms(stride: int) -> np.ndarray:
            flat = {name: draws[name][:, ::stride].reshape(-1, *draws[name].shape[2:]) for name in self.free}
            count = len(flat[self.free[0]])
            columns = [
                self.log_density(symmetry.permute(flat, np.tile(order, (count, 1)))) for order in orders
            ]
            return np.nan_to_num(np.stack(columns, axis=-1), nan=-np.inf).reshape(chains, -1, len(orders))

        if softmax(terms(max(1, length // 100)), axis=-1)[..., 1:].max() < 1e-4:
            return draws, stats
        if size > _MAX_REWEIGHTED_COMPONENTS:
            raise InputError(
                f"Several labellings of this model's {size} components hold posterior mass, "
                "and a PyMC model can be "
                f"fitted so with at most {_MAX_REWEIGHTED_COMPONENTS}. Declare it as a Mixture, "
                "or give all components one prior."
            )
        found = terms(1)
        weights = softmax(np.logaddexp.reduce(found, axis=-1) - found[..., 0], axis=1)
        # Systematic resampling keeps the order of the draws, so that ESS sees what the weights cost.
        grid = (np.arange(length) + rng.random((chains, 1))) / length
        picked = (
            np.arange(chains)[:, None],
            np.array([np.searchsorted(w.cumsum(), g) for w, g in zip(weights, grid, strict=True)]).clip(
                max=length - 1
            ),
        )
        chosen = np.argmax(found[picked] + rng.gumbel(size=found.shape), axis=-1)
        kept = {name: values[picked] for name, values in draws.items() if name not in symmetry.unpredictable}
        return symmetry.permute(kept, orders[chosen]), {
            name: values[picked] for name, values in stats.items()
        }


@contextmanager
def quiet_pymc() -> Iterator[None]:
    logger = logging.getLogger("pymc")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            yield
    finally:
        logger.setLevel(level)


def require_whole(tree: xr.DataTree, chains: int, draws: int) -> None:
    """`pm.sample` swallows Ctrl-C, and returns what it has."""
    if (tree["posterior"].sizes["chain"], tree["posterior"].sizes["draw"]) != (chains, draws):
        raise KeyboardInterrupt


def _ordered(model: pm.Model) -> list[Any]:
    return [rv for rv in model.free_RVs if isinstance(model.rvs_to_transforms[rv], Ordered)]


def _near_a_wall(model: pm.Model, draws: Draws) -> bool:
    """Do ordered variables come near a tie? NUTS cannot cross one, and may then see half of the posterior."""
    if any(model.rvs_to_transforms[rv].positive for rv in _ordered(model)):
        return False  # without its transform the variable would lose its bound too
    gaps = [np.abs(np.diff(draws[rv.name], axis=-1)) for rv in _ordered(model)]
    return any((gap.mean(axis=1) < 4 * gap.std(axis=1)).any() for gap in gaps)


def _increasing_starts(model: pm.Model) -> dict[str, np.ndarray]:
    """An ordered variable cannot start at its usual point, where all its elements are equal."""
    starts = {}
    for rv in _ordered(model):
        if model.rvs_to_initial_values[rv] is None:
            shape = tuple(rv.shape.eval(mode="FAST_COMPILE"))
            transform = model.rvs_to_transforms[rv]
            starts[rv.name] = transform.backward(np.zeros(shape)).eval(mode="FAST_COMPILE")
    return starts
