"""`ppl-mixture regress`"""

from pathlib import Path
from typing import Any

import click

import comparisons
from comparisons.commands.job import Job, beside, job_options
from comparisons.commands.options import EXISTING_FILE, OUTPUT, POSITIVE_COUNT, draws_option
from comparisons.files.writing import check_destination, write_csv
from comparisons.verdict import Verdict
from ppl_mixture.support.errors import InputError

# Where a file holds them all, this many show what they look like.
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
@click.option("--predictions", type=OUTPUT, help="A CSV for them. Default: beside the report.")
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
@click.option("--max-iterations", type=POSITIVE_COUNT, help="Default: 200.")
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
@draws_option
@click.option(
    "--prior-mean", type=float, help="Of every coefficient. Default: scaled to the data, as are the next."
)
@click.option("--prior-precision", type=float, help="beta ~ N(mean, sigma2 / precision).")
@click.option("--variance-dof", type=float, help="sigma2 ~ IG(dof / 2, scale / 2).")
@click.option("--variance-scale", type=float, help="See --variance-dof.")
@job_options
def regress(
    data_file: Path,
    everything: bool,
    new_file: Path | None,
    predictions: Path | None,
    job: Job,
    **options: Any,
) -> None:
    """Fit a linear model or GLM by hand, and on request in PyMC.

    DATA is a table (CSV, text or .xlsx). FORMULA is as in R: "y ~ x + g", "n ~ a * b + offset(log(t))".
    Formulas are R's, with its common functions: log, poly, ns, factor, relevel, cut, ifelse.

    Separation, a fit on the boundary and a failure to converge end with exit status 3.
    """
    if predictions and not new_file:
        raise InputError("--predictions goes with --predict, which gives the new rows.")
    job.start(data_file, new_file)
    if predictions:
        predictions = job.destination("--predictions", predictions, "CSV", "predictions.csv")
    elif new_file and job.out:
        check_destination(beside(job.out, "predictions.csv"), job.inputs)

    from comparisons.analyses.regression.predictions import beside_their_rows
    from comparisons.analyses.regression.request import Request, analyse
    from comparisons.views.regression.printing import analysis_json, print_analysis

    options["seed"] = job.seed
    request = Request(**options)
    new_rows = comparisons.read_table(new_file) if new_file else None
    analysis = analyse(request, comparisons.read_table(data_file), new_rows)
    if new_file and not predictions and job.path:
        predictions = beside(job.path, "predictions.csv")
    if not job.as_json:
        print_analysis(
            analysis, everything, request.iterations, _PREDICTIONS_PRINTED if predictions else None
        )
    if predictions and analysis.predictions is not None:
        write_csv(beside_their_rows(new_rows, analysis.predictions), predictions, job.inputs)
    page = job.report(analysis)
    verdict = None if analysis.fit.status in ("converged", "exact") else Verdict.INCONCLUSIVE
    verdict = analysis.cross_check.verdict if analysis.cross_check else verdict
    content = (
        analysis_json(analysis) | {"report": page, "predictions_file": predictions} if job.as_json else {}
    )
    job.end(content, verdict, report=page, predictions=predictions)
