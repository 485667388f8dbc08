"""Every model's fit and answers on simulated data of three sizes, through each interface. Times are in ms.

sweep.py [MODEL]...
"""

import json
import sys
import tempfile
from functools import partial
from pathlib import Path

import pandas as pd

import qoscast as package
from common import listening, post, qoscast, timed

SIZES = {10: (4, 5), 2_000: (60, 120), 20_000: (200, 400)}
PAIRS = 1000


def ask(model: Path, pairs: pd.DataFrame) -> dict[str, float]:
    """Seconds to answer one pair from a cold start, and many through each interface."""
    one, many = model.with_name("one.csv"), model.with_name("many.csv")
    pairs[:1].to_csv(one, index=False)
    pairs.to_csv(many, index=False)
    loaded, body = package.load(model), {"pairs": pairs.to_dict("records")}
    times = {
        "load and one pair": qoscast("predict", model, one).seconds,
        "CLI": qoscast("predict", model, many).seconds,
        "Python": min(timed(lambda: loaded.predict(pairs))[0] for _ in range(2)),
    }
    with listening(model) as (address, _):
        times["HTTP"], times["library"] = min(
            timed(lambda: post(address + "/v1/predict", body)) for _ in range(2)
        )
    return times


def show(what: str, times: dict[str, float]) -> None:
    print(
        f"{what}: " + ", ".join(f"{key} {1000 * seconds:.1f}" for key, seconds in times.items()), flush=True
    )


def measure(folder: Path, rows: int, names: list[str]) -> None:
    users, services = SIZES[rows]
    qoscast(
        "simulate",
        "--force",
        "--users",
        users,
        "--services",
        services,
        "--rows",
        rows,
        "--seed",
        99,
        "-o",
        folder,
    )
    log = folder / "probes.csv"
    source = [log, "--users", folder / "users.csv", "--services", folder / "services.csv"]
    table = pd.read_csv(log)
    pairs = table[["user", "service"]].sample(PAIRS, replace=True, random_state=0)
    for name in names:
        model = folder / f"{name}.qos"
        fit = qoscast("fit", *source, "--model", name, "-o", model)
        in_python, _ = timed(partial(package.fit, table, model=name, users=source[2], services=source[4]))
        show(f"{rows} rows, {name}", {"fit": fit.seconds, "fit in Python": in_python, **ask(model, pairs)})


if __name__ == "__main__":
    chosen = sys.argv[1:] or [model["name"] for model in json.loads(qoscast("models", "--json").stdout)]
    for size in SIZES:
        with tempfile.TemporaryDirectory() as temporary:
            measure(Path(temporary), size, chosen)
