"""LDIF against the same cascade of binned forests, from scikit-learn and from LightGBM, on WS-DREAM.

All get the same features in 256 bins, and the same trees, depth, leaves and share of features. The peers'
clocks run only while they grow forests. LightGBM has no out-of-bag answers, so it grows each of its forests
on the features of scikit-learn's cascade.
"""

import argparse
import os
import warnings
from collections import defaultdict
from functools import partial

import lightgbm
import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

import common
import wsdream

Array = NDArray[np.float32]
DEPTH, LEAF, FEATURE_SHARE, FOLDS, PRIOR_ROWS, HELD_OUT = 16, 5, 0.33, 10, 0.5, 4000
#: The share of the rows that a bootstrap sample holds.
DRAWN = 0.632
#: For each forest of a stage, whether its cuts are random.
STAGES = [[False, True], [False, False, True, True]]
GROUPS = {
    "user": [["user", "service_country"], ["user", "service_network"], ["user", "service_provider"]],
    "service": [
        ["service_provider"],
        ["user_country", "service_provider"],
        ["user_network", "service_provider"],
    ],
}


def read(name: str) -> pd.DataFrame:
    """The measurements, with the attributes of both sides."""
    rows = wsdream.rows(name)
    for side in GROUPS:
        listed = wsdream.attributes(side)
        listed[["latitude", "longitude"]] = np.radians(listed[["latitude", "longitude"]])
        rows = rows.join(listed.add_prefix(f"{side}_"), on=side)
    return rows


def features(known: pd.DataFrame, asked: pd.DataFrame) -> Array:
    latitudes, longitudes = ([asked[f"{side}_{a}"] for side in GROUPS] for a in ["latitude", "longitude"])
    across = np.cos(latitudes[0]) * np.cos(latitudes[1]) * np.cos(longitudes[0] - longitudes[1])
    similarity = (0.5 + (np.sin(latitudes[0]) * np.sin(latitudes[1]) + across) / 2).fillna(0.5)
    halves = []
    for (side, groups), latitude, longitude in zip(GROUPS.items(), latitudes, longitudes, strict=True):
        own = known.groupby(side).target
        summaries = [own.mean(), own.median(), own.quantile(0.85)]
        columns = [asked[side].map(summary).fillna(known.target.mean()) for summary in summaries]
        wider = columns[0]
        for keys in groups:
            found = asked.join(known.groupby(keys).target.agg(["sum", "count"]), on=keys)
            wider = (found["sum"].fillna(0) + PRIOR_ROWS * wider) / (found["count"].fillna(0) + PRIOR_ROWS)
            columns.append(wider)
        columns += [(0.5 + latitude / np.pi).fillna(0), (0.5 + longitude / 2 / np.pi).fillna(0), similarity]
        halves.append(np.column_stack(columns))
    return np.stack(halves, axis=2).reshape(len(asked), -1).astype(np.float32)


def scanned(table: Array) -> Array:
    window = table.shape[1] // 8
    a = sliding_window_view(table.reshape(len(table), -1, 2), window, axis=1)
    second = a @ a.swapaxes(2, 3)
    means = [second.mean(axis=(2, 3)) / window, (second @ a).mean(axis=(2, 3)) / (2 * window)]
    return np.hstack([table, np.stack(means, axis=2).reshape(len(table), -1)])


def binned(train: Array, test: Array) -> list[Array]:
    """Half of the edges lie at quantiles, and half are evenly spaced."""
    even = np.linspace(train.min(axis=0), train.max(axis=0), 130)[1:-1]
    edges = np.sort(np.vstack([even, np.quantile(train, np.arange(1, 128) / 128, axis=0)]), axis=0)
    return [np.array(list(map(np.searchsorted, edges.T, rows.T)), np.float32).T for rows in (train, test)]


def cascade(
    train: Array, targets: Array, test: Array, options: argparse.Namespace
) -> dict[str, tuple[float, Array]]:
    """For each peer, the seconds spent in growing forests, and the predictions for `test`."""
    seconds: dict[str, float] = defaultdict(float)
    seeds = np.random.RandomState(0)
    light = {
        "boosting": "rf",
        "max_depth": DEPTH,
        "num_leaves": len(train) // LEAF,
        "min_data_in_leaf": round(DRAWN * LEAF),
        "feature_fraction_bynode": FEATURE_SHARE,
        "bagging_fraction": DRAWN,
        "bagging_freq": 1,
        "max_bin": 256,
        "force_col_wise": True,
        "num_threads": options.threads,
        "verbose": -1,
    }
    for _ in range(options.layers):
        train, test = scanned(train), scanned(test)
        for stage in STAGES:
            known, asked = binned(train, test)
            dataset = lightgbm.Dataset(known, targets, params=light).construct()
            out_of_bag, answers = [], defaultdict(list)
            for random_cuts in stage:
                forest = (ExtraTreesRegressor if random_cuts else RandomForestRegressor)(
                    options.trees,
                    max_depth=DEPTH,
                    min_weight_fraction_leaf=(LEAF - 0.01) / len(train),
                    max_features=FEATURE_SHARE,
                    bootstrap=True,
                    oob_score=True,
                    n_jobs=options.threads,
                    random_state=seeds,
                )
                seconds["scikit-learn"] += common.timed(partial(forest.fit, known, targets))[0]
                # A row that every tree drew has 0 here.
                out_of_bag.append(np.where(forest.oob_prediction_, forest.oob_prediction_, targets.mean()))
                answers["scikit-learn"].append(forest.predict(asked))
                settings = light | {"extra_trees": random_cuts, "seed": seeds.randint(1 << 30)}
                taken, trees = common.timed(
                    partial(lightgbm.train, settings, dataset, options.trees, keep_training_booster=True)
                )
                seconds["LightGBM"] += taken
                answers["LightGBM"].append(trees.predict(asked, num_threads=options.threads))
            train = np.column_stack([train, *out_of_bag]).astype(np.float32)
            test = np.column_stack([test, *answers["scikit-learn"]]).astype(np.float32)
    return {peer: (seconds[peer], np.mean(answers[peer], axis=0)) for peer in seconds}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--split", default="rt-2.5")
    parser.add_argument("--trees", type=int, default=10)
    parser.add_argument("--layers", type=int, default=2)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")

    settings = [
        f"--set={key}={value}" for key, value in [("trees", options.trees), ("layers", options.layers)]
    ]
    ours = common.evaluate(
        *common.wsdream_split(options.split),
        *common.wsdream_lists(),
        *["--model", "ldif", "--set=patience=0", *settings, "--threads", options.threads],
    )

    known, test = read(f"{options.split}.train"), read(f"{options.split}.test")
    offset = 0.01 * known.value.median()
    logs = np.log(known.value + offset)
    low, span = logs.min(), logs.max() - logs.min()
    known["target"] = (logs - low) / span
    # qoscast keeps so many rows from its forests, for the early stop and the intervals.
    train = known.sample(len(known) - HELD_OUT, random_state=0)
    folds = np.arange(len(train)) * FOLDS // len(train)
    table = np.vstack([features(train[folds != fold], train[folds == fold]) for fold in range(FOLDS)])
    peers = cascade(table, train.target.to_numpy(np.float32), features(known, test), options)
    for peer, (seconds, targets) in peers.items():
        error = np.abs(np.exp(low + span * targets) - offset - test.value).mean()
        what = f"ldif {options.split} (MAE {ours['mae']:.4f} against {error:.4f})"
        common.compare(what, ours["fit_seconds"], peer, seconds)


if __name__ == "__main__":
    main()
