import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from ppl_mixture.prepare.panels import NODES, build_panels

SHAPES = {
    "normal": lambda rng, n: rng.normal(size=n),
    "heavy": lambda rng, n: rng.standard_cauchy(n),
    "tied": lambda rng, n: rng.poisson(8, n).astype(float),
    "clumps": lambda rng, n: rng.integers(3, size=n) + 1e-9 * rng.normal(size=n),
    "geometric": lambda rng, n: 10 ** rng.uniform(-40, 40, n),
}


def test_the_rule_of_a_fine_grid_is_gauss_legendre():
    panels = build_panels((np.arange(200_000) + 0.5) / 100_000 - 1)
    order, (nodes, weights) = np.argsort(panels.nodes[0]), np.polynomial.legendre.leggauss(NODES)
    assert_allclose(panels.nodes[0, order], nodes, atol=1e-8)
    assert_allclose(panels.weights[0, order] / 100_000, weights, atol=1e-8)


@given(st.sampled_from(list(SHAPES)), st.integers(2, 3000), st.integers(0, 2**32))
def test_every_panels_nodes_give_the_moments_of_its_points(shape, n, seed):
    panels = build_panels(SHAPES[shape](np.random.default_rng(seed), n))
    assert_allclose(panels.tree["count"][0], n)
    powers = np.arange(2 * NODES)[:, None]
    for (start, stop, *_, low, high, count), nodes, weights in zip(
        panels.tree.tolist(), panels.nodes, panels.weights, strict=True
    ):
        width = high - low or 1
        exact = ((panels.values[start:stop] - low) / width) ** powers @ panels.counts[start:stop]
        # A node is stored no more finely than the data's own digits.
        rounding = 1e-13 * (1 + max(abs(low), abs(high)) / width)
        assert_allclose(((nodes - low) / width) ** powers @ weights, exact, atol=10 * rounding * count)
