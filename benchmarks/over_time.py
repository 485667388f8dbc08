"""The default model on WS-DREAM 2: filling in a random tenth, and forecasting the last four slices.

over_time.py RTDATA.TXT
"""

import json
import sys

import pandas as pd

from common import qoscast

LIMIT = 19.9
FIRST_TEST_SLICE = 60


def evaluate(what: str, *options: object) -> None:
    done = qoscast("evaluate", sys.argv[1], "--max-value", LIMIT, *options, "--json")
    result = json.loads(done.stdout)[0]
    keys = ("mae", "rmse", "rmse_of_mean", "coverage", "fit_seconds", "predict_seconds")
    figures = ", ".join(f"{key} {result[key]:.4g}" for key in keys)
    print(f"{what}: {figures}, {done.peak_megabytes:.0f} MB", flush=True)


def naive_forecasts() -> None:
    rows = pd.read_csv(sys.argv[1], sep=" ", names=["user", "service", "slice", "value"], engine="pyarrow")
    rows = rows[(rows["value"] > 0) & (rows["value"] < LIMIT)]
    past = (
        rows[rows["slice"] < FIRST_TEST_SLICE].groupby(["user", "service"])["value"].agg(["last", "median"])
    )
    later = rows[rows["slice"] >= FIRST_TEST_SLICE].join(past, on=["user", "service"])
    for rule in ("last", "median"):
        print(f"the pair's {rule} value: mae {(later[rule] - later['value']).abs().mean():.4g}")


if __name__ == "__main__":
    evaluate("variational, 10% of all cells", "--density", 0.1)
    evaluate("tltc, 10% of all cells", "--density", 0.1, "--model", "tltc")
    evaluate("variational, last 4 slices", "--last-slices", 4)
    naive_forecasts()
