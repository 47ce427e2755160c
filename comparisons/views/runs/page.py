"""The report on one run, or on several runs against each other."""

from typing import Any

from comparisons.agreement.limits import MINIMUM_ESS, RHAT_LIMIT
from comparisons.agreement.results import Comparison, Diagnosis
from comparisons.draws.runs import LP
from comparisons.verdict import Verdict
from comparisons.views.formatting import number, shortened
from comparisons.views.page import Banner, Block, Bullets, Code, Facts, Folded, Section
from comparisons.views.runs import chain_plots, posterior_plots
from comparisons.views.runs.arranging import ShownRun, first_few, quantities_worst_first, runs_to_show
from comparisons.views.runs.mixture_plots import mixture_plots
from comparisons.views.runs.tables import difference_tables, estimates
from comparisons.wording import listing
from ppl_mixture.spec.mixture import recorded_mixture
from ppl_mixture.support.trees import record_of

_MOST_PLOTTED = 9
_MOST_CURVES = 36  # In one plot, over all its panels. This bounds the size of the page.
_OPEN_REMARKS = 8
_FOLDED_REMARKS = 100
_MODEL_LINES = 60


class RunsReport:
    def __init__(self, result: Comparison | Diagnosis, name: str | None = None) -> None:
        self.result = result
        self.comparison = result if isinstance(result, Comparison) else None
        diagnoses = result.diagnoses if isinstance(result, Comparison) else {name or _name_of(result): result}
        self.runs = runs_to_show(diagnoses)
        self.worst_first = quantities_worst_first(self.runs, self.comparison)

    @property
    def title(self) -> str:
        *others, last = (shortened(run.name, 40) for run in self.runs)
        return f"Do {', '.join(others)} and {last} agree?" if others else f"Diagnostics of {last}"

    def opening(self, notes: tuple[str, ...] = ()) -> list[Block]:
        result = self.result
        if isinstance(result, Diagnosis):
            return [_single_banner(result), *_remarks([*notes, *result.notes])]
        said = " ".join([result.reason, result.advice, *result.notes])
        own = [
            f"{run.name}: {sentence}"
            for run in self.runs
            for sentence in run.diagnosis.problems
            if sentence not in said
        ]
        return [
            Banner(result.verdict, result.reason, result.advice),
            *_remarks([*notes, *result.notes, *own]),
        ]

    def estimates(self) -> list[Block]:
        tabled = [q for q in self.worst_first if any(q in run.diagnosis.table.index for run in self.runs)]
        return estimates(self.runs, tabled, self.comparison)

    def sections(self) -> list[Section]:
        runs, comparison = self.runs, self.comparison
        drawn = [name for name in self.worst_first if name != LP and any(name in run.columns for run in runs)]
        plotted, total = first_few(drawn, runs, min(_MOST_PLOTTED, -(-_MOST_CURVES // len(runs)))), len(drawn)
        which = (
            f"The plots show the {len(plotted)} worst of {total:,} quantities."
            if total > len(plotted)
            else ""
        )
        sections = [Section("Model", _model(runs)), Section("Estimates", self.estimates())]
        if comparison is not None and len(comparison.differences):
            blocks = [_caution(runs), posterior_plots.differences(comparison), *difference_tables(comparison)]
            sections.append(Section("Differences", blocks))
        posterior: list[Block] = [
            which,
            posterior_plots.densities(runs, plotted),
            posterior_plots.pairs(runs, plotted, comparison),
            *mixture_plots(runs),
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
        settings = (run.record["mixture"].items() for run in self.runs if "mixture" in run.record)
        models = dict.fromkeys(", ".join(f"{name}={value}" for name, value in items) for items in settings)
        return [*facts, *(("Exact model", f"Mixture({text})") for text in models)]

    def versions(self) -> list[dict[str, str]]:
        return [run.record["versions"] for run in self.runs if "sampler" in run.record]


def _name_of(diagnosis: Diagnosis) -> str:
    return str(record_of(diagnosis.run).get("sampler", "the draws"))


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


def _remarks(sentences: list[str]) -> list[Block]:
    sentences = list(dict.fromkeys(sentences))
    rest = sentences[_OPEN_REMARKS:][:_FOLDED_REMARKS]
    return [Bullets(sentences[:_OPEN_REMARKS]), Folded(f"{len(rest)} more", [Bullets(rest)]) if rest else ""]


def _model(runs: list[ShownRun]) -> list[Block]:
    users: dict[str, list[str]] = {}
    for run in runs:
        if text := _described(run.record):
            users.setdefault(text, []).append(run.name)
    if not users:
        return ["These draws do not record their model or prior."]
    blocks: list[Block] = []
    for text, names in users.items():
        blocks += ["" if len(names) == len(runs) else f"As recorded by {', '.join(names)}:", Code(text)]
    observed = next((g for run in runs if (g := run.diagnosis.run.children.get("observed_data"))), None)
    if observed is not None:
        sizes = [f"{values.size:,} values of {name}" for name, values in observed.data_vars.items()]
        blocks.append(Facts([("Data", ", ".join(sizes[:_OPEN_REMARKS]))]))
    return blocks


def _described(record: dict[str, Any]) -> str:
    mixture = recorded_mixture(record)
    lines = mixture.describe() if mixture else str(record.get("model", "")).splitlines()
    more = [f"... and {len(lines) - _MODEL_LINES:,} more lines"] if len(lines) > _MODEL_LINES else []
    return "\n".join([*(shortened(line, 400) for line in lines[:_MODEL_LINES]), *more])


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
