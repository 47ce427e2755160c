"""The names that programs give to what is no parameter: chains, iterations, weights and statistics.

A person may give a parameter almost any of these names, so a name counts only if its values fit it.
All are in lower case, and match in any case.
"""

import re
from collections.abc import Collection, Mapping

import numpy as np

LP, ACCEPTANCE, DIVERGING = "lp", "acceptance_rate", "diverging"

# In order of preference: posterior and tidybayes; CmdStanPy; coda, ggmcmc, Turing and ArviZ; others.
CHAIN = (".chain", "chain__", "chain", "chain_id", "chain_no", "chains", "walker")
ITERATION = (".iteration", "iter__", ".draw", "draw__", "iteration", "iterations", "iter", "draw", "step")
# Of a table with a row per draw and parameter: tidybayes; ggmcmc; rstan, melted; R's as.data.frame.table.
PARAMETER = (".variable", "parameter", "parameters", "variable")
VALUE = (".value", "value", "freq")
# R writes a column per chain and parameter: posterior as 1.mu or X1.mu, rstan as chain:1.mu or
# chain.1.mu, and NIMBLE as chain1.mu or samples.chain1.mu. In X1.2, though, the 2 is an index.
CHAIN_PREFIX = re.compile(r"(?:X|(?:samples\.)?[Cc]hain[.:]?)?(?P<chain>\d+)\.(?!\d)(?P<name>.+)")

# posterior's name for the weights of draws, and those that may also be a parameter's.
WEIGHTS = (".log_weight",)
MAYBE_WEIGHTS = ("weight", "weights")
MAYBE_LOG_WEIGHTS = ("log_weight", "log_weights", "logweight", "logweights")

# The statistics that we use, under ArviZ's names, and each one's other names in order of preference.
_STATISTICS = {
    LP: (
        "lp__",  # Stan
        "logjoint",  # Turing
        *("log_prob", "lnprob", "lnprobability"),  # emcee
        *("log_posterior", "log_post", "logpost", "log.post"),
        *("lp", "logp"),  # ArviZ and Turing; nutpie
    ),
    ACCEPTANCE: (
        "accept_stat__",  # Stan
        "acceptance_rate",  # ArviZ, Turing
        "accept_prob",  # NumPyro
        "mean_tree_accept",  # nutpie
        *("accepted", "accept"),  # emcee; loops by hand
    ),
    DIVERGING: (
        *("divergent__", "n_divergent__"),  # Stan, and its early versions
        "numerical_error",  # Turing
        *("diverging", "divergent"),  # ArviZ, NumPyro, nutpie
    ),
}
# Names that show which program wrote the draws, and the everyday words that are statistics beside them.
_PROGRAMS = {
    "Turing's HMC": (
        {"hamiltonian_energy", "hamiltonian_energy_error", "max_hamiltonian_energy_error"}
        | {"nom_step_size", "is_accept", "is_adapt", "numerical_error"},
        {"step_size", "n_steps", "tree_depth", "log_density"},
    ),
    "Turing": ({"logjoint", "logprior"}, {"loglikelihood"}),
    "NumPyro": (
        {"accept_prob", "mean_accept_prob", "adapt_state.step_size", "diverging"},
        {"potential_energy", "energy", "num_steps"},
    ),
    "ArviZ": (
        {"diverging", "energy_error", "max_energy_error", "reached_max_treedepth", "step_size_bar"},
        {"energy", "step_size", "n_steps", "tree_depth"},
    ),
    "JAGS": ({"deviance"}, set()),
}
# What a hand-written loop records besides its draws. This is loose, and so only for names that a model lacks.
STATISTIC_BY_HAND = re.compile(r"(?i)acc|log_?(p|lik|dens)|^l[lp]_*$|^iter|^draw$|^chain$|step|diverg|energy")
_NIMBLE_DENSITY = "logprob_"  # followed by a node's name


def is_reserved(name: str) -> bool:
    """Stan keeps names that end in two underscores for itself, and posterior those with a leading dot."""
    return name.endswith("__") or (name.startswith(".") and name.casefold() in CHAIN + ITERATION + WEIGHTS)


def named(names: Collection[str], usual: tuple[str, ...]) -> list[str]:
    """Those of `names` that are among the `usual` ones, in their order."""
    return sorted(
        (name for name in names if name.casefold() in usual), key=lambda name: usual.index(name.casefold())
    )


def name_of_statistic(statistic: str, names: Collection[str]) -> str | None:
    """Which of the `names` of a run's statistics is the one that ArviZ calls `statistic`."""
    return statistic if statistic in names else next(iter(named(names, _STATISTICS.get(statistic, ()))), None)


def statistics_among(arrays: Mapping[str, np.ndarray]) -> dict[str, str]:
    """Find a sampler's statistics among `arrays`, each shaped (chain, draw, ...).

    Returns their names, each mapped to ArviZ's if we use it, and otherwise to one to store it under.
    """
    scalars = [name for name, values in arrays.items() if values.ndim == 2]
    found = {name: name for name in scalars if is_reserved(name)}
    if "lp__" in found:  # Stan marks all its own columns, so its `lp` or `energy` is the model's.
        scalars = list(found)
    for statistic, usual in _STATISTICS.items():
        misfits = [name for name in named(scalars, usual) if not _fits(statistic, arrays[name])]
        scalars = [name for name in scalars if name not in misfits]
        for place, name in enumerate(named(scalars, usual)):
            if not place or statistic != LP:  # beside a plainer name for the log posterior, `lp` is not it
                found[name] = f"{name}_" if place else statistic
    folded = {name.casefold() for name in scalars}
    for own, everyday in _PROGRAMS.values():
        if own & folded:
            found |= {name: found.get(name, name) for name in scalars if name.casefold() in own | everyday}
    return found | {name: name for name in scalars if name.casefold().startswith(_NIMBLE_DENSITY)}


def _fits(statistic: str, values: np.ndarray) -> bool:
    values = values[np.isfinite(values)]
    if statistic == ACCEPTANCE:  # a probability, or a running count
        return bool(((values >= 0) & ((values <= 1) | (values % 1 == 0))).all())
    return statistic != DIVERGING or bool(np.isin(values, (0, 1)).all())
