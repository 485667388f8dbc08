"""The live state: forecasts on real logs, false alarms, and the cost of an update.

live.py [replay] [alarms] [update]
"""

import json
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd

from common import data, listening, post, qoscast

USERS, SERVICES, FITTED_ROUNDS, LATER_ROUNDS = 30, 12, 120, 4000


def replay() -> None:
    for name in ("atlas-shifts", "seattle"):
        log = data(f"networks/{name}/measurements.csv.gz")
        ours, *_, peer = json.loads(qoscast("evaluate", log, "--replay", "--json").stdout)
        for own, theirs in zip(ours["horizons"], peer["horizons"], strict=True):
            ratio = own["pinball"] / theirs["pinball"]
            print(
                f"{name}, {own['horizon']}: pinball {ratio:.3f} of own history, covers {own['coverage']:.1%}"
            )


def quiet_fleet(seed: int) -> pd.DataFrame:
    """A sixth of the pairs each minute, with 5% of noise, 1% of spikes and 0.5% of failures."""
    random = np.random.default_rng(seed)
    minute, user, service = np.nonzero(random.random((FITTED_ROUNDS + LATER_ROUNDS, USERS, SERVICES)) < 1 / 6)
    usual = random.uniform(5, 25, (USERS, SERVICES))[user, service] + 60 * abs(user % 3 - service % 3)
    luck = random.choice([1, 4, np.nan], len(user), p=[0.985, 0.01, 0.005])
    columns = {
        "user": [f"u{number}" for number in user],
        "service": [f"s{number}" for number in service],
        "time": (1_750_000_000 + 60 * (minute + random.random(len(user)))).round(3),
        "latency_ms": (usual * luck * random.lognormal(0, 0.05, len(user))).round(3),
        "success": ~np.isnan(luck),
        "user_region": [f"r{number % 3}" for number in user],
        "service_region": [f"r{number % 3}" for number in service],
    }
    return pd.DataFrame(columns, index=minute)


def alarms() -> None:
    found = probes = 0
    for seed in range(4):
        log = quiet_fleet(seed)
        with tempfile.TemporaryDirectory() as folder:
            first, later, model = (Path(folder, name) for name in ("first.csv", "later.csv", "model.qos"))
            log[log.index < FITTED_ROUNDS].to_csv(first, index=False)
            log[log.index >= FITTED_ROUNDS].to_csv(later, index=False)
            qoscast("fit", first, "-o", model)
            qoscast("update", model, later, "-o", model)
            found += len(json.loads(qoscast("incidents", model, "--all", "--json").stdout))
        probes += len(log)
    print(f"false alarms: {found} in {probes:,} simulated probes")


def applied(address: str) -> int:
    with urllib.request.urlopen(address + "/v1/model") as answer:
        return int(json.load(answer)["store"]["applied"])


def update() -> None:
    for rows in (1_000_000, 10_000_000):
        with tempfile.TemporaryDirectory() as folder:
            log, model = Path(folder, "probes.csv"), Path(folder, "model.qos")
            shape = ["--users", 300, "--services", 300, "--slices", 960, "--repeats", rows // 50_000]
            qoscast("simulate", *shape, "--rows", rows, "-o", log)
            qoscast("fit", log, "--preset", "fast", "-o", model)
            known, waits = pd.read_csv(log, nrows=10_000).rename(columns={"latency_ms": "value"}), []
            with listening(model) as (address, _):
                for batch in range(10):
                    fresh = known[["user", "service", "value"]][batch::10].to_dict("records")
                    start = time.perf_counter()
                    post(address + "/v1/measurements", {"measurements": fresh})
                    while applied(address) < 1000 * (batch + 1):
                        time.sleep(0.01)
                    waits.append(time.perf_counter() - start)
                    time.sleep(2)
        print(f"1,000 rows into {rows:,}: visible after {np.median(waits):.2f} s, at most {max(waits):.2f} s")


if __name__ == "__main__":
    for part in (replay, alarms, update):
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            part()
