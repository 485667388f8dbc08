"""What Python adds to the Rust library: a fit on rt-5, a million pairs, one pair, and Ctrl-C.

Needs the qoscast package, pandas, and `cargo build --release -p qoscast --example library_times`.
"""

import json
import os
import signal
import statistics
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import qoscast
from common import BINARY, data, run, timed

PAIRS = 1_000_000
ROUNDS = 2
PAPER_SECONDS_PER_PAIR = 3.6e-3


def seconds_to_stop(train: pd.DataFrame, model: str) -> float | None:
    """None where the fit ends before the signal."""
    sent = []

    def interrupt() -> None:
        sent.append(time.perf_counter())
        os.kill(os.getpid(), signal.SIGINT)

    # Just after one of the looks for a signal, which come ten times a second: the worst moment.
    timer = threading.Timer(0.53, interrupt)
    try:
        timer.start()
        qoscast.fit(train, model, progress=False)
        timer.cancel()
    except KeyboardInterrupt:
        return time.perf_counter() - sent[0]
    return None


def main() -> None:
    source, users, services = (
        data(f"wsdream1/{name}") for name in ("rt-5.train.csv.gz", "userlist.txt", "wslist.txt")
    )
    train, rng = pd.read_csv(source), np.random.default_rng(0)
    pairs = pd.DataFrame({"user": rng.integers(339, size=PAIRS), "service": rng.integers(5825, size=PAIRS)})
    fit = partial(qoscast.fit, train, users=users, services=services, progress=False)
    library: dict[str, list[float]] = {"fit": [], "predict": []}
    python: dict[str, list[float]] = {"fit": [], "predict": []}
    with tempfile.TemporaryDirectory() as folder:
        pairs.to_csv(Path(folder, "pairs.csv"), index=False)
        for _ in range(ROUNDS):
            example = BINARY.parent / "examples/library_times"
            times = json.loads(run(example, source, users, services, Path(folder, "pairs.csv")).stdout)
            library["fit"].append(times["fit"])
            library["predict"] += times["predict"]
            seconds, model = timed(fit)
            python["fit"].append(seconds)
            python["predict"] += [
                timed(partial(model.predict, pairs, progress=False))[0] for _ in times["predict"]
            ]
    for what, label in (("fit", "fit on rt-5"), ("predict", "a million pairs")):
        ours, base = min(python[what]), min(library[what])
        print(f"{label}: Python {ours:.3f} s, Rust {base:.3f} s, {ours / base - 1:+.1%}")

    some = pairs[:2000].to_numpy().tolist()
    graph = qoscast.fit(
        train, "qosmgaa", users=users, services=services, settings={"epochs": 1}, progress=False
    )
    for name, asked in (("variational", model), ("qosmgaa", graph)):
        one = statistics.median(timed(partial(asked.predict_one, *pair))[0] for pair in some)
        print(f"one pair, {name}: {one * 1e6:.1f} µs, 1/{PAPER_SECONDS_PER_PAIR / one:.0f} of the paper's")
    for name in ("variational", "qosmgaa", "pdsnet", "ldif", "tltc"):
        stop = seconds_to_stop(train, name)
        print(f"Ctrl-C, {name}: " + ("the fit had ended" if stop is None else f"stopped after {stop:.2f} s"))


if __name__ == "__main__":
    main()
