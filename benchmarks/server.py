"""The server on loopback, with the default model of WS-DREAM response times. Needs wrk.

python benchmarks/server.py              request rate, batch cost and reads beside writes
python benchmarks/server.py --memory 600 resident memory over so many seconds of reads and writes
"""

import argparse
import csv
import gzip
import itertools
import json
import statistics
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.client import HTTPConnection
from pathlib import Path
from typing import Any

from common import data, listening, qoscast, run, timed, wsdream_lists

ROUNDS = 3
BATCHES_PER_SECOND = 20
MEASUREMENTS_PER_BATCH = 50
REPORT = """
function done(summary, latency)
  local errors = summary.errors
  io.write(string.format("\\n%d %d %d %d", summary.requests, summary.duration, latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.status + errors.timeout))
end
"""
POST_EACH = """
local requests, turn = {}, 0
function init(arguments)
  for body in io.lines(arguments[1]) do
    table.insert(requests, wrk.format("POST", nil, {["Content-Type"] = "application/json"}, body))
  end
end
function request()
  turn = turn % #requests + 1
  return requests[turn]
end
"""


@dataclass(frozen=True)
class Server:
    address: str
    process: int
    folder: Path
    # Real measurements that the model has not seen.
    rows: list[dict[str, Any]]

    def pairs(self, start: int, count: int) -> bytes:
        rows = self.rows[start : start + count]
        return json.dumps({"pairs": [{"user": r["user"], "service": r["service"]} for r in rows]}).encode()

    def wrk(self, path: str, connections: int, seconds: int) -> tuple[float, float]:
        """Requests a second, and the 99th percentile of their time in milliseconds."""
        script, bodies = self.folder / "wrk.lua", self.folder / "bodies"
        script.write_text(REPORT + (POST_EACH if path == "/v1/predict" else ""))
        bodies.write_bytes(b"\n".join(self.pairs(start, 1) for start in range(0, 90_000, 9)))
        url = f"http://{self.address}{path}"
        report = run("wrk", "-t1", f"-c{connections}", f"-d{seconds}", "-s", script, url, "--", bodies).stdout
        requests, microseconds, slow, errors = map(int, report.splitlines()[-1].split())
        if errors:
            raise SystemExit(f"{errors} requests to {path} failed")
        return requests / microseconds * 1e6, slow / 1e3

    def store(self) -> dict[str, int]:
        connection = HTTPConnection(self.address)
        connection.request("GET", "/v1/model")
        state: dict[str, int] = json.load(connection.getresponse())["store"]
        return state


def post(connection: HTTPConnection, path: str, body: bytes) -> str:
    """Reads the whole reply, and gives its Server-Timing header."""
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    reply = connection.getresponse()
    text = reply.read()
    if reply.status != 200:
        raise RuntimeError(text)
    return reply.getheader("Server-Timing", "")


@contextmanager
def serving(fitted: Path | None) -> Iterator[Server]:
    with gzip.open(data("wsdream1/rt-5.test.csv.gz"), "rt") as file:
        _header, *lines = csv.reader(file)
    rows = [{"user": user, "service": service, "value": float(value)} for user, service, value in lines]
    # The file is sorted by user; a stride spreads every batch over many.
    rows = [row for start in range(997) for row in rows[start::997]]
    with tempfile.TemporaryDirectory() as name:
        model = fitted or Path(name) / "model.qos"
        if not fitted:
            qoscast("fit", data("wsdream1/rt-5.train.csv.gz"), *wsdream_lists(), "-o", model)
        with listening(model, "--no-refit", "--store", f"{name}/store") as (url, pid):
            yield Server(url.split("//")[1], pid, Path(name), rows)


@contextmanager
def steadily(server: Server, path: str, per_second: int, body: Callable[[int], bytes]) -> Iterator[None]:
    """Posts at a fixed rate in the background."""
    stop = threading.Event()

    def send() -> None:
        connection, start = HTTPConnection(server.address), time.perf_counter()
        for turn in itertools.count():
            if stop.wait(start + turn / per_second - time.perf_counter()):
                return
            post(connection, path, body(turn))

    sender = threading.Thread(target=send)
    sender.start()
    try:
        yield
        if not sender.is_alive():
            raise SystemExit(f"a request to {path} failed")
    finally:
        stop.set()
        sender.join()


def measurements(rows: list[dict[str, Any]], size: int) -> Callable[[int], bytes]:
    starts = itertools.cycle(range(0, len(rows), size))
    return lambda _: json.dumps({"measurements": rows[(start := next(starts)) : start + size]}).encode()


def request_rate(server: Server) -> None:
    rounds = [[server.wrk(path, 32, 2)[0] for path in ("/healthz", "/v1/predict")] for _ in range(ROUNDS)]
    health, single = map(statistics.median, zip(*rounds, strict=True))
    print(f"single pairs: {single:,.0f} a second, /healthz {health:,.0f}, ratio {single / health:.2f}")


def batch_cost(server: Server) -> None:
    connection, body = HTTPConnection(server.address), server.pairs(0, 10_000)
    rounds = [timed(lambda: post(connection, "/v1/predict", body)) for _ in range(60)]
    whole = statistics.median(seconds * 1e3 for seconds, _ in rounds)
    library = statistics.median(float(timing.split("=")[1]) for _, timing in rounds)
    print(f"10,000 pairs: {whole:.1f} ms, of which Model::predict {library:.1f}, ratio {whole / library:.2f}")


def reads_beside_writes(server: Server) -> None:
    body, rounds, lag = measurements(server.rows, MEASUREMENTS_PER_BATCH), [], 0
    for _ in range(ROUNDS):
        idle = server.wrk("/v1/predict", 32, 3)[1]
        with steadily(server, "/v1/measurements", BATCHES_PER_SECOND, body):
            rounds.append((idle, server.wrk("/v1/predict", 32, 4)[1]))
        store = server.store()
        lag = max(lag, store["stored"] - store["applied"])
        while server.store()["applied"] < store["stored"]:
            time.sleep(0.05)
    idle, busy = map(statistics.median, zip(*rounds, strict=True))
    rate = BATCHES_PER_SECOND * MEASUREMENTS_PER_BATCH
    print(
        f"99th percentile of reads: {busy:.2f} ms beside {rate:,} measurements a second, {idle:.2f} idle, "
        f"ratio {busy / idle:.2f}; predictions were at most {lag / rate:.2f} s behind"
    )


def memory(server: Server, seconds: int) -> None:
    status = Path(f"/proc/{server.process}/status")
    with (
        steadily(server, "/v1/predict", 200, lambda turn: server.pairs(turn * 10 % 90_000, 10)),
        steadily(server, "/v1/measurements", 5, measurements(server.rows, 20)),
    ):
        for tenth in range(1, 11):
            time.sleep(seconds / 10)
            kilobytes = int(status.read_text().split("VmRSS:")[1].split()[0])
            applied = server.store()["applied"]
            print(
                f"{tenth * seconds / 10:.0f} s: {kilobytes * 1024 / 1e6:.1f} MB, {applied:,} applied",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--memory", type=int, metavar="SECONDS")
    parser.add_argument("--model", type=Path, help="the model of rt-5, if it is fitted already")
    options = parser.parse_args()
    with serving(options.model) as server:
        if options.memory:
            memory(server, options.memory)
        else:
            request_rate(server)
            batch_cost(server)
            reads_beside_writes(server)


if __name__ == "__main__":
    main()
