"""How often `compare` is wrong, on runs whose truth is known."""

from collections import Counter

import click
import numpy as np

from benchmarks.made_draws import DEFECTS, RIGHT, RIGHT_BUT_UNORDERED
from benchmarks.timing import print_table
from comparisons import compare

VERDICTS = ("agree", "inconclusive", "disagree")


def tally(name, make, count):
    count = max(count // 10, 1) if "200" in name else count  # these take thirty times as long
    verdicts = Counter(compare(make()).verdict for _ in range(count))
    return name, count, *(verdicts[verdict] for verdict in VERDICTS)


@click.command()
@click.option("--seed", default=0)
@click.option("--pairs", default=100, help="Of each kind of right run; each defect gets twice as many.")
def main(seed, pairs):
    rng = np.random.default_rng(seed)
    alike = {name: lambda rng, make=make: {"a": make(rng), "b": make(rng)} for name, make in RIGHT.items()}
    right = (
        tally(f"right: {name}", lambda make=make: make(rng), pairs)
        for name, make in (alike | RIGHT_BUT_UNORDERED).items()
    )
    print_table(["Runs", "Pairs", *VERDICTS], right)
    wrong = (
        tally(f"wrong: {name}", lambda make=make: make(rng), 2 * pairs) for name, make in DEFECTS.items()
    )
    print_table(["Runs", "Pairs", *VERDICTS], wrong)


if __name__ == "__main__":
    main()
