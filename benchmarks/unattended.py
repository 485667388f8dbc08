"""A server that is left to itself, on a simulated fleet. Linux only.

python benchmarks/unattended.py month   memory and disk over a month with churn and --retain 7d
python benchmarks/unattended.py reads   the time of reads when idle, in a refit and beside large rankings
python benchmarks/unattended.py kill    kill -9 at random times, and count the measurements
"""

import argparse
import json
import math
import os
import random
import signal
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any

from common import listening, qoscast

DAY = 86_400
REGIONS = 5


class Client:
    def __init__(self, url: str, process: int) -> None:
        self.url, self.process = url, process
        self.connection = HTTPConnection(url.split("//")[1])

    def ask(self, path: str, body: object = None, key: str = "") -> Any:
        headers = {"Content-Type": "application/json"} | ({"Idempotency-Key": key} if key else {})
        method, text = ("GET", None) if body is None else ("POST", json.dumps(body).encode())
        self.connection.request(method, path, text, headers)
        reply = self.connection.getresponse()
        answer = json.load(reply)
        if reply.status != 200:
            raise SystemExit(f"{path}: {answer}")
        return answer

    def settled(self) -> Any:
        """The model's state once it has applied all that is stored and has finished refitting."""
        calm = 0
        while calm < 4:
            time.sleep(0.1)
            state = self.ask("/v1/model")
            is_busy = state["refits"]["running"] or state["store"]["applied"] < state["store"]["stored"]
            calm = 0 if is_busy else calm + 1
        return state

    def megabytes(self) -> float:
        return (
            int(Path(f"/proc/{self.process}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024 / 1e6
        )


@contextmanager
def serving(folder: str, *arguments: str) -> Iterator[Client]:
    with listening(f"--store={folder}/network.sqlite", *arguments) as (url, process):
        yield Client(url, process)


def probes(users: range, services: range, at: float, draw: random.Random) -> dict[str, Any]:
    """One round. Latency grows with the distance between two regions on a ring."""

    def latency(user: int, service: int) -> float:
        apart = min((user - service) % REGIONS, (service - user) % REGIONS)
        return (5 + 40 * apart + service % 7) * math.exp(draw.gauss(0, 0.08))

    rows = [
        {"user": f"u{u}", "service": f"s{s}", "time": round(at, 3), "value": round(latency(u, s), 2)}
        for u in users
        for s in services
    ]
    return {
        "measurements": rows,
        "users": {f"u{u}": {"region": f"r{u % REGIONS}"} for u in users},
        "services": {f"s{s}": {"region": f"r{s % REGIONS}"} for s in services},
    }


def month(folder: str, size: int) -> None:
    """Every pair is probed hourly, and a tenth of the ids on each side are replaced each day."""
    start, draw = time.time() - 30 * DAY, random.Random(1)
    print("day  stored  in the model   ids  refits  memory MB  disk MB")
    with serving(folder, "--retain", "7d") as server:
        for day in range(30):
            ids = range(day * size // 10, day * size // 10 + size)
            for hour in range(24):
                batch = probes(ids, ids, start + day * DAY + hour * 3600, draw)
                server.ask("/v1/measurements", batch, key=f"{day} {hour}")
            state = server.settled()
            disk = sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6
            print(
                f"{day + 1:3} {state['store']['stored']:7} {state['measurements']:13} "
                f"{state['users'] + state['services']:5} {state['refits']['accepted']:7} "
                f"{server.megabytes():10.0f} {disk:8.1f}",
                flush=True,
            )


def slow_read(server: Client, path: str, body: object, go_on: Callable[[], bool]) -> float:
    """The 99th percentile in milliseconds, of requests that come 500 a second."""
    times = []
    while go_on():
        for _ in range(50):
            start = time.perf_counter()
            server.ask(path, body)
            times.append(time.perf_counter() - start)
            time.sleep(0.002)
    return 1e3 * statistics.quantiles(times, n=100)[-1]


def for_seconds(seconds: float) -> Callable[[], bool]:
    end = time.monotonic() + seconds
    return lambda: time.monotonic() < end


def in_background(server: Client, path: str, body: object, go_on: Callable[[], bool]) -> threading.Thread:
    def ask() -> None:
        client = Client(server.url, server.process)
        client.ask(path, body)
        while go_on():
            client.ask(path, body)

    thread = threading.Thread(target=ask)
    thread.start()
    return thread


def reads(folder: str, size: int) -> None:
    ids, draw = range(size), random.Random(1)
    questions = {
        "/v1/predict": {"pairs": [{"user": "u1", "service": "s2"}]},
        "/v1/recommend": {"user": "u1", "top": 3, "better": "lower"},
    }
    with serving(folder, "--no-refit") as server:
        for number in range(8):
            server.ask("/v1/measurements", probes(ids, ids, time.time() - 80 + 10 * number, draw))
        for number, (path, question) in enumerate(questions.items()):
            server.settled()
            idle = slow_read(server, path, question, for_seconds(8))
            retirer = in_background(server, "/v1/retire", {"users": [f"u{5 + number}"]}, lambda: False)
            while not server.ask("/v1/model")["refits"]["running"]:
                time.sleep(0.02)
            refit = slow_read(server, path, question, lambda: server.ask("/v1/model")["refits"]["running"])
            retirer.join()
            go_on, everyone = for_seconds(8), {"all_users": True, "top": 1, "better": "lower"}
            rankers = [in_background(server, "/v1/recommend", everyone, go_on) for _ in range(8)]
            ranking = slow_read(server, path, question, go_on)
            for ranker in rankers:
                ranker.join()
            print(
                f"{path}, 99th percentile: {idle:.2f} ms idle, "
                f"{refit:.2f} in a refit ({refit / idle:.1f} times), "
                f"{ranking:.2f} beside 8 large rankings ({ranking / idle:.1f} times)"
            )


def kill(folder: str, size: int, kills: int = 20) -> None:
    ids, start, draw, acknowledged, in_refit = range(size), time.time() - DAY, random.Random(1), 0, 0

    def send(server: Client) -> None:
        batch = probes(ids, ids, start + 10 * acknowledged, random.Random(acknowledged))
        server.ask("/v1/measurements", batch, key=str(acknowledged))

    for _ in range(kills):
        with serving(folder) as server, suppress(OSError, HTTPException):
            threading.Timer(draw.uniform(0.1, 3), os.kill, [server.process, signal.SIGKILL]).start()
            was_refitting = False
            while True:
                send(server)
                acknowledged += 1
                was_refitting = server.ask("/v1/model")["refits"]["running"]
                time.sleep(0.1)
        in_refit += was_refitting
    with serving(folder) as server:
        # The batch that was in flight, as an agent sends it again.
        send(server)
        sent, held = (acknowledged + 1) * size**2, server.settled()["measurements"]
    exported = len(qoscast("export", f"{folder}/network.sqlite").stdout.splitlines()) - 1
    print(
        f"{kills} kills, {in_refit} in a refit: {sent} acknowledged, {exported} stored, {held} in the model"
    )


def main() -> None:
    benchmarks: dict[str, tuple[Callable[[str, int], None], int]] = {
        "month": (month, 20),
        "reads": (reads, 120),
        "kill": (kill, 6),
    }
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--size", type=int, help="how many users, and how many services")
    options = parser.parse_args()
    benchmark, size = benchmarks[options.benchmark]
    with tempfile.TemporaryDirectory() as folder:
        benchmark(folder, options.size or size)


if __name__ == "__main__":
    main()
