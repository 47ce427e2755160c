"""`ppl-mixture classify`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from comparisons.commands.common import EXISTING_FILE, exit_with, json_option, print_json, seed_option
from comparisons.commands.mixture_data import Data, print_setting
from comparisons.commands.model_options import ModelOptions, column_option, model_options
from comparisons.commands.reporting import RESULTS_FOLDER, ReportPlace
from comparisons.files.writing import check_destination
from comparisons.verdict import Verdict
from ppl_mixture.support.errors import InputError
from ppl_mixture.support.seeds import resolve_seed

if TYPE_CHECKING:
    import pandas as pd

    from comparisons.files.columns import Column

_OUTPUT = click.Path(path_type=Path)


@click.command()
@click.argument("data_file", metavar="DATA", type=EXISTING_FILE)
@column_option
@model_options
@click.option("--new", "new_file", type=EXISTING_FILE, help="Classify this table's rows instead of DATA's.")
@click.option("--value", "values", type=float, multiple=True, help="Classify this value instead. May repeat.")
@click.option("--out", type=_OUTPUT, help=f"The CSV file. Default: in a new folder in {RESULTS_FOLDER}.")
@click.option("--density", type=_OUTPUT, help="Also write the predictive density and its 90% band, as CSV.")
@seed_option
@json_option
def classify(
    data_file: Path,
    column: str | None,
    model_options: ModelOptions,
    new_file: Path | None,
    values: tuple[float, ...],
    out: Path | None,
    density: Path | None,
    seed: int | None,
    as_json: bool,
) -> None:
    """Say which component of a mixture each row belongs to.

    Fits the mixture to DATA (CSV, text or .xlsx), and writes its rows as CSV, each with its probability
    for every component. Exit status 3 means that the fit did not converge.
    """
    if new_file and values:
        raise InputError("Give --new or --value, not both.")
    inputs, seed = [data_file, new_file, *model_options.inputs], resolve_seed(seed)
    model, place = model_options.mixture(), ReportPlace(None, no_report=out is not None)
    out = out and _destination(out, inputs)
    density = density and _destination(density, inputs, "density")
    if out and density and density.resolve() == out.resolve():
        raise InputError(f"--out and --density both name {out}. Give each a file of its own.")

    import pandas as pd

    from comparisons.analyses.mixture.classifying import classification, with_memberships
    from comparisons.files.as_written import as_written
    from comparisons.files.columns import read_column
    from comparisons.files.writing import write_csv
    from comparisons.views.terminal import print_table, say
    from handwritten.mixture.predictive import predictive_density
    from ppl_mixture.spec.observations import as_observations

    found = read_column(data_file, column)
    data = Data.of(found, data_file)
    rows = _new_rows(new_file, found) if new_file else found
    new = as_observations(values) if values else rows.values if new_file else None

    result = classification(model, data.x, new, seed)
    if values:
        table = with_memberships(pd.DataFrame({found.name: values}), result.probabilities)
    else:
        table = with_memberships(as_written(rows.table), result.probabilities, rows.table[rows.name].notna())
    out = place.path.with_suffix(".csv") if place.path else out
    assert out is not None
    write_csv(table, out, inputs)
    if density:
        write_csv(pd.DataFrame(predictive_density(result.run)._asdict()), density, inputs)

    notes = (*(rows.notes if new_file else ()), *result.notes)
    if as_json:
        content = {"components": model.components, "summary": result.summary.reset_index().to_dict("records")}
        content |= {"values": table.to_dict("records")} if values else {}
        content |= {"converged": result.converged, "notes": notes, "rows": len(table), "seed": seed}
        print_json(
            content | {"data": data.json(), "model": result.model.to_dict(), "out": out, "density": density}
        )
    else:
        print_setting(data, result.model, seed)
        print_table(*_shown(result.summary.reset_index()))
        if values:
            say()
            print_table(*_shown(table))
        say()
        for line in (*notes, f"Memberships: {out}", *([f"Density:     {density}"] if density else [])):
            say(line)
    if not result.converged:
        exit_with(Verdict.INCONCLUSIVE)


def _destination(path: Path, inputs: list[Path | None], stem: str = "classify") -> Path:
    path = path.expanduser()
    path = check_destination(path / f"{stem}.csv" if path.is_dir() or not path.suffix else path, inputs)
    if path.suffix.lower() != ".csv":
        raise InputError(f"Cannot write {path}: the output is CSV. Give FILE.csv, or a folder.")
    return path


def _new_rows(path: Path, fitted: "Column") -> "Column":
    """The column that has the fitted one's name. Only a file without names may do without."""
    from comparisons.files.columns import read_column
    from comparisons.files.tables import read_table

    table = read_table(path)
    unnamed = not (table.attrs["header_line"] and fitted.table.attrs["header_line"])
    return read_column(path, None if unnamed and fitted.name not in table else fitted.name)


def _shown(table: "pd.DataFrame") -> tuple[list[str], list[list[str]]]:
    rows = [[f"{cell:.7g}" for cell in row] for row in table.itertuples(index=False)]
    return list(table.columns), rows
