"""The default model on simulated logs of the EEL data's shape and of a million users.

scale.py [mesh] [wide] [--shares 0.1,1]; the full mesh needs 12 GB of disk.
All sizes of a case are scored on the rows that follow the largest log: one sample of such
heavy-tailed values differs from another by more than the models do.
"""

import argparse
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pandas as pd

from common import Finished, listening, post, qoscast

CASES = {
    "mesh": (94_000_000, ["--mesh", "--users", 5174, "--slices", 96, "--repeats", 20], "m7"),
    "wide": (20_000_000, ["--users", 1_000_000, "--services", 10_000], "u7"),
}
FRESH_ROWS = 100_000


def show(what: str, done: Finished) -> None:
    print(
        f"  {what}: {done.seconds:.2f} s, {done.cpu_seconds:.1f} CPU s, {done.peak_megabytes:.0f} MB",
        flush=True,
    )


def serve(model: Path, user: str, service: str) -> None:
    start = time.perf_counter()
    with listening(model) as (address, pid):
        post(address + "/v1/predict", {"pairs": [{"user": user, "service": service}]})
        seconds = time.perf_counter() - start
        post(
            address + "/v1/measurements", {"measurements": [{"user": "new", "service": service, "value": 50}]}
        )
        time.sleep(4)
        peak = int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e6
    print(f"  serve: first answer after {seconds:.2f} s, {peak:.0f} MB with an update", flush=True)


def measure(folder: Path, case: str, share: float, test: Path) -> None:
    full, shape, user = CASES[case]
    rows = int(full * share)
    print(f"{case}, {rows} rows", flush=True)
    log, fresh, model, out = (folder / name for name in ("probes.csv", "fresh.csv", "model.qos", "out.csv"))
    # The mesh has its attributes in the rows, as EEL does; the wide case has them in tables.
    qoscast(
        "simulate", "--force", *shape, "--rows", rows + FRESH_ROWS, "-o", log if case == "mesh" else folder
    )
    tables = (
        [] if case == "mesh" else ["--users", folder / "users.csv", "--services", folder / "services.csv"]
    )
    with log.open("rb") as file:
        header = file.readline()
    last = subprocess.run(["tail", "-n", str(FRESH_ROWS), log], capture_output=True, check=True).stdout
    fresh.write_bytes(header + last)
    if not test.exists():
        test.write_bytes(header + last)
    os.truncate(log, log.stat().st_size - len(last))

    os.sync()
    # A log of 11 GB takes several readings to settle in the page cache.
    show("inspect", min((qoscast("inspect", log, *tables) for _ in range(4)), key=lambda done: done.seconds))
    show("fit", qoscast("fit", log, *tables, "-o", model))
    show("predict 100,000 later rows", qoscast("predict", model, test, "-o", out))
    truth = pd.read_csv(test)
    error = (pd.read_csv(out)["prediction"] - truth["latency_ms"]).abs().mean()
    print(f"  their MAE is {error:.3f} ms; the model file has {model.stat().st_size / 1e6:.0f} MB")
    show("recommend", qoscast("recommend", model, "--user", user))
    show("plan", qoscast("plan", model, "--budget", 1000))
    show("update", qoscast("update", model, fresh, "-o", folder / "updated.qos"))
    serve(model, user, truth["service"][0])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--shares", default="0.1,1")
    options = parser.parse_args()
    for case in options.cases:
        with tempfile.TemporaryDirectory() as shared:
            for share in sorted(map(float, options.shares.split(",")), reverse=True):
                with tempfile.TemporaryDirectory() as folder:
                    measure(Path(folder), case, share, Path(shared, "test.csv"))


if __name__ == "__main__":
    main()
