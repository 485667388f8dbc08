"""Rounds until every user has the right first choice, with a server and agents on loopback.

The store starts empty. Then the best of a dozen hosts dies, recovers, slows down and recovers again.
"""

import argparse
import json
import math
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from common import BINARY, listening

HOSTS = 12
BEST, SECOND = "h7", "h4"
ROUNDS_PER_PHASE = 12
delays: dict[str, float | None] = {f"h{i}": 0.15 + 0.02 * i for i in range(HOSTS)}
delays |= {BEST: 0.02, SECOND: 0.08}


class Host(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        delay = delays[self.path[1:]]
        if delay is not None:
            time.sleep(delay)
            self.send_response(204)
            self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def first_choices(url: str) -> list[str]:
    body = json.dumps({"all_users": True, "top": 1}).encode()
    request = urllib.request.Request(f"{url}/v1/recommend", body, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request) as answer:
            return [entry["service"] for entry in json.load(answer)["recommendations"]]
    except urllib.error.HTTPError:
        return []


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--users", type=int, default=3)
    parser.add_argument("--budget", type=int, default=HOSTS)
    parser.add_argument("--every", type=float, default=2, help="seconds")
    options = parser.parse_args()
    hosts = ThreadingHTTPServer(("127.0.0.1", 0), Host)
    hosts.socket.listen(1024)
    threading.Thread(target=hosts.serve_forever, daemon=True).start()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        rows = (f"{host},http://127.0.0.1:{hosts.server_port}/{host}\n" for host in delays)
        (folder / "targets.csv").write_text("service,url\n" + "".join(rows))
        url, _ = stack.enter_context(listening(f"--store={folder}/network.sqlite"))
        common = ["--server", url, "--targets", f"{folder}/targets.csv", "--every", f"{options.every}s"]
        for user in range(options.users):
            command = [str(BINARY), "probe", *common, f"--user=u{user}", f"--budget={options.budget}"]
            agent = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(agent.terminate)

        # Each change comes just before a round, and each look just before the next.
        start, done = time.monotonic(), 0
        phases = [
            ("empty store", 0.02),
            ("dies", None),
            ("recovers", 0.02),
            ("slows", 0.4),
            ("recovers", 0.02),
        ]
        for name, delay in phases:
            delays[BEST], needed = delay, 1.0
            for number in range(1, ROUNDS_PER_PHASE + 1):
                done += 1
                time.sleep(max(0, start + (done - 0.05) * options.every - time.monotonic()))
                if first_choices(url) != [BEST if delay == 0.02 else SECOND] * options.users:
                    needed = number + 1 if number < ROUNDS_PER_PHASE else math.inf
            print(f"{name}: right from round {needed:g} on", flush=True)


if __name__ == "__main__":
    main()
