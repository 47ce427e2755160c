"""Mixtures and data drawn from a seed, so that no benchmark is tuned to its inputs."""

from typing import NamedTuple

import numpy as np

from ppl_mixture import Mixture, with_defaults

SHAPES = ("separated", "overlapping", "unequal scales", "outliers")
KNOWN = ("nothing", "weights", "variances", "both")


class Workload(NamedTuple):
    shape: str
    known: str
    model: Mixture
    """With its prior filled in, so that every program gets the same one."""
    x: np.ndarray
    truth: dict[str, np.ndarray]

    @property
    def label(self) -> str:
        return f"K = {self.model.components}, {self.shape}, {self.known} known"


def workload(components: int, shape: str, known: str, n: int, seed: int) -> Workload:
    rng = np.random.default_rng([seed, components, SHAPES.index(shape)])
    sd = np.exp(
        rng.uniform(-1.5, 1.5, components)
        if shape == "unequal scales"
        else rng.uniform(-0.2, 0.2, components)
    )
    # The distance between neighbours, in the mean of their standard deviations.
    gaps = rng.uniform(*((2.3, 3.2) if shape == "overlapping" else (5, 8)), components - 1)
    mu = np.concatenate([[0.0], np.cumsum(gaps * (sd[1:] + sd[:-1]) / 2)])
    truth = {"mu": mu, "sigma2": sd**2, "weight": rng.dirichlet(np.full(components, 12.0))}
    x = Mixture(components).simulate(n, **truth, seed=int(rng.integers(2**31))).x
    if shape == "outliers":
        far = max(1, n // 500)
        x[:far] = mu[-1] + sd[-1] * rng.uniform(6, 12, far)
    model = Mixture(
        components,
        weights=truth["weight"] if known in ("weights", "both") else None,
        variances=truth["sigma2"] if known in ("variances", "both") else None,
    )
    return Workload(shape, known, with_defaults(model, x), x, truth)


def workloads(n: int, seed: int, count: int = 8) -> list[Workload]:
    """A Latin square: each K meets each shape once in 16, and half of the workloads know nothing."""
    rng = np.random.default_rng(seed)
    shapes, known = rng.permutation(SHAPES), ("nothing", "weights", "nothing", "variances", "nothing", "both")
    return [
        workload((2, 3, 5, 8)[i % 4], str(shapes[(i + i // 4) % 4]), known[(i + i // 4) % 6], n, seed + i)
        for i in range(count)
    ]
