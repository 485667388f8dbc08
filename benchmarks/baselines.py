"""The neighbourhood models and BiasMF against Surprise: fitting and predicting WS-DREAM's rt-5."""

import argparse
import os
from collections.abc import Sequence
from functools import partial

import pandas as pd
from surprise import SVD, AlgoBase, Dataset, KNNWithMeans, Reader, accuracy

import common

NEIGHBOURS, RANK, EPOCHS = 10, 10, 20


def fit_and_predict(algorithm: AlgoBase, train: pd.DataFrame, test: pd.DataFrame) -> tuple[float, float]:
    """The seconds and the MAE. Building Surprise's training set is not counted."""
    reader = Reader(rating_scale=(train.iloc[:, 2].min(), train.iloc[:, 2].max()))
    trainset = Dataset.load_from_df(train, reader).build_full_trainset()
    testset = list(test.itertuples(index=False, name=None))
    seconds, predictions = common.timed(lambda: algorithm.fit(trainset).test(testset))
    return seconds, accuracy.mae(predictions, verbose=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=os.cpu_count(), help="Surprise can use only one")
    options = parser.parse_args()
    train_file, _, test_file = split = common.wsdream_split("rt-5")
    train, test = pd.read_csv(train_file), pd.read_csv(test_file)

    knn = partial(KNNWithMeans, k=NEIGHBOURS, verbose=False)
    pearson = {"name": "pearson", "min_support": 2}
    users = fit_and_predict(knn(sim_options={**pearson, "user_based": True}), train, test)
    services = fit_and_predict(knn(sim_options={**pearson, "user_based": False}), train, test)
    svd = fit_and_predict(SVD(n_factors=RANK, n_epochs=EPOCHS, random_state=0), train, test)
    print(f"Surprise MAE: by users {users[1]:.4f}, by services {services[1]:.4f}, SVD {svd[1]:.4f}")

    same_size = [f"--set=rank={RANK}", f"--set=epochs={EPOCHS}"]
    cases: list[tuple[str, Sequence[object], str, float]] = [
        ("upcc", [], "KNNWithMeans by users", users[0]),
        ("ipcc", [], "KNNWithMeans by services", services[0]),
        ("uipcc", [], "both KNNWithMeans", users[0] + services[0]),
        ("lacf", common.wsdream_lists(), "both KNNWithMeans", users[0] + services[0]),
        ("biasmf with lambda set", [*same_size, "--set=lambda=20"], "SVD", svd[0]),
        ("biasmf choosing lambda", same_size, "SVD", svd[0]),
    ]
    for label, settings, peer_name, peer in cases:
        ours = common.evaluate(*split, "--model", label.split()[0], *settings, "--threads", options.threads)
        seconds = ours["fit_seconds"] + ours["predict_seconds"]
        common.compare(f"{label} (MAE {ours['mae']:.4f})", seconds, peer_name, peer)


if __name__ == "__main__":
    main()
