"""Error against probes, planned and random. With a file name, it also draws the curves."""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from common import data, evaluate, qoscast, wsdream_lists

Curves = dict[str, list[float]]


def curves(
    known: pd.DataFrame, pool: pd.DataFrame, test: pd.DataFrame, budgets: list[int], options: list[str | Path]
) -> Curves:
    """The MAE on `test` after a refit on `known` and so many rows of `pool`, starting with none."""
    with tempfile.TemporaryDirectory() as name:
        train, pairs, asked, model, plan = (
            Path(name) / file for file in ("train.csv", "pairs.csv", "test.csv", "model.qos", "plan.csv")
        )
        pair = list(pool.columns[:2])
        known.to_csv(train, index=False)
        pool[pair].to_csv(pairs, index=False)
        test.to_csv(asked, index=False)
        qoscast("fit", train, *options, "-o", model)
        qoscast("plan", model, "--budget", budgets[-1], "--candidates", pairs, "-o", plan)
        orders = {
            "planned": pd.read_csv(plan)[pair].merge(pool),
            "random": pool.sample(frac=1, random_state=0),
        }

        def error(added: pd.DataFrame) -> float:
            pd.concat([known, added]).to_csv(train, index=False)
            return float(evaluate(train, "--test", asked, *options)["mae"])

        start = error(pool[:0])
        return {how: [start, *(error(rows[:budget]) for budget in budgets)] for how, rows in orders.items()}


def main() -> None:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(data(f"{name}.csv.gz"))

    unmeasured = read("planetlab/rtt-5.test").sample(frac=1, random_state=1)
    cases: dict[str, tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame, list[int], list[str | Path]]] = {
        "WS-DREAM response time (s)": (
            read("wsdream1/rt-2.5.train"),
            read("wsdream1/rt-2.5.test"),
            read("wsdream1/rt-5.test"),
            [3000, 6000, 12000],
            wsdream_lists(),
        ),
        "PlanetLab round trip (ms)": (
            read("planetlab/rtt-5.train"),
            unmeasured[:50_000],
            unmeasured[50_000:],
            [750, 1500, 3000],
            ["--symmetric"],
        ),
    }
    figure, panels = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for panel, (title, (known, pool, test, budgets, options)) in zip(panels, cases.items(), strict=True):
        for how, errors in curves(known, pool, test, budgets, options).items():
            steps = ", ".join(
                f"{probes}: {mae:.4g}" for probes, mae in zip([0, *budgets], errors, strict=True)
            )
            print(f"{title}, {how}: {steps}", flush=True)
            panel.plot([0, *budgets], errors, marker="o", label=how)
        panel.set(title=title, xlabel="probes added", ylabel="MAE")
        panel.legend(frameon=False)
    if len(sys.argv) > 1:
        figure.savefig(sys.argv[1], dpi=100)


if __name__ == "__main__":
    main()
