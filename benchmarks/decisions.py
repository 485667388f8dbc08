"""How good, honest and quick `place` is, and how steady `route`. Arguments choose among the three parts."""

import itertools
import json
import logging
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import reduce
from operator import or_
from pathlib import Path

import numpy as np
import pandas as pd

from common import data, qoscast
from qoscast import Model, fit

SEEDS = range(5)
#: A network, the share of its pairs that is known, and (sites, SLO in ms) to ask for.
PLACEMENTS = [
    ("cloudflare-d1", "latency_ms", 0.15, [(3, 80), (2, 120), (5, 50)]),
    ("skyplane", "rtt_ms", 0.15, [(3, 80), (2, 120), (4, 40)]),
]


def coverage(folder: Path) -> None:
    """Means over random splits. The truth is the share of users within the SLO at their best chosen site."""
    for name, metric, share, questions in PLACEMENTS:
        network = data(f"networks/{name}")
        rows = pd.read_csv(network / "measurements.csv.gz")[["user", "service", metric]]
        # Only a machine's pair with itself is missing.
        truth = rows.pivot(index="user", columns="service", values=metric).fillna(0)
        pairs = pd.Series([" ".join(sorted(ends)) for ends in zip(rows.user, rows.service, strict=True)])
        for side, ids in (("users", truth.index), ("services", truth.columns)):
            listed = pd.read_csv(network / f"{side}.csv")
            listed[listed.id.isin(ids)].to_csv(folder / f"{side}.csv", index=False)
        attributes = ["--users", folder / "users.csv", "--services", folder / "services.csv"]
        results = []
        for seed in SEEDS:
            known = pairs.drop_duplicates().sample(frac=share, random_state=seed)
            rows[pairs.isin(known)].to_csv(folder / "known.csv", index=False)
            qoscast("fit", folder / "known.csv", *attributes, "-o", folder / "model")
            for count, slo in questions:
                answer = json.loads(
                    qoscast("place", folder / "model", "--count", count, "--slo", slo, "--json").stdout
                )
                served = (truth[answer["services"]] <= slo).any(axis=1).mean()
                results.append((count, slo, served, answer["covered"], abs(answer["covered"] - served)))
        table = pd.DataFrame(results, columns=["sites", "slo", "served", "covered", "off"]).groupby(
            ["sites", "slo"]
        )
        for (count, slo), means in table.mean().iterrows():
            users = [sum(1 << int(user) for user in np.flatnonzero(truth[site] <= slo)) for site in truth]
            unions = (reduce(or_, sites) for sites in itertools.combinations(users, count))
            best = max(union.bit_count() for union in unions) / len(truth)
            print(
                f"{name}, {count} sites, {slo} ms: serves {means.served:.1%} (the best set {best:.1%}); "
                f"covered {means.covered:.1%}, off by {means.off:.1%} in a split",
                flush=True,
            )


def speed(folder: Path, users: int = 10_000, sites: int = 1000) -> None:
    """Against predicting the same pairs, from Parquet to nowhere."""
    qoscast("simulate", "--users", users, "--services", sites, "--rows", 10 * users, "-o", folder / "large")
    attributes = ["--users", folder / "large/users.csv", "--services", folder / "large/services.csv"]
    model = folder / "model"
    qoscast("fit", folder / "large/probes.csv", *attributes, "-o", model)
    ids = [pd.read_csv(folder / f"large/{side}.csv").iloc[:, 0] for side in ("users", "services")]
    pd.MultiIndex.from_product(ids, names=["user", "service"]).to_frame().to_parquet(
        folder / "pairs.parquet", index=False
    )
    predict = qoscast("predict", model, folder / "pairs.parquet", "-o", "/dev/null")
    print(
        f"predict {users} x {sites}: {predict.seconds:.1f} s, {predict.cpu_seconds:.1f} s of CPU", flush=True
    )
    for goal in ("--slo=60", "--quantile=0.95"):
        place = qoscast("place", model, "--count", 10, goal)
        print(
            f"place {goal}: {place.seconds / predict.seconds:.2f} times as long, "
            f"{place.cpu_seconds / predict.cpu_seconds:.2f} times the CPU, {place.peak_megabytes:.0f} MB",
            flush=True,
        )


def quiet_log(noise: float, loss: float) -> pd.DataFrame:
    """Simulated: eight users probe eight services, some nearly equal, every minute. Nothing changes."""
    random = np.random.default_rng(0)
    usual = 20 * np.exp(random.exponential(0.3, (8, 8)))
    minute, user, service = np.indices((160, 8, 8)).reshape(3, -1)
    log = pd.DataFrame({"user": user, "service": service, "time": 1_740_000_000 + 60 * minute})
    log["success"] = random.random(len(log)) >= loss
    log["latency_ms"] = np.where(
        log.success, usual[user, service] * random.lognormal(0, noise, len(log)), np.nan
    )
    return log


def moves(models: list[Model], user: int, slo: float | None, is_held: bool) -> Iterator[float]:
    last = models[0].route(user, slo=slo)
    for model in models[1:]:
        before = {one["service"]: one["share"] for one in last["services"]}
        last = model.route(user, slo=slo, previous=last if is_held else None)
        yield sum(max(0, one["share"] - before.get(one["service"], 0)) for one in last["services"])


def steadiness(_: Path, steps: int = 40) -> None:
    """The share of a user's traffic that moves in a step, over the last steps of a log."""
    seattle = pd.read_csv(data("networks/seattle/measurements.csv.gz"))
    logs = {
        "simulated, 5% noise": (quiet_log(0.05, 0), 23),
        "simulated, 30% noise and 1% loss": (quiet_log(0.3, 0.01), 35),
        "seattle, 20 users and 20 services": (
            seattle[(seattle.user < 20) & seattle.service.between(20, 39)],
            100,
        ),
    }
    for name, (log, limit) in logs.items():
        times = sorted(set(log.time))[-steps:]
        models = [fit(log[log.time < times[0]], progress=False)]
        for time in times:
            models.append(models[-1].update(log[log.time == time], progress=False))
        for slo in (None, limit):
            held, free = (
                statistics.mean(
                    moved for user in set(log.user) for moved in moves(models, user, slo, is_held)
                )
                for is_held in (True, False)
            )
            print(
                f"{name}, SLO {slo}: {held:.2%} moves in a step; {free:.2%} without the previous answer",
                flush=True,
            )


def main() -> None:
    logging.getLogger("qoscast").setLevel(logging.ERROR)
    parts: dict[str, Callable[[Path], None]] = {
        "coverage": coverage,
        "speed": speed,
        "steadiness": steadiness,
    }
    for name in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[name](Path(folder))


if __name__ == "__main__":
    main()
