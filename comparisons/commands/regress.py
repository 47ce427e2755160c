"""`ppl-mixture regress`"""

from pathlib import Path
from typing import Any

import click

from comparisons.commands.common import EXISTING_FILE, exit_with, json_option, print_json, seed_option
from comparisons.commands.reporting import ReportPlace, report_options, write_report
from comparisons.files.writing import check_destination, write_csv
from comparisons.verdict import Verdict
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.seeds import resolve_seed

_PREDICTIONS_PRINTED = 20
_CRITERIA = ("bic", "aic", "cp", "adjusted_r_squared", "press")


@click.command()
@click.argument("data_file", metavar="DATA", type=EXISTING_FILE)
@click.argument("formula")
@click.option(
    "--family",
    help="gaussian (the default), binomial, poisson, gamma, inverse_gaussian, negative_binomial, "
    "zero_inflated_poisson, quasibinomial or quasipoisson.",
)
@click.option(
    "--link",
    help="identity, log, logit, probit, cloglog, inverse, inverse_squared or sqrt. Default: canonical.",
)
@click.option("--weights", metavar="COLUMN", help="Prior weights.")
@click.option("--trials", metavar="COLUMN", help="Of a binomial response that counts successes.")
@click.option("--offset", metavar="COLUMN", help="Added to the linear predictor as it stands.")
@click.option("--level", type=float, default=0.95, help="Of every interval.")
@click.option(
    "--all", "everything", is_flag=True, help="Print all tables of the report: ANOVA, checks and more."
)
@click.option(
    "--test", multiple=True, metavar="HYPOTHESIS", help='Such as "x = 1", "a - b" or "a = 0, b = 0".'
)
@click.option("--against", metavar="FORMULA", help="Test against a nested model, by partial F or deviance.")
@click.option("--predict", "new_file", type=EXISTING_FILE, help="A table of new rows to predict.")
@click.option(
    "--predictions", type=click.Path(path_type=Path), help="A CSV for them. Default: beside the report."
)
@click.option(
    "--select",
    type=click.Choice(["forward", "backward", "both", "subsets", "vif"]),
    help="Choose terms: by F tests, by best subsets, or by dropping collinear ones.",
)
@click.option("--enter", type=float, help="The p below which a term enters. Default: 0.05.")
@click.option("--remove", type=float, help="The p above which a term leaves. Default: as --enter.")
@click.option("--criterion", type=click.Choice(_CRITERIA), help="Among the best subsets. Default: bic.")
@click.option("--vif-limit", type=float, help="The most variance inflation to keep. Default: 10.")
@click.option("--shrink", type=click.Choice(["ridge", "lasso"]), help="Penalise the slopes.")
@click.option("--penalty", type=float, help="Its lambda. Default: chosen by cross-validation.")
@click.option("--raw-scale", is_flag=True, help="Penalise the predictors as given, not standardized.")
@click.option("--folds", type=int, help="Cross-validate in this many folds. Default with --shrink: 10.")
@click.option("--method", type=click.Choice(["newton", "scoring"]), help="Of a GLM. Default: newton.")
@click.option(
    "--information",
    type=click.Choice(["expected", "observed"]),
    help="For standard errors. Default: expected.",
)
@click.option("--max-iterations", type=click.IntRange(min=1), help="Default: 200.")
@click.option("--iterations", is_flag=True, help="Print each iteration of a GLM.")
@click.option(
    "--threshold", type=click.FloatRange(0, 1), help="Predict 1 from this probability. Default: 0.5."
)
@click.option(
    "--independence", is_flag=True, help='Test a contingency table: "n ~ A + B", or "~ A + B" for cases.'
)
@click.option(
    "--cross-check", is_flag=True, help="Also sample the posterior by hand and in PyMC, with a verdict."
)
@click.option(
    "--draws", type=click.IntRange(min=1), help="Draws a chain. Default: as many as the verdict needs."
)
@click.option(
    "--prior-mean", type=float, help="Of every coefficient. Default: scaled to the data, as are the next."
)
@click.option("--prior-precision", type=float, help="beta ~ N(mean, sigma2 / precision).")
@click.option("--variance-dof", type=float, help="sigma2 ~ IG(dof / 2, scale / 2).")
@click.option("--variance-scale", type=float, help="See --variance-dof.")
@seed_option
@report_options
@json_option
def regress(
    data_file: Path,
    everything: bool,
    new_file: Path | None,
    predictions: Path | None,
    seed: int | None,
    out: Path | None,
    no_report: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit a linear model or GLM by hand, and on request in PyMC.

    DATA is a table (CSV, text or .xlsx). FORMULA is as in R: "y ~ x + g", "n ~ a * b + offset(log(t))".
    Formulas are R's, with its common functions: log, poly, ns, factor, relevel, cut, ifelse.

    Separation, a fit on the boundary and a failure to converge end with exit status 3.
    """
    if predictions and not new_file:
        raise InputError("--predictions goes with --predict, which gives the new rows.")
    inputs = [data_file, new_file]
    place = ReportPlace(out, no_report, inputs)
    predictions = predictions or (_beside(place.chosen) if new_file else None)
    if predictions and check_destination(predictions, inputs).suffix.lower() != ".csv":
        raise InputError(f"--predictions {predictions}: they are written as CSV, so end the name with .csv.")

    from comparisons.analyses.regression.predictions import beside_their_rows
    from comparisons.analyses.regression.request import Request, analyse
    from comparisons.files.tables import read_table
    from comparisons.views.regression.printing import analysis_json, print_analysis
    from comparisons.views.terminal import say

    request = Request(**options, seed=resolve_seed(seed))
    new_rows = read_table(new_file) if new_file else None
    analysis = analyse(request, read_table(data_file), new_rows)
    page = place.path
    predictions = predictions or (_beside(page) if new_file else None)
    if not as_json:
        print_analysis(
            analysis, everything, request.iterations, _PREDICTIONS_PRINTED if predictions else None
        )
    if predictions and analysis.predictions is not None:
        write_csv(beside_their_rows(new_rows, analysis.predictions), predictions, inputs)
    write_report(analysis, page, seed=request.seed)

    if as_json:
        print_json(analysis_json(analysis) | {"report": page, "predictions_file": predictions})
    elif written := {name: path for name, path in (("Report", page), ("Predictions", predictions)) if path}:
        say()
        for name, path in written.items():
            say(f"{name}: {path}")
    if analysis.cross_check:
        exit_with(analysis.cross_check.verdict)
    if analysis.status not in ("converged", "exact"):
        exit_with(Verdict.INCONCLUSIVE)


def _beside(page: Path | None) -> Path | None:
    """Where the predictions go by default."""
    return page and page.with_name(f"{page.stem}-predictions.csv")
