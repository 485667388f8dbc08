"""The time to LightGBM's and CatBoost's best MAE on rt-5.

The trees get what those of small_networks.py get, the parts of addresses that qoscast derives, and
out-of-fold statistics of the values. A tenth of the training file is held out: it chooses the rounds, and
the least effort at which qoscast is as accurate. Each then fits the whole training file once, and
that fit is timed: for the peers the boosting alone, and for qoscast the whole command.
"""

import argparse
import os
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import catboost
import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray

import common
import wsdream
from small_networks import inputs

Values = NDArray[np.float64]
#: Inputs and the logarithms of their values.
Labelled = tuple[pd.DataFrame, Values]
#: From inputs and a number of rounds to the predicted values.
Boosted = Callable[[pd.DataFrame, int], Values]

HELD_OUT, FOLDS, PRIOR_ROWS, STOPS = 0.1, 10, 1, 20
SIZES = {"width": 16, "hidden": 64, "bins": 32, "batch": 512, "passes": 0, "table_rate": 0.0225}
#: Members and steps, by rising cost.
LADDER = [*((1, steps) for steps in (125, 250, 375, 500, 750, 1000, 1500, 2000, 4000)), (2, 4000), (6, 8000)]
#: The groups of rows whose values are summed up.
GROUPS = [
    *(["user_id"], ["service_id"], ["service_host"], ["service_provider"], ["service_network"]),
    *(["user_id", f"service_{key}"] for key in ("host", "provider", "subnet", "network", "country")),
    *([f"user_{key}", f"service_{other}"] for key in ("network", "country") for other in ("id", "provider")),
    ["user_country", "service_country"],
]


def statistics(known: pd.DataFrame, logs: Values, asked: pd.DataFrame) -> pd.DataFrame:
    """For each asked row: the usual levels of its ends, and how far each of its groups lies from those."""
    values = pd.Series(logs, known.index)
    levels = {"user_id": pd.Series(0.0, known["user_id"].unique())}
    for _ in range(2):
        for own, other in (("service_id", "user_id"), ("user_id", "service_id")):
            levels[own] = (values - known[other].map(levels[other])).groupby(known[own]).median()
    usual = [sum(rows[side].map(level) for side, level in levels.items()) for rows in (known, asked)]
    columns = {f"level_{side}": asked[side].map(level) for side, level in levels.items()}
    columns["usual"] = usual[1]
    frame = known.assign(log=values, off=values - usual[0])
    for keys in GROUPS:
        grouped, extremes = frame.groupby(keys, observed=True), ["min", "max"] if len(keys) == 1 else []
        summary = grouped["log"].agg(["median", *extremes, "count"])
        summary["off"] = grouped["off"].sum() / (summary["count"] + PRIOR_ROWS)
        found = asked[keys].join(summary, on=keys)
        columns |= {f"{name}_{'_'.join(keys)}": found[name] for name in summary}
    return pd.DataFrame(columns)


def tables(known: pd.DataFrame, asked: pd.DataFrame) -> tuple[Labelled, pd.DataFrame]:
    """No row's statistics know its own value."""
    both = inputs(pd.concat([known, asked]), *map(wsdream.attributes, wsdream.SIDES))
    train, test, logs = both[: len(known)], both[len(known) :], np.log(known["value"].to_numpy())
    folds = np.random.default_rng(0).integers(FOLDS, size=len(train))
    parts = [statistics(train[folds != k], logs[folds != k], train[folds == k]) for k in range(FOLDS)]
    return (train.join(pd.concat(parts)), logs), test.join(statistics(train, logs, test))


def weights(logs: Values) -> Values:
    """An error in the logarithm of a large value costs more."""
    return np.asarray(np.sqrt(1 + np.exp(logs)))


def light(table: pd.DataFrame, logs: Values, rounds: int, threads: int) -> Boosted:
    loss = {"objective": "huber", "alpha": 0.25, "learning_rate": 0.15}
    shape = {"num_leaves": 255, "feature_fraction": 0.3, "max_bin": 63, "cat_smooth": 30}
    quiet = {"num_threads": threads, "force_col_wise": True, "verbose": -1}
    trees = lightgbm.train(loss | shape | quiet, lightgbm.Dataset(table, logs, weight=weights(logs)), rounds)
    return lambda asked, count: np.exp(np.asarray(trees.predict(asked, num_iteration=count)))


def cat(table: pd.DataFrame, logs: Values, rounds: int, threads: int) -> Boosted:
    # Beside the statistics, CatBoost's own handling of categories made it slower and no more accurate.
    numbers = list(table.select_dtypes("number"))
    trees = catboost.CatBoostRegressor(
        rounds,
        loss_function="MAE",
        learning_rate=0.15,
        depth=8,
        rsm=0.5,
        border_count=64,
        thread_count=threads,
        verbose=False,
        allow_writing_files=False,
    ).fit(table[numbers], logs, sample_weight=weights(logs))
    return lambda asked, count: np.exp(trees.predict(asked[numbers], ntree_end=count))


#: With the most rounds of each.
PEERS = {"LightGBM": (light, 400), "CatBoost": (cat, 1200)}


def error(answers: Values, rows: pd.DataFrame) -> float:
    return float(np.abs(answers - rows["value"]).mean())


def ours(
    known: pd.DataFrame, asked: pd.DataFrame, effort: tuple[int, int], threads: int
) -> tuple[float, float]:
    """The seconds of `qoscast fit`, and the MAE."""
    settings = SIZES | {"members": effort[0], "steps": effort[1]}
    options = [*(f"--set={key}={value}" for key, value in settings.items()), "--threads", threads]
    with tempfile.TemporaryDirectory() as folder:
        train, pairs, model, out = (
            Path(folder, name) for name in ("train.csv", "pairs.csv", "m.qos", "out.csv")
        )
        known.to_csv(train, index=False)
        asked[["user", "service"]].to_csv(pairs, index=False)
        seconds = common.qoscast("fit", train, *common.wsdream_lists(), *options, "-o", model).seconds
        common.qoscast("predict", model, pairs, "-o", out)
        return seconds, error(pd.read_csv(out)["prediction"].to_numpy(), asked)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", nargs="*", default=list(PEERS), help=f"some of: {', '.join(PEERS)}")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    train, test = wsdream.rows("rt-5.train"), wsdream.rows("rt-5.test")
    is_held = np.random.default_rng(0).random(len(train)) < HELD_OUT
    rest, held = train[~is_held], train[is_held]
    (rest_inputs, held_inputs), (train_inputs, test_inputs) = tables(rest, held), tables(train, test)
    held_out_error = cache(lambda effort: ours(rest, held, effort, options.threads)[1])

    for name in options.peers:
        boost, most = PEERS[name]
        predict, stops = boost(*rest_inputs, most, options.threads), range(most, 0, -most // STOPS)
        goal, rounds = min((error(predict(held_inputs, stop), held), stop) for stop in stops)
        effort = next((effort for effort in LADDER if held_out_error(effort) <= goal), None)
        if effort is None:
            print(f"{name}: qoscast does not reach its held-out MAE of {goal:.4f}")
            continue
        print(
            f"held-out MAE: {name} {goal:.4f} in {rounds} rounds of at most {most}, "
            f"qoscast {held_out_error(effort):.4f} with members={effort[0]} and steps={effort[1]}"
        )
        peer_seconds, predict = common.timed(partial(boost, *train_inputs, rounds, options.threads))
        seconds, own_error = ours(train, test, effort, options.threads)
        peer_error = error(predict(test_inputs, rounds), test)
        common.compare(f"  test MAE {own_error:.4f} against {peer_error:.4f}", seconds, name, peer_seconds)


if __name__ == "__main__":
    main()
