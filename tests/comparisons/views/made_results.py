"""Results to report on, from simulated draws."""

from functools import cache

import numpy as np

from comparisons import compare
from handwritten import gibbs
from ppl_mixture import Mixture

ODD = "<b>$x_"
TWO_MEANS = Mixture(2, weights=(0.3, 0.7), variances=1)
X = TWO_MEANS.simulate(300, mu=(0, 2.5), seed=1).x


def normal_run(seed, shift=0.0, shape=(4, 1000), names=("a", "b")):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(shift if name == names[-1] else 0, size=shape) for name in names}


@cache
def agreeing():
    return compare({"one": gibbs(TWO_MEANS, X, seed=1), "other": gibbs(TWO_MEANS, X, seed=2)})


@cache
def disagreeing():
    """Every name is one that a careless page or plot would run."""
    names = (f"{ODD}$", ODD)
    runs = {"<script>console.error(1)</script>": 0.0, '"><img src=x>$\\frac$': 0.5}
    return compare({run: normal_run(i, shift, names=names) for i, (run, shift) in enumerate(runs.items())})


@cache
def inconclusive():
    stuck = gibbs(TWO_MEANS, X, seed=3, label_move=False, start=[[0, 2.5]] * 3 + [[3, 0.5]])
    return compare({"free": gibbs(TWO_MEANS, X, seed=1), "stuck": stuck})
