"""The report on one run, or on several runs against each other."""

from collections import defaultdict
from collections.abc import Sequence

from comparisons.agreement.limits import MINIMUM_ESS, RHAT_LIMIT
from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.draws.runs import LP
from comparisons.verdict import Verdict
from comparisons.views.formatting import number, shortened, versions_text
from comparisons.views.html import fragment
from comparisons.views.page import Banner, Block, Bullets, Code, Facts, Folded, Page, Section
from comparisons.views.runs import chain_plots, posterior_plots
from comparisons.views.runs.arranging import ShownRun, first_few, quantities_worst_first, runs_to_show
from comparisons.views.runs.tables import difference_tables, estimates
from comparisons.wording import listing
from ppl_mixture.support.trees import versions

_MOST_PLOTTED = 9
_MOST_CURVES = 36  # In one plot, over all its panels. This bounds the size of the page.
_OPEN_REMARKS = 8
_FOLDED_REMARKS = 100
_MODEL_LINES = 60


class RunsReport:
    """It knows no model. A subclass adds what one has to show, through `model_lines` and `model_plots`."""

    def __init__(self, result: Comparison | Diagnosis) -> None:
        self.result = result
        self.comparison = result if isinstance(result, Comparison) else None
        self.runs = runs_to_show(result)
        self.worst_first = quantities_worst_first(self.runs, self.comparison)

    def model_lines(self, run: ShownRun) -> list[str]:
        return str(run.record.get("model", "")).splitlines()

    def model_plots(self) -> Sequence[Block]:
        return []

    def page(self) -> Page:
        *others, last = (shortened(run.name, 40) for run in self.runs)
        title = f"Do {', '.join(others)} and {last} agree?" if others else f"Diagnostics of {last}"
        recorded = (run.record["versions"] for run in self.runs if "sampler" in run.record)
        older = dict.fromkeys(("Sampled with", versions_text(one)) for one in recorded if one != versions())
        return Page(title, self.opening(), self.sections(), [*self.origins(), *older])

    def cell(self) -> str:
        """The verdict and the main table. It draws nothing, so a notebook shows it at once."""
        return fragment([*self.opening(), *estimates(self.runs, self.worst_first, self.comparison)])

    def opening(self) -> list[Block]:
        result = self.result
        if isinstance(result, Diagnosis):
            return [_single_banner(result), *_remarks(result.notes)]
        problems = ((run.name, problem) for run in self.runs for problem in run.diagnosis.problems)
        unsaid = [f"{name}: {problem}" for name, problem in problems if problem not in result.reason]
        return [Banner(result.verdict, result.reason, result.advice), *_remarks([*result.notes, *unsaid])]

    def sections(self) -> list[Section]:
        runs, comparison = self.runs, self.comparison
        drawn = [name for name in self.worst_first if name != LP and any(name in run.columns for run in runs)]
        plotted, total = first_few(drawn, runs, min(_MOST_PLOTTED, -(-_MOST_CURVES // len(runs)))), len(drawn)
        which = f"The plots show the {len(plotted)} worst of {total:,} quantities." * (total > len(plotted))
        tables = estimates(runs, self.worst_first, comparison)
        sections = [Section("Model", self._model()), Section("Estimates", tables)]
        if comparison is not None and len(comparison.differences):
            blocks = [_caution(runs), posterior_plots.differences(comparison), *difference_tables(comparison)]
            sections.append(Section("Differences", blocks))
        posterior: list[Block] = [
            which,
            posterior_plots.densities(runs, plotted),
            posterior_plots.pairs(runs, plotted, comparison),
            *self.model_plots(),
        ]
        mixing: list[Block] = [
            chain_plots.traces(runs, plotted),
            chain_plots.log_posterior(runs),
            chain_plots.ranks(runs, plotted),
            chain_plots.autocorrelation(runs, plotted),
            chain_plots.ess_growth(runs, plotted),
        ]
        return [*sections, Section("Posterior", posterior), Section("Mixing", mixing)]

    def origins(self) -> list[tuple[str, str]]:
        """How each run was made."""
        facts = [(run.name, _origin(run)) for run in self.runs]
        if self.comparison is not None and self.comparison.seed is not None:
            facts.insert(0, ("Seed", str(self.comparison.seed)))
        return facts

    def _model(self) -> list[Block]:
        users: dict[str, list[str]] = defaultdict(list)
        for run in self.runs:
            if lines := self.model_lines(run):
                more = [f"... and {len(lines) - _MODEL_LINES:,} more lines"] * (len(lines) > _MODEL_LINES)
                text = "\n".join([*(shortened(line, 400) for line in lines[:_MODEL_LINES]), *more])
                users[text].append(run.name)
        if not users:
            return ["These draws do not record their model or prior."]
        blocks: list[Block] = []
        for text, names in users.items():
            whose = "" if len(names) == len(self.runs) else f"As recorded by {', '.join(names)}:"
            blocks += [whose, Code(text)]
        if observed := next(filter(None, (run.observed for run in self.runs)), None):
            sizes = [f"{values.size:,} values of {name}" for name, values in observed.items()]
            blocks.append(Facts([("Data", ", ".join(sizes[:_OPEN_REMARKS]))]))
        return blocks


def _single_banner(diagnosis: Diagnosis) -> Banner:
    if diagnosis.passed:
        but = f" but {listing(diagnosis.constant, 8)}, which never moved," if diagnosis.constant else ""
        return Banner(
            Verdict.AGREE,
            f"Every quantity{but} has an R-hat of at most {RHAT_LIMIT} and an ESS of at least {MINIMUM_ESS}. "
            "That shows that the chains mix. It does not show that they sample the right posterior.",
            "Compare the draws with a reference, using ppl-mixture check or compare().",
            "Passes its own checks",
        )
    return Banner(
        Verdict.INCONCLUSIVE,
        diagnosis.summary(),
        "Look at the traces. If a chain drifts at first, drop more burn-in; if it moves slowly, run longer "
        "or tune its steps. Do not rely on the estimates yet.",
        "Not ready to use",
    )


def _caution(runs: list[ShownRun]) -> str:
    if failing := [shortened(run.name, 40) for run in runs if not run.diagnosis.passed]:
        return (
            "Monte Carlo errors cannot be trusted in a run that fails its own checks, so a difference that "
            f"involves {' or '.join(failing)} proves nothing yet."
        )
    return ""


def _remarks(sentences: Sequence[str]) -> list[Block]:
    sentences = list(dict.fromkeys(sentences))
    rest = sentences[_OPEN_REMARKS:][:_FOLDED_REMARKS]
    return [Bullets(sentences[:_OPEN_REMARKS]), Folded(f"{len(rest)} more", [Bullets(rest)]) if rest else ""]


def _origin(run: ShownRun) -> str:
    record = run.record
    chains, draws = run.shape
    parts = [f"{chains:,} {'chain' if chains == 1 else 'chains'} of {draws:,} draws"]
    if "files" in record:
        parts.append(f"read from {', '.join(record['files'])}")
    if record.get("cpu_seconds"):
        parts.append(f"{number(record['cpu_seconds'], 2)} CPU seconds")
    settings = {"seed": record.get("seed"), **record.get("settings", {})}
    arguments = ", ".join(f"{k}={shortened(repr(v), 200)}" for k, v in settings.items() if v is not None)
    sampler = record.get("sampler", run.name)
    lines = ["; ".join(parts), arguments if sampler == run.name else f"{sampler}: {arguments}"]
    return "\n".join(lines) if arguments else lines[0]
