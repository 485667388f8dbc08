"""TLTC against the same arithmetic in NumPy, on WS-DREAM dataset 2 at 10% of all cells.

The peer works in f32 and in place, takes singular values from Gram matrices, and follows those of a large
unfolding by subspace iteration.
"""

import argparse
import json
import lzma
import math
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.linalg
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import common

Array = NDArray[np.float32]
GAMMA, RHO_GROWTH, FIRST_THRESHOLD = 0.01, 1.05, 0.6
EXACT_SIDE, SPARE, PANEL = 400, 96, 2048
FULL_SHAPE = (142, 4500, 64)
TIME_OUT_MS = 19_900
COMPLETED_ONCE_FROM = 804_000


def left_singular(matrix: Array) -> tuple[Array, Array]:
    """The singular values, falling, and their vectors."""
    squares, vectors = scipy.linalg.eigh(matrix @ matrix.T, driver="evd", check_finite=False)
    return np.sqrt(squares[::-1].clip(0)), np.ascontiguousarray(vectors[:, ::-1])


class Shrinker:
    """Thresholds one unfolding in each round, starting from the last round's singular vectors."""

    def __init__(self, side: int, exact: bool) -> None:
        self.exact = exact or side <= EXACT_SIDE
        self.basis: Array = np.zeros((side, 0), np.float32)
        self.kept, self.floor, self.rng = 0, 0.0, np.random.default_rng(0)

    def subspace(self, matrix: Array, width: int) -> Array:
        known = self.basis[:, :width]
        fresh = self.rng.random((len(matrix), width - known.shape[1]), np.float32) - 0.5
        start = np.hstack([known, fresh - known @ (known.T @ fresh)])
        image = matrix @ (matrix.T @ start) - self.floor / 2 * start
        basis: Array = scipy.linalg.qr(image, mode="economic", check_finite=False)[0]
        return basis

    def subtract(self, matrix: Array, threshold: float) -> None:
        """Takes the thresholded matrix away from the matrix."""
        while True:
            width = self.kept + self.kept // 8 + SPARE
            exact = self.exact or 3 * width > 2 * len(matrix)
            subspace = None if exact else self.subspace(matrix, width)
            source = matrix if subspace is None else subspace.T @ matrix
            values, vectors = left_singular(source)
            self.basis = vectors if subspace is None else subspace @ vectors
            self.kept, self.floor = int((values > threshold).sum()), min(float(values[-1]), threshold) ** 2
            if exact or self.kept + SPARE // 4 <= width:
                break
        shares = 1 - threshold / values[: self.kept]
        shares[: math.ceil(GAMMA * len(matrix))] = 1
        left, weights = self.basis[:, : self.kept], (vectors[:, : self.kept] * shares).T
        if exact and 2 * self.kept > len(matrix):
            rest = np.eye(len(matrix), dtype=np.float32) - left @ weights
            for start in range(0, matrix.shape[1], PANEL):
                panel = matrix[:, start : start + PANEL]
                panel[:] = np.matmul(rest, panel, out=np.empty_like(panel))
        elif self.kept:
            right = weights @ source
            # BLAS adds in place only to a matrix in column order.
            if not matrix.flags.f_contiguous:
                matrix, left, right = matrix.T, right.T, left.T
            scipy.linalg.blas.sgemm(-1, left, right, 1, matrix, overwrite_c=True)


def complete(observed: Array, epochs: int, exact: bool) -> Array:
    """Each mode keeps the tensor less its scaled multipliers, laid out so that unfolding copies nothing."""
    rising = np.argsort(observed.shape)
    tensor = observed.transpose(rising).copy()
    a, b, c = tensor.shape
    share_if_missing = (tensor == 0) / np.float32(3)
    first, middle, last = tensor.copy(), tensor.swapaxes(0, 1).copy(), tensor.copy()
    modes, tall = [first, middle.swapaxes(0, 1), last], last.reshape(a * b, c)
    unfoldings = [first.reshape(a, -1), middle.reshape(b, -1), tall.T if c <= a * b else tall]
    shrinkers = [Shrinker(len(matrix), exact) for matrix in unfoldings]
    threshold = FIRST_THRESHOLD * float(np.linalg.norm(tensor))
    for _ in range(epochs):
        threshold /= RHO_GROWTH
        for shrinker, matrix in zip(shrinkers, unfoldings, strict=True):
            shrinker.subtract(matrix, threshold)
        # Layer by layer, which stays in the cache.
        for layer, share, *remainders in zip(tensor, share_if_missing, *modes, strict=True):
            step = (remainders[0] + remainders[1] + remainders[2]) * share
            layer -= step
            shift = layer - step / RHO_GROWTH
            for remainder in remainders:
                remainder *= 1 / RHO_GROWTH
                remainder += shift
    return tensor.transpose(np.argsort(rising))


def write(path: Path, cells: NDArray[np.intp], seconds: Array) -> None:
    user, service, time = np.unravel_index(cells, seconds.shape)
    table = {"user": user, "service": service, "time": time, "latency": seconds.flat[cells]}
    pd.DataFrame(table).to_csv(path, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, default=1000, help="cut the tensor; all is 4500")
    parser.add_argument("--slices", type=int, default=64, help="cut the tensor; all is 64")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--exact", action="store_true", help="NumPy computes every singular value")
    options = parser.parse_args()

    raw = lzma.decompress(common.data("wsdream2/rt-ms-142x4500x64.u16.xz").read_bytes())
    ms = np.frombuffer(raw, "<u2").reshape(FULL_SHAPE)[:, : options.services, : options.slices]
    ms = ms[(ms < TIME_OUT_MS).any(axis=(1, 2))]
    seconds = np.where(ms < TIME_OUT_MS, ms / 1000, 0).astype(np.float32)
    cells = np.random.default_rng(0).permutation(np.flatnonzero(seconds))
    train, test = cells[: seconds.size // 10], cells[seconds.size // 10 :][:500_000]
    observed = np.zeros_like(seconds)
    observed.flat[train] = seconds.flat[train]

    with tempfile.TemporaryDirectory() as folder:
        train_file, test_file = Path(folder, "train.csv"), Path(folder, "test.csv")
        write(train_file, np.sort(train), seconds)
        write(test_file, np.sort(test), seconds)
        settings = ["--model", "tltc", "--set", f"epochs={options.epochs}", "--threads", options.threads]
        finished = common.qoscast("evaluate", train_file, "--test", test_file, *settings, "--json")
    ours = json.loads(finished.stdout)[0]
    shape = " x ".join(map(str, seconds.shape))
    print(
        f"tltc {shape}: qoscast {finished.peak_megabytes:.0f} MB, "
        f"MAE {ours['mae']:.4f}, RMSE {ours['rmse']:.4f}"
    )
    with threadpool_limits(options.threads):
        peer, answer = common.timed(lambda: complete(observed, options.epochs, options.exact))
    errors = answer.flat[test].clip(0) - seconds.flat[test]
    print(f"tltc {shape}: NumPy MAE {np.abs(errors).mean():.4f}, RMSE {np.sqrt((errors**2).mean()):.4f}")
    common.compare(f"tltc {shape}, fit", ours["fit_seconds"], "NumPy", peer)
    if len(train) < COMPLETED_ONCE_FROM:
        print("On so few rows qoscast completes the tensor twice, the first time for its intervals.")


if __name__ == "__main__":
    main()
