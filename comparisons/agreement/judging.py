"""The one pass from runs to a verdict."""

from collections.abc import Sequence
from dataclasses import replace

from comparisons.agreement.align import UNKNOWN, KnownModel, align
from comparisons.agreement.gate.together import gate
from comparisons.agreement.match.resolution import rounded_alike
from comparisons.agreement.results import Comparison
from comparisons.agreement.test.differences import run_tests
from comparisons.agreement.verdict.rulings import rule
from comparisons.agreement.verdict.words import notes_on
from comparisons.draws.runs import Run, with_arrays


def judge(
    runs: Sequence[Run],
    tolerance: float,
    level: float,
    notes: Sequence[str] = (),
    seed: int | None = None,
    model: KnownModel = UNKNOWN,
) -> Comparison:
    """The verdict on runs that hold the same variables.

    `match.names` sees to that beforehand, since the names decide which model is known or fitted.
    """
    matched = rounded_alike(runs)
    aligned = align(matched, model)
    gated = gate(aligned)
    evidence = run_tests(gated, level)
    ruling = rule(evidence, tolerance)

    diagnoses = {
        name: replace(found, run=with_arrays(found.run, "derived", evidence.combinations.get(name, {})))
        for name, found in gated.diagnoses.items()
    }
    notes, doubted = (*notes, *notes_on(gated)), any(run.doubt for run in aligned)
    tables = gated.pooled, evidence.differences
    return Comparison(*ruling, diagnoses, *tables, tolerance, notes, seed, doubted=doubted)
