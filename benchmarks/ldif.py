"""LDIF against the same cascade built from scikit-learn's forests, on WS-DREAM dataset 1."""

import argparse
import os
import warnings
from functools import partial

import numpy as np
import pandas as pd
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor

import common

Array = NDArray[np.float32]
DEPTH, LEAF, FEATURE_SHARE, FOLDS, PRIOR_ROWS, HELD_OUT = 16, 5, 0.33, 10, 0.5, 4000
STAGES = [
    [RandomForestRegressor, ExtraTreesRegressor],
    [RandomForestRegressor, RandomForestRegressor, ExtraTreesRegressor, ExtraTreesRegressor],
]
GROUPS = {
    "user": [["user", "service_place"], ["user", "service_network"], ["user", "provider"]],
    "service": [["provider"], ["user_place", "provider"], ["user_network", "provider"]],
}


def read(name: str) -> pd.DataFrame:
    """The measurements, with the attributes of both sides."""
    rows = pd.read_csv(common.data(f"wsdream1/{name}.csv.gz")).set_axis(["user", "service", "value"], axis=1)
    for side, file in [("user", "userlist.txt"), ("service", "wslist.txt")]:
        path = common.data(f"wsdream1/{file}")
        listed = pd.read_csv(path, sep="\t", skiprows=[1], encoding="latin-1").iloc[rows[side]].reset_index()
        rows[f"{side}_place"] = listed["[Country]"]
        rows[f"{side}_network"] = listed["[AS]"].str.split().str[0]
        for angle in ["Latitude", "Longitude"]:
            rows[f"{side}_{angle}"] = np.radians(pd.to_numeric(listed[f"[{angle}]"], errors="coerce"))
    rows["provider"] = listed["[Service Provider]"]
    return rows


def features(known: pd.DataFrame, asked: pd.DataFrame) -> Array:
    latitudes, longitudes = ([asked[f"{side}_{a}"] for side in GROUPS] for a in ["Latitude", "Longitude"])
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


def cascade(train: Array, targets: Array, test: Array, options: argparse.Namespace) -> tuple[float, Array]:
    """The seconds spent in fitting forests, and the predictions for `test`."""
    seconds, seeds = 0.0, np.random.RandomState(0)
    for _ in range(options.layers):
        train, test = scanned(train), scanned(test)
        for kinds in STAGES:
            out_of_bag, predictions = [], []
            for kind in kinds:
                forest = kind(
                    options.trees,
                    max_depth=DEPTH,
                    min_weight_fraction_leaf=(LEAF - 0.01) / len(train),
                    max_features=FEATURE_SHARE,
                    bootstrap=True,
                    oob_score=True,
                    n_jobs=options.threads,
                    random_state=seeds,
                )
                seconds += common.timed(partial(forest.fit, train, targets))[0]
                # A row that every tree drew has 0 here.
                out_of_bag.append(np.where(forest.oob_prediction_, forest.oob_prediction_, targets.mean()))
                predictions.append(forest.predict(test))
            train = np.column_stack([train, *out_of_bag]).astype(np.float32)
            test = np.column_stack([test, *predictions]).astype(np.float32)
    answer: Array = test[:, -4:].mean(axis=1)
    return seconds, answer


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
    peer, targets = cascade(table, train.target.to_numpy(np.float32), features(known, test), options)
    error = np.abs(np.exp(low + span * targets) - offset - test.value).mean()
    print(f"ldif {options.split}: MAE qoscast {ours['mae']:.4f}, scikit-learn {error:.4f}")
    common.compare(f"ldif {options.split}, fit", ours["fit_seconds"], "scikit-learn's forests alone", peer)


if __name__ == "__main__":
    main()
