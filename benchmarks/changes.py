"""The changes that `incidents` finds in atlas-shifts, beside PELT's, against those that a person marked.

Both learn from the first half of the log, and are scored on the second. A change matches a marked
one that is at most two probes away.
"""

import bisect
import json
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import ruptures

from common import data, qoscast

TOLERANCE = 2
LONGEST_DELAY = 64
Changes = dict[str, list[int]]


def matches(found: list[int], marked: list[int]) -> list[int]:
    """The marked changes that are found, each by a change of its own."""
    free, matched = sorted(found), []
    for change in sorted(marked):
        near = [one for one in free if abs(one - change) <= TOLERANCE]
        if near:
            free.remove(near[0])
            matched.append(change)
    return matched


def scores(found: Changes, marked: Changes) -> tuple[float, float, float]:
    """F1, precision and recall."""
    hits = sum(len(matches(found[user], marked[user])) for user in marked)
    claimed, true = (sum(map(len, changes.values())) for changes in (found, marked))
    return 2 * hits / (claimed + true), hits / max(claimed, 1), hits / true


def places(series: pd.DataFrame, times: list[str]) -> list[int]:
    found = series["instant"].searchsorted(pd.to_datetime(times, utc=True, format="ISO8601"))
    return sorted({int(place) for place in found if 0 < place < len(series)})


def pelt(series: pd.DataFrame, kernel: str, shortest: int, penalty: float) -> list[int]:
    values = np.log(series["rtt_ms"].to_numpy())
    if len(values) < 4 * shortest:
        return []
    # In units of the series' own noise, so that one penalty serves them all.
    values = values / max(float(np.median(np.abs(np.diff(values)))), 2e-3)
    search = ruptures.KernelCPD(
        kernel, min_size=shortest, params={"gamma": 0.01} if kernel == "rbf" else None
    )
    return [int(place) for place in search.fit(values).predict(pen=penalty)[:-1]]


def tuned_pelt(series: dict[str, pd.DataFrame], marked: Changes) -> tuple[str, int, float]:
    penalties = {"linear": (100, 300, 1e3, 3e3, 1e4, 3e4), "rbf": (1, 2, 3, 5, 8, 15)}
    grid = [(kernel, size, pen) for kernel in penalties for size in (3, 6) for pen in penalties[kernel]]
    return max(grid, key=lambda one: scores({u: pelt(s, *one) for u, s in series.items()}, marked))


def reported(model: Path, rows: pd.DataFrame, series: dict[str, pd.DataFrame]) -> Changes:
    """The starts, steps and ends of the incidents that the model finds once it is given the rows."""
    table, updated = model.with_name("rows.csv"), model.with_name("updated.qos")
    rows.drop(columns="instant").to_csv(table, index=False)
    qoscast("update", model, table, "-o", updated)
    times: dict[str, list[str]] = {user: [] for user in series}
    for incident in json.loads(qoscast("incidents", updated, "--all", "--json").stdout):
        edges = [step["since"] for step in incident["steps"]] + [incident["until"]]
        for user in series:
            if incident["kind"] != "failing" and incident["user"] in (user, None):
                times[user] += filter(None, edges)
    return {user: places(series[user], times[user]) for user in series}


def delay(model: Path, user: str, series: pd.DataFrame, change: int) -> int:
    """How many probes at the new level it takes."""

    def is_reported(probes: int) -> bool:
        return bool(matches(reported(model, series[: change + probes], {user: series})[user], [change]))

    return bisect.bisect_left(range(LONGEST_DELAY), True, lo=1, key=is_reported)


def main() -> None:
    log = pd.read_csv(data("networks/atlas-shifts/measurements.csv.gz"), dtype={"user": str})
    truth = pd.read_csv(data("networks/atlas-shifts/changes.csv"), dtype={"user": str})
    log["instant"] = pd.to_datetime(log["time"], utc=True)
    halves = [log[: len(log) // 2], log[len(log) // 2 :]]
    series = [{str(user): own for user, own in half.dropna().groupby("user")} for half in halves]
    marked = [
        {u: places(s, list(truth["time"][truth["user"] == u])) for u, s in half.items()} for half in series
    ]

    settings = tuned_pelt(series[0], marked[0])
    peer = {user: pelt(own, *settings) for user, own in series[1].items()}
    print(f"PELT {settings}:", "F1 {:.3f}, precision {:.3f}, recall {:.3f}".format(*scores(peer, marked[1])))
    with tempfile.TemporaryDirectory() as folder:
        model, first = Path(folder, "model.qos"), Path(folder, "first.csv")
        halves[0].drop(columns="instant").to_csv(first, index=False)
        qoscast("fit", first, "-o", model)
        ours = reported(model, halves[1], series[1])
        print("qoscast: F1 {:.3f}, precision {:.3f}, recall {:.3f}".format(*scores(ours, marked[1])))
        found = [(user, change) for user in ours for change in matches(ours[user], marked[1][user])]
        delays = [delay(model, user, series[1][user], change) for user, change in found]
    print(
        f"probes until a change is reported: median {np.median(delays):g}, 90% {np.quantile(delays, 0.9):g}"
    )


if __name__ == "__main__":
    main()
