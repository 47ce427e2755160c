"""A `Choice` as a table, as JSON and as a page."""

from functools import partial
from typing import Any

import pandas as pd

from comparisons.analyses.choice.results import TIE, Choice, shortfalls
from comparisons.draws.reading import as_run
from comparisons.verdict import Verdict
from comparisons.views.mixture.page import draw_fitted_density
from comparisons.views.page import Banner, Bullets, Code, Facts, Page, Section, Table
from comparisons.views.plots import COLOURS, GREY, PALE, Axes, Panel, Plot, Series
from ppl_mixture.spec.mixture import Mixture
from ppl_mixture.support.trees import record_of

_COLUMNS = {
    "log_evidence": ("log evidence", ",.2f"),
    "se": ("error", ".2f"),
    "smc": ("by SMC", ",.2f"),
    "smc_se": ("its error", ".2f"),
    "probability": ("P(K)", ".3f"),
    "elpd_loo": ("LOO", ",.1f"),
    "elpd_diff": ("from best", "z,.1f"),
    "elpd_diff_se": ("± error", ",.1f"),
    "bic": ("BIC", ",.1f"),
}
# Scores that are further behind than this would flatten the part of a plot that matters.
_SHOWN_WITHIN = 40.0


def shown_table(choice: Choice) -> tuple[list[str], list[list[str]]]:
    columns = {name: style for name, style in _COLUMNS.items() if name in choice.table}
    rows = [
        [f"{k}{' *' * (k == choice.components)}", *(format(row[name], columns[name][1]) for name in columns)]
        for k, row in choice.table.iterrows()
    ]
    return ["K", *(title for title, _ in columns.values())], rows


def choice_text(choice: Choice) -> str:
    header, rows = shown_table(choice)
    table = pd.DataFrame(rows, columns=header).to_string(index=False)
    return "\n".join([table, choice.reason, *choice.notes])


def prior_lines(choice: Choice) -> list[str]:
    """The model, for any K."""

    largest = Mixture(**record_of(choice.runs[max(choice.runs)])["mixture"])
    return largest.describe(components="K")


def choice_json(choice: Choice) -> dict[str, Any]:
    return {
        "components": choice.components,
        "decided": choice.decided,
        "reason": choice.reason,
        **({"verdict": str(choice.verdict)} if choice.verdict else {}),
        "table": choice.table.reset_index().to_dict("records"),
        "notes": choice.notes,
        "model": choice.model.to_dict(),
        "seed": choice.seed,
    }


def choice_page(choice: Choice) -> Page:
    headline = f"{choice.components} component{'s' * (choice.components > 1)}"
    banner = Banner(
        Verdict.AGREE if choice.decided else Verdict.INCONCLUSIVE,
        choice.reason,
        headline=headline if choice.decided else f"{headline}, but not clearly",
    )
    caption = (
        "The star marks the choice. P(K) takes the Ks tried to be equally likely beforehand. "
        "The evidence's error is Monte Carlo error; LOO's comes from the sample of data."
    )
    scores = Section("Scores", [Table(*shown_table(choice), caption=caption), _scores(choice)])
    prior = Section("Model", [Code("\n".join(prior_lines(choice))), Facts([("Seed", str(choice.seed))])])
    sections = [scores, Section("Fits", [_densities(choice)]), prior]
    return Page("How many components?", [banner, Bullets(choice.notes)], sections)


def _scores(choice: Choice) -> Plot:
    table, chosen = choice.table, choice.components
    behind, errors = shortfalls(table)
    curves = {
        "Log evidence": (-behind, errors, TIE),
        "LOO": (table["elpd_diff"], table["elpd_diff_se"], 0.0),
        "BIC, divided by -2": ((table["bic"].min() - table["bic"]) / 2, 0 * errors, 0.0),
    }
    panels = [
        Panel(title, partial(_draw_scores, *curve, chosen), "K", "from the best")
        for title, curve in curves.items()
    ]
    caption = (
        f"Higher is better, and bars are two standard errors. The choice is the first K in the band, within "
        f"{TIE:g} of the best evidence. A triangle is far below the plot."
    )
    legend = [Series("the choice", COLOURS[1], kind="dot"), Series("a tie with the best", PALE, kind="area")]
    return Plot("scores", "Scores by K", caption, panels, legend)


def _draw_scores(scores: pd.Series, errors: pd.Series, band: float, chosen: int, axes: Axes) -> None:
    shown = scores > -_SHOWN_WITHIN
    floor = 1.15 * min(scores[shown].min(), -2 * TIE) - 1
    if band:
        axes.axhspan(-band, 0, color=PALE, linewidth=0)
    axes.axhline(0, color=GREY, linewidth=0.6)
    axes.errorbar(scores.index[shown], scores[shown], 2 * errors[shown], color=COLOURS[0], marker="o", ms=4)
    for k, score in scores.items():
        colour = COLOURS[1] if k == chosen else COLOURS[0]
        axes.plot(k, score if shown[k] else floor, "o" if shown[k] else "v", color=colour, ms=5, zorder=4)
    axes.set_xticks(scores.index[:: 1 + len(scores) // 11])
    axes.set(xlim=(scores.index[0] - 0.4, scores.index[-1] + 0.4), ylim=(1.08 * floor, -0.2 * floor))


def _densities(choice: Choice) -> Plot:
    curve, panels = Series("predictive density", COLOURS[0]), []
    for k, tree in choice.runs.items():
        run = as_run(f"K = {k}{', the choice' * (k == choice.components)}", tree)
        draw = partial(draw_fitted_density, {run: curve}, Mixture(**run.record["mixture"]), run.observed["x"])
        panels.append(Panel(run.name, draw, "x", "density"))
    caption = "The predictive density for each K, inside its 90% band, over the histogram of the data."
    legend = [curve, Series("data", PALE, kind="area")]
    return Plot("densities", "Fitted densities", caption, panels, legend, left_margin=0.7, dense=True)
