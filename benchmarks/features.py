"""Every feature of the default model on simulated data, through the command, HTTP and Python, in ms.

A command's time includes loading the model; the server and Python hold it already.
"""

import argparse
import ctypes
import json
import logging
import os
import resource
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
from collections.abc import Callable
from contextlib import chdir
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import qoscast as package
from common import BINARY, listening, qoscast, run

OVER_TIME = "--slices 96 --failures 0.01 --incidents 4"
#: What is simulated, and how many pairs are asked about.
INPUTS = {
    "small": ("--users 30 --services 50 --rows 600", 100),
    "large": ("--users 700 --services 900 --rows 150000", 100_000),
    "small-live": (f"--users 15 --services 12 --rows 5000 --repeats 40 {OVER_TIME}", 100),
    "large-live": (f"--users 200 --services 300 --rows 250000 --repeats 20 {OVER_TIME}", 100_000),
}
#: The model that is asked has the default sizes. How long it trained does not change what an answer costs.
BRIEF_FIT = ["--set=steps=500", "--set=passes=0"]
NEW_SHARE = 0.02
#: Quicker work is repeated, and its best time counts.
REPEAT_BELOW, REPEATS = 0.25, 3


@dataclass(frozen=True)
class Feature:
    name: str
    #: After `qoscast`, in the folder of the input.
    command: str
    python: Callable[[], object] | None
    #: The route, and the body of a POST.
    http: tuple[str, object] | None = None


def prepare(simulated: str, pairs: int) -> None:
    """Writes the input's files into the current folder."""
    qoscast("simulate", *simulated.split(), "--seed", 77, "-o", ".")
    log = pd.read_csv("probes.csv")
    split = int((1 - NEW_SHARE) * len(log))
    log[:split].to_csv("past.csv", index=False)
    log[split:].to_csv("new.csv", index=False)
    rng = np.random.default_rng(0)
    throughput = 20_000 / log["latency_ms"] * rng.lognormal(0, 0.2, len(log))
    log.assign(throughput_mbps=throughput.where(rng.random(len(log)) < 0.1)).to_csv("both.csv", index=False)
    asked = pd.DataFrame({side: rng.choice(log[side].unique(), pairs) for side in ("user", "service")})
    asked.to_csv("pairs.csv", index=False)
    asked[:1].to_csv("pair.csv", index=False)


def features() -> list[Feature]:
    past, new, both, pairs = (pd.read_csv(f"{name}.csv") for name in ("past", "new", "both", "pairs"))
    model, (user, service) = package.load("this.qos"), pairs.iloc[0]
    fast = "--users users.csv --services services.csv --preset fast"
    options: dict[str, Any] = {"users": "users.csv", "services": "services.csv", "preset": "fast"}

    def question(name: str, flags: str, **fields: Any) -> Feature:
        """One that has the same fields over HTTP and in Python."""
        verb = name.split(",")[0]
        return Feature(name, f"{verb} MODEL {flags}", partial(getattr(model, verb), **fields), (verb, fields))

    def predict(asked: pd.DataFrame) -> tuple[str, object]:
        return "predict", {"pairs": asked.to_dict("records")}

    def evaluate(name: str, flags: str, **split: Any) -> Feature:
        return Feature(
            name, f"evaluate past.csv {fast} {flags}", partial(package.evaluate, past, **options, **split)
        )

    metrics = ["latency_ms", "throughput_mbps"]
    sent = new.rename(columns={"latency_ms": "value"}).assign(success=new["latency_ms"].notna())
    measurements = json.loads(sent.to_json(orient="records"))
    live = "time" in past
    return [
        Feature("inspect, a model", "inspect MODEL", model.describe, ("model", None)),
        Feature(
            "predict, one pair",
            "predict MODEL pair.csv",
            partial(model.predict_one, user, service),
            predict(pairs[:1]),
        ),
        Feature(
            f"predict, {len(pairs):,} pairs",
            "predict MODEL pairs.csv",
            partial(model.predict, pairs),
            predict(pairs),
        ),
        question("recommend, one user", f"--user {user}", user=user),
        question("recommend, by an SLO", f"--user {user} --slo 80", user=user, slo=80),
        question("recommend, groups", "--group-by region", group_by="region"),
        Feature(
            "recommend, all users",
            "recommend MODEL --all-users",
            model.recommend,
            ("recommend", {"all_users": True}),
        ),
        question("place, by an SLO", "--count 4 --slo 80", count=4, slo=80),
        question("place, by a quantile", "--count 4 --quantile 0.9", count=4, quantile=0.9),
        question("route", f"--user {user} --format json", user=user, format="json"),
        question("plan, to monitor" if live else "plan", "--budget 200", budget=200),
        question("incidents", "--all", all=True),
        Feature(
            f"update, {len(new):,} rows",
            "update MODEL new.csv -o out.qos",
            partial(model.update, new),
            ("measurements", {"measurements": measurements}),
        ),
        Feature("inspect, data", "inspect past.csv", None),
        Feature("fit, fast", f"fit past.csv {fast} -o out.qos", partial(package.fit, past, **options)),
        Feature(
            "fit, fast, two metrics",
            f"fit both.csv {fast} --value-column {','.join(metrics)} -o out.qos",
            partial(package.fit, both, value_column=metrics, **options),
        ),
        *(
            [
                evaluate("evaluate, fast", "--last-slices 10", last_slices=10),
                evaluate("evaluate, fast, replay", "--replay", replay=True),
            ]
            if live
            else [evaluate("evaluate, fast", "")]
        ),
    ]


def cpu_seconds_of_commands() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def cpu_clock_of(process: int) -> Callable[[], float]:
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(process, ctypes.byref(clock))
    return partial(time.clock_gettime, clock.value)


def milliseconds(work: Callable[[], object], clock: Callable[[], float], repeats: int = REPEATS) -> float:
    times: list[float] = []
    while not times or (len(times) < repeats and times[0] < REPEAT_BELOW):
        start = clock()
        work()
        times.append(clock() - start)
    return 1000 * min(times)


def request(url: str, body: bytes | None = None) -> bytes:
    with urllib.request.urlopen(
        urllib.request.Request(url, body, {"Content-Type": "application/json"})
    ) as answer:
        return bytes(answer.read())


def measure_and_wait(api: str, body: bytes | None) -> None:
    stored = json.loads(request(api + "measurements", body))["stored"]
    while json.loads(request(api + "model"))["store"]["applied"] < stored:
        time.sleep(0.01)


def by_command(binary: Path, model: str, chosen: list[Feature], cpu: bool) -> dict[str, float]:
    times, clock = {}, cpu_seconds_of_commands if cpu else time.perf_counter
    for feature in chosen:
        words = [str(binary), *feature.command.replace("MODEL", model).split()]
        work = partial(subprocess.run, words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True)
        try:
            times[feature.name] = milliseconds(work, clock)
        except subprocess.CalledProcessError as error:
            # Another release may lack the feature.
            if binary == BINARY:
                raise SystemExit(error.stderr.decode()) from error
    return times


def by_http(binary: Path, model: str, chosen: list[Feature], cpu: bool) -> dict[str, float]:
    times = {}
    with listening(model, binary=binary) as (address, process):
        api, clock = f"{address}/v1/", cpu_clock_of(process) if cpu else time.perf_counter
        for name, (route, fields) in ((one.name, one.http) for one in chosen if one.http):
            body = None if fields is None else json.dumps(fields).encode()
            try:
                if route == "measurements":
                    times[name] = milliseconds(partial(measure_and_wait, api, body), clock, repeats=1)
                else:
                    times[name] = milliseconds(partial(request, api + route, body), clock)
            except urllib.error.HTTPError as error:
                if binary == BINARY:
                    raise SystemExit(f"{name}: {error.read().decode()}") from error
    return times


def measure(options: argparse.Namespace) -> pd.DataFrame:
    binaries = {"this": BINARY} | ({"other": options.against} if options.against else {})
    for label, binary in binaries.items():
        lists = ["--users", "users.csv", "--services", "services.csv"]
        run(binary, "fit", "past.csv", *lists, *BRIEF_FIT, "-o", f"{label}.qos")
    chosen = [feature for feature in features() if feature.name.startswith(tuple(options.only))]
    columns = {
        interface if label == "this" else f"{interface}, other": through(
            binary, f"{label}.qos", chosen, options.cpu
        )
        for interface, through in (("command", by_command), ("HTTP", by_http))
        for label, binary in binaries.items()
    }
    if not options.no_python:
        clock = time.process_time if options.cpu else time.perf_counter
        columns["Python"] = {one.name: milliseconds(one.python, clock) for one in chosen if one.python}
    return pd.DataFrame(columns, index=[feature.name for feature in chosen])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("inputs", nargs="*", default=list(INPUTS), help=f"some of: {', '.join(INPUTS)}")
    parser.add_argument("--against", type=lambda path: Path(path).resolve(), help="another qoscast to time")
    parser.add_argument("--cpu", action="store_true", help="CPU time; over HTTP, the server's alone")
    parser.add_argument("--only", nargs="+", default=[""], help="the features whose names begin so")
    parser.add_argument("--no-python", action="store_true")
    options = parser.parse_args()
    logging.getLogger("qoscast").setLevel(logging.ERROR)
    os.environ["QOSCAST_NO_REFIT"] = "true"
    for name in options.inputs:
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            prepare(*INPUTS[name])
            table = measure(options).to_string(na_rep="", float_format="{:,.1f}".format)
        print(f"\n{name}: {INPUTS[name][0]}\n{table}", flush=True)


if __name__ == "__main__":
    main()
