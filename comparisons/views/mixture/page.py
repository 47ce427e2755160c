"""The report on runs, with what a `Mixture` adds to it where a run records one."""

from collections.abc import Sequence

from comparisons.views.mixture.plots import contours, fitted_density
from comparisons.views.page import Block
from comparisons.views.runs.arranging import ShownRun
from comparisons.views.runs.page import RunsReport
from ppl_mixture.spec.mixture import recorded_mixture


class MixtureReport(RunsReport):
    def model_lines(self, run: ShownRun) -> list[str]:
        model = recorded_mixture(run.record)
        return model.describe() if model else super().model_lines(run)

    def model_plots(self) -> Sequence[Block]:
        for run in self.runs:
            if (model := recorded_mixture(run.record)) and (x := run.observed.get("x")) is not None:
                whole = [run for run in self.runs if all(name in run.variables for name in model.unknowns)]
                two_means = model.components == 2 and model.unknowns == ["mu"]
                plots = [fitted_density, contours] if two_means else [fitted_density]
                return [plot(whole, model, x) for plot in plots if whole]
        return []

    def origins(self) -> list[tuple[str, str]]:
        settings = (run.record["mixture"].items() for run in self.runs if "mixture" in run.record)
        models = dict.fromkeys(", ".join(f"{name}={value}" for name, value in items) for items in settings)
        return [*super().origins(), *(("Exact model", f"Mixture({text})") for text in models)]
