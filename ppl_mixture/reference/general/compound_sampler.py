"""PyMC's compound steps, for discrete variables that cannot be summed out."""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pymc as pm
from pymc.exceptions import SamplingError

from ppl_mixture.reference.general.chains import Chains
from ppl_mixture.reference.general.graph import ModelGraph, Point
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.progress import progress

_SCOUT_DRAWS, _SCOUT_WARMUP = 30, 100
# As for NUTS alone: a larger share of divergent transitions is worth smaller steps.
_FEW_DIVERGENCES, _CAREFUL_ACCEPTANCE = 0.0005, 0.98


class CompoundSampler:
    """It has the methods of `NutsSampler` that the search for modes uses."""

    name = "pymc"
    scouts = 6

    def __init__(self, graph: ModelGraph) -> None:
        self._graph = graph
        self._log_density = graph.function([sum(term.sum() for term in graph.terms)])
        self._least_acceptance = 0.0

    def can_start_at(self, point: Point) -> bool:
        try:
            return bool(np.isfinite(self._log_density(point)[0]))
        except (IndexError, ValueError):  # such as a label that is too large
            return False

    def heights(self, chains: Chains) -> np.ndarray:
        shape = chains.positions.shape[:2]
        return np.reshape([self._log_density(chains.point(*index))[0] for index in np.ndindex(shape)], shape)

    def scout(self, starts: Sequence[Point], rng: np.random.Generator) -> Chains:
        return self.run(starts, _SCOUT_DRAWS, _SCOUT_WARMUP, rng)

    def learn_from(self, chains: Chains, rng: np.random.Generator) -> bool:
        whole_run = chains.positions.shape[1] > _SCOUT_DRAWS
        if whole_run and chains.divergent_share > _FEW_DIVERGENCES and not self._least_acceptance:
            self._least_acceptance = _CAREFUL_ACCEPTANCE
            return True
        return False

    def run(
        self,
        starts: Sequence[Point],
        draws: int,
        warmup: int,
        rng: np.random.Generator,
        thin: int = 1,
        acceptance: float = 0.85,
    ) -> Chains:
        graph = self._graph
        natural = graph.function(list(graph.natural.values()))
        careful = self._least_acceptance > acceptance
        tree = sample_quietly(
            "PyMC",
            [dict(zip(graph.natural, natural(start), strict=True)) for start in starts],
            draws * thin,
            warmup,
            rng,
            idata_kwargs={"include_transformed": True},
            model=graph.model,
            **({"nuts": {"target_accept": self._least_acceptance}} if careful else {}),
        )
        variables = {name: tree["posterior"][name].values[:, ::thin] for name in graph.inputs | graph.natural}
        diverging = np.zeros((len(starts), draws, thin), bool)
        if "diverging" in tree["sample_stats"]:
            diverging = tree["sample_stats"]["diverging"].values.reshape(len(starts), draws, -1)
        moved = [variables[name].reshape(len(starts), draws, -1) for name in graph.continuous]
        return Chains(
            variables,
            np.concatenate([np.empty((len(starts), draws, 0)), *moved], axis=-1),
            {"diverging": diverging.any(axis=-1), "divergent_share": diverging.mean(axis=-1)},
            thin,
        )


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


def sample_quietly(
    label: str, starts: list[Point], draws: int, warmup: int, rng: np.random.Generator, **options: Any
) -> Any:
    """`pm.sample` with a chain for each start, our progress bar, and a Ctrl-C that stops the job."""
    try:
        with progress(label), quiet_pymc():
            tree = pm.sample(
                draws,
                tune=warmup,
                chains=len(starts),
                cores=1,  # worker processes would run a user's script again, where it has no main guard
                random_seed=rng,
                nuts_sampler="pymc",
                initvals=starts,
                progressbar=False,
                compute_convergence_checks=False,
                **options,
            )
    except SamplingError as error:
        raise InputError(f"PyMC could not sample this model: {error}") from None
    # It swallows Ctrl-C, and returns what it has.
    if (tree["posterior"].sizes["chain"], tree["posterior"].sizes["draw"]) != (len(starts), draws):
        raise KeyboardInterrupt
    return tree
