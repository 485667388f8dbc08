"""TLTC against the same iteration in NumPy, on WS-DREAM dataset 2 at 10% of all cells."""

import argparse
import json
import lzma
import math
import os
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

import common

Array = NDArray[np.float64]
GAMMA = 0.01
FULL_SHAPE = (142, 4500, 64)
TIME_OUT_MS = 19_900


def thresholded(matrix: Array, tau: float) -> Array:
    """Thresholds the singular values, through the Gram matrix of the smaller side."""
    if matrix.shape[0] > matrix.shape[1]:
        return thresholded(matrix.T, tau).T
    squares, vectors = np.linalg.eigh(matrix @ matrix.T)
    kept = int((squares > tau**2).sum())
    vectors = np.ascontiguousarray(vectors[:, ::-1][:, :kept])
    shares = 1 - tau / np.sqrt(squares[::-1][:kept])
    shares[: math.ceil(GAMMA * len(matrix))] = 1
    result: Array = (vectors * shares) @ (vectors.T @ matrix)
    return result


def complete(observed: Array, rho: float, epochs: int) -> Array:
    missing = observed == 0
    z = observed.copy()
    x = np.zeros((3, *z.shape))
    t = np.zeros_like(x)
    for _ in range(epochs):
        rho = min(1.05 * rho, 1e5)
        for mode in range(3):
            turned = np.moveaxis(z - t[mode] / rho, mode, 0)
            unfolded = thresholded(turned.reshape(len(turned), -1), 1 / 3 / rho)
            x[mode] = np.moveaxis(unfolded.reshape(turned.shape), 0, mode)
        np.copyto(z, x.mean(axis=0) + t.mean(axis=0) / rho, where=missing)
        for mode in range(3):
            t[mode] += rho * (x[mode] - z)
    answer: Array = x.mean(axis=0)
    return answer


def write(path: Path, cells: NDArray[np.intp], seconds: Array) -> None:
    user, service, time = np.unravel_index(cells, seconds.shape)
    table = {"user": user, "service": service, "time": time, "latency": seconds.flat[cells]}
    pd.DataFrame(table).to_csv(path, index=False)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--services", type=int, default=1000, help="cut the tensor; all is 4500")
    parser.add_argument("--slices", type=int, default=16, help="cut the tensor; all is 64")
    parser.add_argument("--epochs", type=int, default=50)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument(
        "--one-peer-round", action="store_true", help="time only NumPy's first round, which is its cheapest"
    )
    options = parser.parse_args()

    raw = lzma.decompress(common.data("wsdream2/rt-ms-142x4500x64.u16.xz").read_bytes())
    ms = np.frombuffer(raw, "<u2").reshape(FULL_SHAPE)[:, : options.services, : options.slices]
    ms = ms[(ms < TIME_OUT_MS).any(axis=(1, 2))]
    seconds = np.where(ms < TIME_OUT_MS, ms / 1000, 0)
    cells = np.random.default_rng(0).permutation(np.flatnonzero(seconds))
    train, test = cells[: seconds.size // 10], cells[seconds.size // 10 :][:500_000]
    observed = np.zeros_like(seconds)
    observed.flat[train] = seconds.flat[train]
    # What qoscast derives by default, so that both start alike on any cut.
    rho = float(1 / (3 * 0.6 * np.linalg.norm(observed)))

    with tempfile.TemporaryDirectory() as folder:
        train_file, test_file = Path(folder, "train.csv"), Path(folder, "test.csv")
        write(train_file, np.sort(train), seconds)
        write(test_file, np.sort(test), seconds)
        settings = ["--model", "tltc", "--set", f"epochs={options.epochs}", "--threads", options.threads]
        finished = common.qoscast("evaluate", train_file, "--test", test_file, *settings, "--json")
    ours = json.loads(finished.stdout)[0]
    shape = " x ".join(map(str, seconds.shape))
    print(
        f"tltc {shape}: qoscast {ours['fit_seconds']:.1f} s, {finished.peak_megabytes:.0f} MB, "
        f"MAE {ours['mae']:.4f}, RMSE {ours['rmse']:.4f}"
    )
    rounds = 1 if options.one_peer_round else options.epochs
    with threadpool_limits(options.threads):
        peer, answer = common.timed(lambda: complete(observed, rho, rounds))
    if options.one_peer_round:
        name = f"NumPy's first round x {options.epochs}"
        common.compare(f"tltc {shape}, fit", ours["fit_seconds"], name, peer * options.epochs)
        return
    errors = answer.flat[test].clip(0) - seconds.flat[test]
    print(f"tltc {shape}: NumPy MAE {np.abs(errors).mean():.4f}, RMSE {np.sqrt((errors**2).mean()):.4f}")
    common.compare(f"tltc {shape}, fit", ours["fit_seconds"], "NumPy", peer)


if __name__ == "__main__":
    main()
