"""Regret in a simulated fleet with drift and incidents, for several ways to spend probes.

In each round every user calls its first choice, and then the round's probes are learnt. Regret is
the median latency of that choice less that of the best one. A call that fails costs a time-out.
No probe can foresee an incident, so regret is also given without the rounds in which one begins.
"""

import argparse
import logging
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import qoscast

Matrix = NDArray[np.float64]
Pairs = tuple[NDArray[np.int64], NDArray[np.int64]]

POLICIES = ["planned", "all", "random", "vivaldi"]
REGIONS = 8
TIMEOUT_MS = 1000.0
#: Regret counts from the last of these rounds, after which the model is only updated.
FITS = (1, 5, 20)
VIVALDI_ROUNDS = 5


@dataclass(frozen=True)
class Incident:
    where: NDArray[np.bool_]
    factor: float
    since: int
    until: int


class Fleet:
    """The network depends on the seed alone, so every policy meets the same one."""

    def __init__(self, size: int, seed: int) -> None:
        self.size, self.round, self.rng = size, 0, np.random.default_rng(seed)
        rng = self.rng
        self.regions = rng.integers(REGIONS, size=(2, size))
        places = rng.uniform(0, 150, (REGIONS, 2))[self.regions] + rng.normal(0, 4, (2, size, 2))
        distance = np.linalg.norm(places[0][:, None] - places[1][None], axis=2)
        self.travel = distance * rng.lognormal(0, 0.15, (size, size)) + rng.lognormal(1.5, 0.5, (size, 1))
        self.work = rng.lognormal(2.7, 0.6, size)
        self.load, self.routes = rng.normal(size=size), rng.normal(size=(REGIONS, size))
        self.incidents: list[Incident] = []

    def attributes(self, side: int) -> pd.DataFrame:
        ids = [f"{'us'[side]}{i}" for i in range(self.size)]
        return pd.DataFrame({"id": ids, "region": [f"r{region}" for region in self.regions[side]]})

    def incident(self, usual: Matrix) -> Incident:
        """It hits somebody's best service: for all users, for a region or for one, or else its region."""
        user, where = self.rng.integers(self.size), np.zeros((self.size, self.size), bool)
        service = usual[user].argmin()
        neighbours, siblings = (
            self.regions[side] == self.regions[side, i] for side, i in enumerate((user, service))
        )
        match self.rng.integers(4):
            case 0:
                where[:, service] = True
            case 1:
                where[neighbours, service] = True
            case 2:
                where[user, service] = True
            case _:
                where[np.ix_(neighbours, siblings)] = True
        factor = np.inf if self.rng.random() < 0.4 else self.rng.uniform(2, 8)
        return Incident(where, factor, self.round, self.round + int(self.rng.integers(5, 25)))

    def advance(self) -> Matrix:
        """The next round's median latencies, infinite where probes fail."""
        self.round += 1
        for state in (self.load, self.routes):
            state[:] = 0.99 * state + np.sqrt(1 - 0.99**2) * self.rng.normal(size=state.shape)
        routes = np.exp(0.15 * self.routes[self.regions[0]])
        medians: Matrix = self.travel * routes + self.work * np.exp(0.4 * self.load)
        self.incidents = [incident for incident in self.incidents if incident.until > self.round]
        if self.rng.random() < 0.3:
            self.incidents.append(self.incident(medians))
        for incident in self.incidents:
            medians[incident.where] *= incident.factor
        return medians


def probe(medians: Matrix, pairs: Pairs, number: int, rng: np.random.Generator) -> pd.DataFrame:
    count = len(pairs[0])
    spikes = np.where(rng.random(count) < 0.03, 1 + rng.pareto(1.7, count), 1)
    values = medians[pairs] * rng.lognormal(0, 0.06, count) * spikes
    return pd.DataFrame(
        {
            "user": [f"u{i}" for i in pairs[0]],
            "service": [f"s{i}" for i in pairs[1]],
            "time": pd.Timestamp("2025-01-01", tz="UTC") + pd.Timedelta(seconds=10 * number),
            "success": (values < TIMEOUT_MS) & (rng.random(count) > 0.002),
            "latency_ms": values.clip(max=TIMEOUT_MS),
        }
    )


def numbered(table: pd.DataFrame) -> Pairs:
    return table["user"].str[1:].astype(int).to_numpy(), table["service"].str[1:].astype(int).to_numpy()


def vivaldi_choices(log: list[pd.DataFrame], size: int) -> Pairs:
    """Coordinates know no failures, so a user also avoids any service whose last probe failed."""
    recent = pd.concat(log[-VIVALDI_ROUNDS:])
    model = qoscast.fit(recent[recent["success"]][["user", "service", "latency_ms"]], "vivaldi")
    ranked = model.recommend(top=size).to_pandas()
    last = recent.drop_duplicates(["user", "service"], keep="last")[["user", "service", "success"]]
    ranked = ranked.merge(last, how="left")
    return numbered(ranked[ranked["success"].ne(False)].drop_duplicates("user"))


def regrets(policy: str, seed: int, options: argparse.Namespace) -> tuple[float, float]:
    """The mean regret in ms, in all rounds and in those in which no incident begins."""
    size, fleet, rng = options.size, Fleet(options.size, seed), np.random.default_rng(0)
    each = size if policy == "all" else size // 10
    log: list[pd.DataFrame] = []
    model, missed, foreseeable = None, [], []
    for number in range(1, FITS[-1] + options.rounds + 1):
        medians = fleet.advance()
        if number > FITS[-1]:
            choices = numbered(model.recommend(top=1).to_pandas()) if model else vivaldi_choices(log, size)
            costs = medians.clip(max=TIMEOUT_MS)
            missed.append(np.mean(costs[choices] - costs.min(axis=1)[choices[0]]))
            foreseeable.append(all(incident.since < number for incident in fleet.incidents))
        if policy == "planned" and model:
            pairs = numbered(model.plan(size * each, per_user=each).to_pandas())
        else:
            pairs = np.arange(size).repeat(each), rng.random((size, size)).argsort()[:, :each].ravel()
        log.append(probe(medians, pairs, number, rng))
        if policy != "vivaldi" and number in FITS:
            users, services = fleet.attributes(0), fleet.attributes(1)
            model = qoscast.fit(
                pd.concat(log, ignore_index=True), preset="fast", users=users, services=services
            )
        elif model:
            model = model.update(log[-1])
    return float(np.mean(missed)), float(np.mean(missed, where=foreseeable))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--policy", choices=POLICIES, nargs="+", default=POLICIES)
    parser.add_argument("--size", type=int, default=200, help="users, and services")
    parser.add_argument("--rounds", type=int, default=60)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2, 3])
    options = parser.parse_args()
    logging.getLogger("qoscast").setLevel(logging.ERROR)
    for policy in options.policy:
        results = np.array([regrets(policy, seed, options) for seed in options.seeds])
        print(f"{policy}: regret {results[:, 0].mean():.2f} ms {results[:, 0].round(2)};", end=" ")
        print(f"without onsets {results[:, 1].mean():.2f} ms {results[:, 1].round(2)}", flush=True)


if __name__ == "__main__":
    main()
