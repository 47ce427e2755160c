"""The gates that a run must pass on its own."""

import numpy as np
import pandas as pd

from comparisons.agreement import estimates
from comparisons.agreement.gate import sanity
from comparisons.agreement.limits import MAX_DIVERGENT_SHARE, MINIMUM_ESS, RHAT_LIMIT
from comparisons.agreement.results import Diagnosis, Gate
from comparisons.draws.runs import LP, Run
from comparisons.wording import listing

_COLUMNS = ["mean", "sd", "q05", "q50", "q95", "mcse", "rhat", "ess_bulk", "ess_tail"]
# Our fit of a user's model has tried every remedy, so that a smaller share of divergent transitions than
# another run may have marks a place that it cannot enter.
_MAX_DIVERGENT_SHARE_OF_A_FIT = 0.002
# ArviZ needs four draws in each half of a chain.
_FEWEST_DRAWS = 8
# A chain is in another mode if its median log posterior is below this quantile of the best chain's.
_LOWER_MODE = 0.02
# Leaving out each of very many chains would take long, so only those that lie farthest out are tried.
_SUSPECTS = 4
# A chain is blamed if, without it, R-hat's excess over 1 is under this share of that without any other.
_CLEARLY_BETTER = 0.25

type _Failures = dict[Gate, str | None]


def own_gates(run: Run) -> Diagnosis:
    """The run's estimates, and each gate that it fails."""
    quantities, record, notes = run.quantities, run.record, list(run.notes)
    index = pd.Index(list(quantities), name="quantity")
    table = pd.DataFrame(map(_row, quantities.values()), index, _COLUMNS)
    # Written so that NaN fails.
    moves = table["sd"] != 0
    unmixed = moves & ~(table["rhat"] <= RHAT_LIMIT)
    few = moves & ~(table[["ess_bulk", "ess_tail"]] >= MINIMUM_ESS).all(axis=1)
    table["passed"] = ~(unmixed | few)

    failures: _Failures = {}
    if modes := record.get("unweighed_modes"):
        failures["unweighed"] = f"it found {modes} modes, and could not tell how much mass each holds"
    if broken := sanity.unusable(run):
        failures |= broken
    else:
        failures["flattened"] = None if run.is_ours else sanity.flattened_walkers(quantities)
        failures |= {"frozen": sanity.frozen_chains(quantities), "copies": sanity.copied_chains(quantities)}
        failures |= _poor_mixing(run, table["rhat"][unmixed]) if unmixed.any() else {}
        failures["ess"] = _few_draws(table[few]) if few.any() else None
    if (diverging := run.stat("diverging")) is not None and diverging.any():
        limit = _MAX_DIVERGENT_SHARE_OF_A_FIT if "divergent_share" in record else MAX_DIVERGENT_SHARE
        if run.divergent_share > limit:
            failures["diverged"] = f"{int(diverging.sum()):,} of its {diverging.size:,} draws diverged"
        else:
            notes.append(f"{int(diverging.sum()):,} of the {diverging.size:,} draws diverged.")
    if run.shape[0] == 1:
        notes.append("There is only one chain, so it was judged from its split parts.")
    if (power := record.get("settings", {}).get("power", 1)) != 1:
        notes.append(f"These draws are tempered, at power {power:g}: they are not the posterior.")
    return Diagnosis(run.tree(), table, {gate: how for gate, how in failures.items() if how}, tuple(notes))


def _row(draws: np.ndarray) -> list[float]:
    if not np.isfinite(draws).all() or draws.shape[1] < _FEWEST_DRAWS:
        return [np.nan] * len(_COLUMNS)
    mean, sd, mcse = estimates.mean_and_sd(draws)
    summary = [mean, sd, *np.quantile(draws, [0.05, 0.5, 0.95]), mcse]
    if sd == 0:  # ArviZ gives a constant a perfect ESS
        return [*summary, np.nan, np.nan, np.nan]
    return [*summary, estimates.rhat(draws), estimates.bulk_ess(draws), estimates.tail_ess(draws)]


def _poor_mixing(run: Run, rhats: pd.Series) -> _Failures:
    """The worst of these R-hats, with what lies behind it."""
    worst = str(rhats.fillna(np.inf).idxmax())
    digits = 3 if rhats[worst] >= RHAT_LIMIT + 10**-3 else 5  # enough to show that it fails
    found = f"its chains have not mixed: R-hat is {rhats[worst]:.{digits}f} for {worst}, above {RHAT_LIMIT}"
    lp = run.quantities.get(LP, run.stat(LP))
    if lp is not None and len(lp) > 1 and np.isfinite(lp).all():
        heights = np.median(lp, axis=1)
        if lower := np.flatnonzero(heights < np.quantile(lp[heights.argmax()], _LOWER_MODE)).tolist():
            gap = heights.max() - heights[lower].max()
            which = f"chain {lower[0]} is" if len(lower) == 1 else f"chains {listing(lower)} are"
            where = f"in another mode, with a log posterior lower by {gap:.1f}"
            return {"stuck": f"{found}; {which} stuck {where}"}
    name = worst.partition("[")[0]
    if name in run.variables and _mixes_when_sorted(run.variables[name]):
        found += (
            f"; sorted, the elements of {name} do mix, so if they are a mixture's components, "
            "name their variables in `exchangeable`"
        )
    elif (chain := _odd_chain(run.quantities[worst])) is not None:
        found += f"; chain {chain} stands apart (the first is chain 0)"
    return {"rhat": found}


def _mixes_when_sorted(values: np.ndarray) -> bool:
    """Do the elements of this vector pass R-hat once each draw is sorted, as a mixture's components would?"""
    return values.ndim == 3 and all(
        estimates.rhat(x) <= RHAT_LIMIT for x in np.moveaxis(np.sort(values), -1, 0)
    )


def _odd_chain(draws: np.ndarray) -> int | None:
    """The one chain whose place or width accounts for the R-hat of `draws`, if there is such a one."""
    if len(draws) <= 2:  # of two chains, neither is the odd one
        return None
    scores = estimates.normal_scores([draws])[0]
    features = np.stack([scores.mean(axis=1), np.abs(scores).mean(axis=1)])
    suspects = np.argsort(-np.abs(features - features.mean(axis=1, keepdims=True)).max(axis=0))[:_SUSPECTS]
    excess = np.array([estimates.rhat(np.delete(draws, chain, axis=0)) - 1 for chain in suspects])
    best, next_best = np.sort(excess)[:2]
    if next_best > RHAT_LIMIT - 1 and best < _CLEARLY_BETTER * next_best:
        return int(suspects[np.nanargmin(excess)])
    return None


def _few_draws(failed: pd.DataFrame) -> str:
    column = "ess_bulk" if not failed["ess_bulk"].min() > failed["ess_tail"].min() else "ess_tail"
    worst = failed[column].fillna(0).idxmin()
    return f"its {column[4:]} ESS is {np.floor(failed[column][worst]):.0f} for {worst}, under {MINIMUM_ESS}"
