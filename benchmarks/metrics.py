"""What a cheap metric does for a dear one: the MAE of throughput where 5% of the pairs have it."""

import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from common import data, qoscast

SHARE = 0.05
CHEAP, DEAR = "rtt_ms", "throughput_mbps"


def scores(train: pd.DataFrame, test: pd.DataFrame, metrics: str, network: Path) -> tuple[float, float]:
    """The MAE of the dear metric, and the share of its values inside the 80% interval."""
    attributes = ["--users", network / "users.csv", "--services", network / "services.csv"]
    with tempfile.TemporaryDirectory() as name:
        known, held_out = Path(name, "train.csv"), Path(name, "test.csv")
        train.to_csv(known, index=False)
        test[["user", "service", DEAR]].to_csv(held_out, index=False)
        done = qoscast(
            "evaluate", known, "--test", held_out, "--value-column", metrics, *attributes, "--json"
        )
    result = json.loads(done.stdout)[0]
    return result["mae"], result["coverage"]


def main(seeds: range) -> None:
    network = data("networks/skyplane")
    rows = pd.read_csv(network / "measurements.csv.gz")
    # Both directions of a pair fall on one side of the split.
    ends = pd.factorize(rows[["user", "service"]].apply(frozenset, axis=1))[0]
    found: dict[str, list[tuple[float, float]]] = {
        "alone": [],
        "with round trips": [],
        "with shuffled ones": [],
    }
    for seed in seeds:
        random = np.random.default_rng(seed)
        is_known = random.permutation(ends.max() + 1)[ends] < SHARE * (ends.max() + 1)
        train, test = rows.assign(**{DEAR: rows[DEAR].where(is_known)}), rows[~is_known]
        shuffled = train.assign(**{CHEAP: random.permutation(train[CHEAP])})
        found["alone"].append(scores(train, test, DEAR, network))
        found["with round trips"].append(scores(train, test, f"{CHEAP},{DEAR}", network))
        found["with shuffled ones"].append(scores(shuffled, test, f"{CHEAP},{DEAR}", network))
    for how, trials in found.items():
        errors, coverages = zip(*trials, strict=True)
        each = ", ".join(f"{error:.0f}" for error in errors)
        print(
            f"{how}: MAE {statistics.mean(errors):.0f} Mbps ({each}), covers {statistics.mean(coverages):.0%}"
        )


if __name__ == "__main__":
    main(range(*map(int, sys.argv[1:] or ["5"])))
