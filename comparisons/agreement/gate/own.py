"""The gates that a run must pass on its own, and those that all runs must pass together."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from comparisons.agreement import estimates
from comparisons.agreement.gate import culprits, sanity
from comparisons.agreement.limits import MINIMUM_ESS, RHAT_LIMIT
from comparisons.agreement.results import Diagnosis
from comparisons.draws.runs import LP, Run
from comparisons.wording import listing

MAX_DIVERGENT_SHARE = 0.01
_MAX_DIVERGENT_SHARE_OF_A_FIT = 0.002
# Runs that differ drag the pooled ESS far below this share of what their own ESS adds up to.
_POOLED_ESS_SHARE = 0.2
_COLUMNS = ["mean", "sd", "q05", "q50", "q95", "mcse", "rhat", "ess_bulk", "ess_tail"]


def own_gates(run: Run) -> Diagnosis:
    quantities = run.quantities()
    notes = list(run.notes)
    unusable = sanity.too_short(quantities) or sanity.not_finite(
        {name: draws for name, draws in quantities.items() if name != LP or not run.outside}
    )
    table = pd.DataFrame(
        [_row(draws) for draws in quantities.values()], pd.Index(list(quantities), name="quantity"), _COLUMNS
    )
    fixed = table["sd"] == 0
    # Written so that NaN fails.
    mixed, long_enough = (
        table["rhat"] <= RHAT_LIMIT,
        table[["ess_bulk", "ess_tail"]].min(axis=1, skipna=False) >= MINIMUM_ESS,
    )
    table["passed"] = fixed | (mixed & long_enough)

    problems = [run.outside, unusable]
    if not unusable and not run.outside:
        problems += [sanity.frozen_chains(quantities), sanity.copied_chains(quantities)]
        if not (fixed | mixed).all():
            problems.append(_poor_mixing(run, table[~fixed & ~mixed], quantities))
        if not (fixed | long_enough).all():
            problems.append(_few_draws(table[~fixed & ~long_enough]))
        if "sampler" not in run.record and not run.is_reference:  # how our own order their draws is known
            problems.insert(0, culprits.flattened_walkers(quantities))
    diverging = run.stat("diverging")
    if diverging is not None and diverging.any():
        sentence = f"{int(diverging.sum()):,} of its {diverging.size:,} draws diverged"
        # Our fit of a user's model has tried every remedy, so what is left marks a place it cannot enter.
        limit = _MAX_DIVERGENT_SHARE_OF_A_FIT if "divergent_share" in run.record else MAX_DIVERGENT_SHARE
        if divergent_share(run) > limit:
            problems.append(sentence)
        else:
            notes.append(f"{sentence.replace(' its ', ' the ')}.")
    if modes := run.record.get("unweighed_modes"):
        problems.insert(0, f"it found {modes} modes, and could not tell how much mass each holds")
    if run.shape[0] == 1:
        notes.append("There is only one chain, so it was judged from its split parts.")
    if (power := run.record.get("settings", {}).get("power", 1)) != 1:
        notes.append(f"These draws are tempered, at power {power:g}: they are not the posterior.")
    sentences = tuple(f"{problem}." for problem in problems if problem)
    return Diagnosis(run.tree(), table, sentences, tuple(notes))


def divergent_share(run: Run) -> float:
    """Of all transitions, where the run says so, and otherwise of its draws."""
    shares = (run.stat(name) for name in ("divergent_share", "diverging"))
    return next((float(share.mean()) for share in shares if share is not None), 0.0)


def _row(draws: np.ndarray) -> list[float]:
    if not np.isfinite(draws).all() or draws.shape[1] < 8:
        return [np.nan] * len(_COLUMNS)
    mean, sd, mcse = estimates.mean_and_sd(draws)
    summary = [mean, sd, *np.quantile(draws, [0.05, 0.5, 0.95]), mcse]
    if sd == 0:  # ArviZ gives a constant a perfect ESS
        return [*summary, np.nan, np.nan, np.nan]
    return [*summary, estimates.rhat(draws), estimates.bulk_ess(draws), estimates.tail_ess(draws)]


def _poor_mixing(run: Run, failed: pd.DataFrame, quantities: Mapping[str, np.ndarray]) -> str:
    worst = failed["rhat"].fillna(np.inf).idxmax()
    digits = 3 if failed["rhat"][worst] >= RHAT_LIMIT + 0.001 else 5
    sentence = (
        f"its chains have not mixed: R-hat is {failed['rhat'][worst]:.{digits}f} for {worst}, "
        f"above {RHAT_LIMIT}"
    )
    lp = quantities.get(LP, run.recorded_lp)
    if lp is not None and len(lp) > 1 and np.isfinite(lp).all():
        heights = np.median(lp, axis=1)
        best = lp[heights.argmax()]
        lower = np.flatnonzero(heights < np.quantile(best, 0.02))
        if len(lower):
            gap = heights.max() - heights[lower].max()
            which = f"chain {lower[0]} is" if len(lower) == 1 else f"chains {listing(lower.tolist())} are"
            return f"{sentence}; {which} stuck in another mode, with a log posterior lower by {gap:.1f}"
    name = str(worst).partition("[")[0]
    if (values := run.variables.get(name)) is not None and values.ndim == 3:
        ordered = np.moveaxis(np.sort(values), -1, 0)
        if all(estimates.rhat(element) <= RHAT_LIMIT for element in ordered):
            return (
                f"{sentence}; sorted, the elements of {name} do mix, so if they are a mixture's components, "
                "name their variables in `exchangeable`"
            )
    if (chain := culprits.odd_chain(quantities[str(worst)])) is not None:
        return f"{sentence}; chain {chain} stands apart (the first is chain 0)"
    return sentence


def _few_draws(failed: pd.DataFrame) -> str:
    column = "ess_bulk" if not failed["ess_bulk"].min() > failed["ess_tail"].min() else "ess_tail"
    worst = failed[column].fillna(0).idxmin()
    return f"its {column[4:]} ESS is {np.floor(failed[column][worst]):.0f} for {worst}, under {MINIMUM_ESS}"


def pooled_gates(
    runs: Sequence[Mapping[str, np.ndarray]], diagnoses: Sequence[Diagnosis], names: Sequence[str]
) -> pd.DataFrame:
    """R-hat and ESS of all runs' chains together. Longer chains are thinned to the length of the shortest."""
    rows = []
    for name in names:
        length = min(run[name].shape[1] for run in runs)
        parts = [run[name][:, np.arange(length) * run[name].shape[1] // length] for run in runs]
        draws = np.concatenate(parts)
        sizes = np.array([part.size for part in parts])
        own = np.fmin([diagnosis.table["ess_bulk"][name] for diagnosis in diagnoses], sizes)
        rhat, ess, expected = (
            estimates.rhat(draws),
            estimates.bulk_ess(draws),
            sizes.sum() ** 2 / (sizes**2 / own).sum(),
        )
        passed = sanity.is_constant(draws) or (rhat <= RHAT_LIMIT and ess >= _POOLED_ESS_SHARE * expected)
        rows.append((rhat, ess, expected, passed))
    table = pd.DataFrame(
        rows, pd.Index(list(names), name="quantity"), ["rhat", "ess_bulk", "ess_expected", "passed"]
    )
    return table.astype({"passed": bool})
