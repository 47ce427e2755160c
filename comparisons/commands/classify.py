"""`ppl-mixture classify`"""

from functools import partial
from pathlib import Path
from typing import Any

import click

import comparisons
import handwritten
from comparisons.commands.job import Job
from comparisons.commands.mixture_options import Data, MixtureOptions, mixture_options
from comparisons.commands.options import EXISTING_FILE, OUTPUT, json_option, option_group, seed_option
from comparisons.files.writing import write_csv
from comparisons.verdict import Verdict
from comparisons.views.terminal import print_table, say
from ppl_mixture.support.errors import InputError

_out_option = click.option("--out", type=OUTPUT, help="The CSV file. Default: in a new results folder.")


@click.command()
@click.argument("data_file", metavar="DATA", type=EXISTING_FILE)
@mixture_options
@click.option("--new", "new_file", type=EXISTING_FILE, help="Classify this table's rows instead of DATA's.")
@click.option("--value", "values", type=float, multiple=True, help="Classify this value instead. May repeat.")
@click.option("--density", type=OUTPUT, help="Also write the predictive density and its 90% band, as CSV.")
@option_group("job", partial(Job, kind="CSV"), _out_option, seed_option, json_option)
def classify(
    data_file: Path,
    mixture: MixtureOptions,
    new_file: Path | None,
    values: tuple[float, ...],
    density: Path | None,
    job: Job,
) -> None:
    """Say which component of a mixture each row belongs to.

    Fits the mixture to DATA (CSV, text or .xlsx), and writes its rows as CSV, each with its probability
    for every component. Exit status 3 means that the fit did not converge.
    """
    if new_file and values:
        raise InputError("Give --new or --value, not both.")
    job.start(data_file, new_file, mixture.file)
    density = density and job.destination("--density", density, "CSV", "density.csv")
    if job.out and density and density.resolve() == job.out.resolve():
        raise InputError(f"--out and --density both name {job.out}. Give each a file of its own.")

    import pandas as pd

    from comparisons.analyses.mixture.classifying import classification, with_memberships
    from comparisons.files.tables import as_written
    from ppl_mixture.spec.observations import as_observations

    model, found = mixture.model(), comparisons.read_column(data_file, mixture.column)
    data, rows = Data.of(found, data_file), _new_rows(new_file, found) if new_file else found
    new = as_observations(values) if values else rows.values if new_file else None
    assert job.seed is not None
    result = classification(model, data.x, new, job.seed)
    if values:
        table = with_memberships(pd.DataFrame({rows.name: values}), result.probabilities)
    else:
        table = with_memberships(as_written(rows.table), result.probabilities, rows.table[rows.name].notna())
    assert job.path is not None
    write_csv(table, job.path, job.inputs)
    if density:
        write_csv(pd.DataFrame(handwritten.predictive_density(result.run)._asdict()), density, job.inputs)

    tables = {"summary": result.summary.reset_index()} | ({"values": table} if values else {})
    notes = (*(rows.notes if new_file else ()), *result.notes)
    if not job.as_json:
        data.print_with(result.model.describe(), job.seed)
        for shown in tables.values():
            cells = [[f"{cell:.7g}" for cell in row] for row in shown.itertuples(index=False)]
            print_table(list(shown), cells)
            say()
        for note in notes:
            say(note)
    content = {"components": model.components} | {name: it.to_dict("records") for name, it in tables.items()}
    content |= {"converged": result.converged, "notes": notes, "rows": len(table), "seed": job.seed}
    content |= {"data": data.json(), "model": result.model.to_dict(), "out": job.path, "density": density}
    verdict = None if result.converged else Verdict.INCONCLUSIVE
    job.end(content, verdict, memberships=job.path, density=density)


def _new_rows(path: Path, fitted: Any) -> Any:
    """The column that has the fitted one's name. Only a file without names may do without."""
    table = comparisons.read_table(path)
    unnamed = not (table.attrs["header_line"] and fitted.table.attrs["header_line"])
    return comparisons.read_column(path, None if unnamed and fitted.name not in table else fitted.name)
