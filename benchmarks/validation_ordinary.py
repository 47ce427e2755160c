"""Ordinary right samplers, with unchanged models of real-sized data, through `validate` at its defaults."""

import argparse
import statistics
import time
from collections import Counter

from benchmarks.ordinary import CASES
from comparisons import validate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="of the data and of the check")
    parser.add_argument("only", nargs="*", help="run the cases whose names hold one of these")
    options, verdicts, seconds = parser.parse_args(), Counter(), []
    for name, case in CASES.items():
        if options.only and not any(word in name for word in options.only):
            continue
        began = time.process_time()
        result = validate(**case.arguments(options.seed), seed=options.seed)
        verdicts[str(result.verdict)] += 1
        seconds.append(time.process_time() - began)
        how = "observed" if result.approximate else "simulated"
        shrunk = result.coverage["check"].str.contains("observations").any()
        print(
            f"{name}: {result.verdict} on {how} data{', and on fewer' * int(shrunk)}, bound "
            f"{result.detectable or float('nan'):.2f}, {result.transitions:,} "
            f"transitions, {seconds[-1]:.0f} CPU s",
            flush=True,
        )
        if result.verdict != "agree":
            print(f"    {result.reason}", *result.notes, flush=True)
    print(f"{verdicts.total()} samplers: {dict(verdicts)}. Median {statistics.median(seconds):.0f} CPU s.")


if __name__ == "__main__":
    main()
