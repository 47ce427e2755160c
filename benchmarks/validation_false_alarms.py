"""Right samplers through `validate` at its defaults, each run with a seed of its own."""

import argparse
import statistics
from collections import Counter

from benchmarks.bugs import RIGHT
from benchmarks.timing import print_table
from comparisons import validate

# Runs in each round of 100. The quick samplers get most, and one that is not listed gets 1.
SHARES = {
    "regression": 5,
    "change point": 5,
    "hierarchical": 3,
    "logistic": 4,
    "shape and rate": 6,
    "unknown trials": 12,
    "table": 8,
    "truncated": 14,
    "censored": 8,
    "ordered": 10,
    "Wishart": 3,
    "unknown bound": 16,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=0, help="rounds of 100 runs; default: one run of each")
    rounds, total = parser.parse_args().rounds, Counter()

    def rows():
        for number, case in enumerate(RIGHT):
            runs = rounds * SHARES.get(case.family, 1) or 1
            results = [
                validate(case.model(), **case.arguments(), seed=10_000 * number + i) for i in range(runs)
            ]
            verdicts = Counter(str(result.verdict) for result in results)
            total.update(verdicts)
            yield (
                case.family,
                *(verdicts[verdict] for verdict in ("agree", "inconclusive", "disagree")),
                int(statistics.median(result.transitions for result in results)),
                statistics.median(result.detectable or float("nan") for result in results),
            )

    print_table(["right sampler", "agree", "inconclusive", "disagree", "transitions", "detectable"], rows())
    print(f"{total['disagree']} false alarms in {total.total()} runs: {dict(total)}.")


if __name__ == "__main__":
    main()
