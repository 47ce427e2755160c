"""Every planted bug through `validate` at its defaults, and with --calibration through calibration too."""

import argparse
import statistics
from collections import Counter

from benchmarks.bugs import BUGS
from benchmarks.timing import print_table
from comparisons import validate

# Calibration is stopped at this many times our transitions, which makes its count a lower bound.
TIMES, LEAST = 30, 10_000
# Where that would take too long it is not run, and the ratio counts as 0.
MOST = 200_000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1])
    parser.add_argument("--calibration", action="store_true", help="takes several minutes more")
    options = parser.parse_args()
    verdicts, named, ratios, spent = Counter(), [], [], []

    def rows():
        for case in BUGS:
            for seed in options.seeds:
                result = validate(case.model(), **case.arguments(), seed=seed)
                verdicts[str(result.verdict)] += 1
                spent.append(result.transitions)
                if case.block:
                    named.append(result.block == case.block)
                row = [case.name, seed, result.verdict, result.block or "", result.transitions]
                row += [result.locating_transitions, ""]
                if options.calibration and not result.approximate:
                    transitions, found = calibration(case, result.transitions, seed)
                    ratios.append(transitions / result.transitions if result.verdict == "disagree" else 0.0)
                    row[-1] = f"{'' if found else '> '}{transitions:,}"
                yield row

    print_table(["bug", "seed", "verdict", "block", "transitions", "to locate", "calibration"], rows())
    print(f"{len(BUGS)} bugs: {dict(verdicts)}. Median transitions: {statistics.median(spent):,.0f}.")
    print(f"Block named: {sum(named)} of {len(named)} that lie in one block of several.")
    if ratios:
        print(f"Calibration needs at least {statistics.median(ratios):.0f} times the transitions (median).")


def calibration(case, ours: int, seed: int) -> tuple[int, bool]:
    most = max(TIMES * ours, LEAST)
    if most > MOST:
        return 0, False
    result = validate(case.model(), run=case.without_a_start(), max_transitions=most, seed=seed)
    return result.transitions, result.verdict == "disagree"


if __name__ == "__main__":
    main()
