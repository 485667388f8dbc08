"""The default model against boosted trees on small real networks, of whose pairs 15% are known.

The trees get the same ids, attributes and positions, the distance, and a flag for each attribute that
both ends share. Their settings and rounds are chosen on a fifth of the training pairs.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import catboost
import lightgbm
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from common import data, qoscast

NETWORKS = {"skyplane": "rtt_ms", "cloudflare-d1": "latency_ms"}
KNOWN = 0.15
SEEDS = range(3)
ROUNDS = (100, 300, 1000)

Values = NDArray[np.float64]
# From training inputs and logarithms, and other inputs, to the logarithms after each of ROUNDS.
Booster = Callable[[pd.DataFrame, Values, pd.DataFrame], list[Values]]


def inputs(rows: pd.DataFrame, users: pd.DataFrame, services: pd.DataFrame) -> pd.DataFrame:
    """What the trees know of each row. The attributes are indexed by id."""
    user, service = (
        listed.loc[rows[side]].reset_index(names="id")
        for side, listed in (("user", users), ("service", services))
    )
    table = pd.concat([user.add_prefix("user_"), service.add_prefix("service_")], axis=1)
    a, b, across = np.radians(
        [user["latitude"], service["latitude"], user["longitude"] - service["longitude"]]
    )
    table["distance"] = np.arccos(
        np.clip(np.sin(a) * np.sin(b) + np.cos(a) * np.cos(b) * np.cos(across), -1, 1)
    )
    for name in user.columns.intersection(service.columns).drop(["id", "latitude", "longitude"]):
        table[f"same_{name}"] = (user[name] == service[name]).astype(float)
    texts = table.select_dtypes(exclude="number").columns
    table[texts] = table[texts].fillna("").astype("category")
    return table


def light(objective: str, leaves: int) -> Booster:
    def boost(known: pd.DataFrame, logs: Values, asked: pd.DataFrame) -> list[Values]:
        settings = {"objective": objective, "alpha": 0.1, "num_leaves": leaves, "learning_rate": 0.08}
        small_data = {"min_data_in_leaf": 3, "min_data_per_group": 5, "feature_fraction": 0.7}
        quiet = {"verbose": -1, "num_threads": 1}
        trees = lightgbm.train(settings | small_data | quiet, lightgbm.Dataset(known, logs), ROUNDS[-1])
        return [np.asarray(trees.predict(asked, num_iteration=count, num_threads=1)) for count in ROUNDS]

    return boost


def cat(loss: str, depth: int) -> Booster:
    def boost(known: pd.DataFrame, logs: Values, asked: pd.DataFrame) -> list[Values]:
        trees = catboost.CatBoostRegressor(
            ROUNDS[-1],
            learning_rate=0.08,
            depth=depth,
            loss_function=loss,
            cat_features=list(known.select_dtypes("category")),
            one_hot_max_size=255,
            border_count=64,
            thread_count=1,
            verbose=False,
            allow_writing_files=False,
        ).fit(known, logs)
        return [trees.predict(asked, ntree_end=count, thread_count=1) for count in ROUNDS]

    return boost


PEERS = {
    "LightGBM": [light(objective, leaves) for objective in ("l1", "huber") for leaves in (7, 20)],
    "CatBoost": [cat(loss, depth) for loss in ("MAE", "RMSE") for depth in (4, 6)],
}


def tuned(boosters: list[Booster], table: pd.DataFrame, truth: Values, draw: Values) -> Values:
    """The answers for the unknown pairs, by the settings that do best on held-out known ones."""
    known, fitted = draw < KNOWN, draw < 0.8 * KNOWN
    held = known & ~fitted
    errors = [
        [
            np.abs(np.exp(logs) - truth[held]).mean()
            for logs in boost(table[fitted], np.log(truth[fitted]), table[held])
        ]
        for boost in boosters
    ]
    best, rounds = np.unravel_index(np.argmin(errors), np.shape(errors))
    return np.exp(boosters[best](table[known], np.log(truth[known]), table[~known])[rounds])


def ours(known: pd.DataFrame, asked: pd.DataFrame, folder: Path) -> Values:
    with tempfile.TemporaryDirectory() as name:
        train, pairs, model, out = (
            Path(name, file) for file in ("train.csv", "pairs.csv", "m.qos", "out.csv")
        )
        known.to_csv(train, index=False)
        asked[["user", "service"]].to_csv(pairs, index=False)
        qoscast(
            "fit", train, "--users", folder / "users.csv", "--services", folder / "services.csv", "-o", model
        )
        qoscast("predict", model, pairs, "-o", out)
        return np.asarray(pd.read_csv(out)["prediction"])


def scores(users: Any, truth: Values, answers: Values) -> dict[str, float]:
    table = pd.DataFrame({"user": np.asarray(users), "truth": truth, "answer": answers})
    fastest, by_user = table.nsmallest(len(table) // 20, "truth"), table.groupby("user")
    return {
        "MAE": np.abs(answers - truth).mean(),
        "MRE of the fastest 5%": (fastest["answer"] / fastest["truth"] - 1).abs().median(),
        "regret": truth[by_user["answer"].idxmin()].mean() - by_user["truth"].min().mean(),
    }


def main() -> None:
    for network in sys.argv[1:] or NETWORKS:
        folder, column = data(f"networks/{network}"), NETWORKS[network]
        rows = pd.read_csv(folder / "measurements.csv.gz")[["user", "service", column]]
        lists = (pd.read_csv(folder / f"{side}.csv", index_col="id") for side in ("users", "services"))
        table, truth = inputs(rows, *lists), rows[column].to_numpy()
        # Both directions of a pair stay on one side of a split.
        pair, names = pd.factorize(pd.Series(map(frozenset, zip(rows["user"], rows["service"], strict=True))))
        trials = []
        for seed in SEEDS:
            draw = np.random.default_rng(seed).permutation(len(names))[pair] / len(names)
            asked = draw >= KNOWN
            answers = {"qoscast": ours(rows[~asked], rows[asked], folder)}
            answers |= {peer: tuned(boosters, table, truth, draw) for peer, boosters in PEERS.items()}
            trials += [
                {"model": who} | scores(rows["user"][asked], truth[asked], own)
                for who, own in answers.items()
            ]
        print(
            network, pd.DataFrame(trials).groupby("model", sort=False).mean().round(3), sep="\n", flush=True
        )


if __name__ == "__main__":
    main()
