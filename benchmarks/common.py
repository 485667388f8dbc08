"""What the benchmarks share: the binary, the real data and the clock."""

import json
import os
import subprocess
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

ROOT = Path(__file__).resolve().parent.parent
BINARY = Path(os.environ.get("QOSCAST_BINARY", ROOT / "target/release/qoscast")).resolve()

Result = TypeVar("Result")


@dataclass(frozen=True)
class Finished:
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    stdout: str


def data(name: str) -> Path:
    """A file under QOSCAST_DATA, the folder of real measurements."""
    folder = os.environ.get("QOSCAST_DATA")
    if not folder:
        raise SystemExit("set QOSCAST_DATA to the folder of real measurements; see docs/benchmarks.md")
    return Path(folder).resolve() / name


def wsdream_split(name: str) -> list[str | Path]:
    return [data(f"wsdream1/{name}.train.csv.gz"), "--test", data(f"wsdream1/{name}.test.csv.gz")]


def wsdream_lists() -> list[str | Path]:
    return ["--users", data("wsdream1/userlist.txt"), "--services", data("wsdream1/wslist.txt")]


def run(*command: object) -> Finished:
    """Runs a command to its end, and measures it."""
    words = [str(word) for word in command]
    with tempfile.NamedTemporaryFile("r") as usage:
        # GNU time reports the command's own peak; a child of this process would inherit ours.
        start = time.perf_counter()
        done = subprocess.run(
            ["time", "-o", usage.name, "-f", "%U %S %M", *words], capture_output=True, text=True, check=False
        )
        seconds = time.perf_counter() - start
        if done.returncode != 0:
            raise SystemExit(f"{' '.join(words)} failed:\n{done.stderr}")
        user, system, kilobytes = map(float, usage.read().split())
    return Finished(seconds, user + system, kilobytes * 1024 / 1e6, done.stdout)


def qoscast(*arguments: object) -> Finished:
    return run(BINARY, *arguments)


def evaluate(*arguments: object) -> dict[str, Any]:
    """The first model's result from `qoscast evaluate`."""
    result: dict[str, Any] = json.loads(qoscast("evaluate", *arguments, "--json").stdout)[0]
    return result


@contextmanager
def listening(*arguments: str | Path, binary: Path = BINARY) -> Iterator[tuple[str, int]]:
    """Runs a server on loopback, and gives the URL and the process id."""
    command = [str(binary), "serve", "--listen", "127.0.0.1:0", *map(str, arguments)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            line = next(line for line in server.stderr or [] if line.startswith("listening on"))
            yield line.split()[-1], server.pid
        finally:
            server.terminate()


def post(url: str, body: object) -> float:
    """Gives the seconds that the server says its library call took, or 0."""
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as answer:
        answer.read()
        return float(answer.headers.get("Server-Timing", "dur=0").split("dur=")[1]) / 1000


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def compare(what: str, ours: float, peer_name: str, peer: float) -> None:
    print(f"{what}: qoscast {ours:.3f} s, {peer_name} {peer:.3f} s, {peer / ours:.2f}x as fast", flush=True)
