"""The neighbourhood models and BiasMF against the same arithmetic in NumPy and SciPy, in f32.

Each fits WS-DREAM's rt-5 without some rows, to learn its errors from them, fits again, and predicts the test
rows. qoscast's time also includes scoring.
"""

import argparse
from collections.abc import Callable
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.sparse import csr_array
from threadpoolctl import threadpool_limits

import common
import wsdream

Array = NDArray[np.float32]
Ids = NDArray[np.intp]
NEIGHBOURS, RANK, EPOCHS, LAMBDA, HELD_OUT = 10, 10, 20, 20, 4000
#: Similarities are worked out for so many entities at a time, which stay in the cache.
BLOCK = 128
#: The quickest of so many runs counts.
REPEATS = 3


def by_neighbours(matrix: Array, own: Ids, other: Ids) -> Array:
    """For each cell, its row's mean plus the deviations of the most similar rows. 0 is missing."""
    known = (matrix > 0).astype(np.float32)
    means = matrix.sum(axis=1) / known.sum(axis=1).clip(1)
    deviations = (matrix - means[:, None]) * known
    squares = deviations**2
    sparse_known, sparse_deviations, sparse_squares = map(csr_array, (known, deviations, squares))
    known_by, deviations_by, squares_by = (part.T.copy() for part in (known, deviations, squares))
    similarities = np.empty((len(matrix), len(matrix)), np.float32)
    wanted = np.unique(own)
    for rows in np.split(wanted, range(BLOCK, len(wanted), BLOCK)):
        norms = (sparse_squares[rows] @ known_by) * (sparse_known[rows] @ squares_by)
        correlations = (sparse_deviations[rows] @ deviations_by).clip(0) / np.sqrt(norms + 1e-24)
        similarities[rows] = correlations * (sparse_known[rows] @ known_by >= 2)
    np.fill_diagonal(similarities, 0)

    answers: Array = means[own]
    for column, asked in pd.Series(other).groupby(other).indices.items():
        witnesses = known_by[column].nonzero()[0]
        weights = similarities[own[asked, None], witnesses]
        if len(witnesses) > NEIGHBOURS:
            weights *= weights >= np.partition(weights, -NEIGHBOURS)[:, -NEIGHBOURS, None]
        answers[asked] += weights @ deviations_by[column, witnesses] / weights.sum(axis=1).clip(1e-30)
    return np.where(answers > 0, answers, means[own])


def by_factors(matrix: Array, users: Ids, services: Ids) -> Array:
    """Alternating least squares. A vector ends in its bias."""
    values = csr_array(matrix)
    mean, rng = values.data.mean(), np.random.default_rng(0)
    values.data -= mean
    sides = [(side, csr_array(side != 0, dtype=np.float32)) for side in (values, csr_array(values.T))]
    vectors = [0.3 * rng.random((count, RANK + 1), np.float32) for count in matrix.shape]
    penalty = LAMBDA * np.eye(RANK + 1, dtype=np.float32)
    for _ in range(EPOCHS):
        for index, (targets, known) in enumerate(sides):
            inputs = vectors[1 - index].copy()
            biases, inputs[:, RANK] = vectors[1 - index][:, RANK:], 1
            products = known @ np.einsum("ni,nj->nij", inputs, inputs).reshape(len(inputs), -1)
            sums = targets @ inputs - known @ (inputs * biases)
            equations = products.reshape(-1, RANK + 1, RANK + 1) + penalty
            vectors[index] = np.linalg.solve(equations, sums[..., None])[..., 0]
    user, service = vectors[0][users], vectors[1][services]
    products = np.einsum("ni,ni->n", user[:, :RANK], service[:, :RANK])
    answers: Array = products + user[:, RANK] + service[:, RANK] + mean
    return answers


PEERS: dict[str, Callable[[Array, Ids, Ids], Array]] = {
    "upcc": by_neighbours,
    "ipcc": lambda matrix, users, services: by_neighbours(matrix.T.copy(), services, users),
    "biasmf": by_factors,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1, help="SciPy's sparse products use only one")
    options = parser.parse_args()
    train, test = wsdream.rows("rt-5.train"), wsdream.rows("rt-5.test")
    matrix = np.zeros([len(wsdream.attributes(side)) for side in wsdream.SIDES], np.float32)
    matrix[train["user"], train["service"]] = train["value"]
    held_out, asked = (
        tuple(rows[side].to_numpy() for side in wsdream.SIDES)
        for rows in (train.sample(HELD_OUT, random_state=0), test)
    )
    rest = matrix.copy()
    rest[held_out] = 0

    same_size = [f"--set=rank={RANK}", f"--set=epochs={EPOCHS}", f"--set=lambda={LAMBDA}"]
    for name, peer in PEERS.items():
        settings = same_size if name == "biasmf" else [f"--set=neighbours={NEIGHBOURS}"]
        command = [*common.wsdream_split("rt-5"), "--model", name, *settings, "--threads", options.threads]
        ours = [common.evaluate(*command) for _ in range(REPEATS)]
        with threadpool_limits(options.threads):
            firsts = [common.timed(partial(peer, rest, *held_out)) for _ in range(REPEATS)]
            finals = [common.timed(partial(peer, matrix, *asked)) for _ in range(REPEATS)]
        error = np.abs(finals[0][1].clip(0) - test["value"]).mean()
        what = f"{name} (MAE {ours[0]['mae']:.4f} against {error:.4f})"
        first, final = (min(taken for taken, _ in fits) for fits in (firsts, finals))
        own = min(one["fit_seconds"] + one["predict_seconds"] for one in ours)
        common.compare(what, own, "NumPy", first + final)
        common.compare(name, own, "NumPy with one fit and no intervals", final)


if __name__ == "__main__":
    main()
