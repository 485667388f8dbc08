import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
import ray

import qoscast
from qoscast.ray import Cluster


@pytest.fixture(scope="module")
def cluster():
    with Cluster(cpus=2) as local:
        yield local


def witness(folder, kills):
    """A model that logs who runs it, and whose worker is killed in the first `kills` fits with seed 1."""

    # Defined here so that it is sent to the workers by value.
    class Witness:
        def fit(self, train, seed):
            (folder / f"worker-{os.getpid()}").touch()
            # The first fit waits for a second worker, so that both take part.
            deadline = time.monotonic() + 60
            while kills and len(list(folder.glob("worker-*"))) < 2 and time.monotonic() < deadline:
                time.sleep(0.02)
            self.mean, self.run = train["value"].mean(), f"{seed} {len(train)}"
            if seed == 1 and len(train) < 400 and len(list(folder.glob("killed-*"))) < kills:
                (folder / f"killed-{os.getpid()}").touch()
                os.kill(os.getpid(), signal.SIGKILL)

        def predict(self, pairs):
            with open(folder / "finished", "a") as log:
                log.write(self.run + "\n")
            return np.full(len(pairs), self.mean)

    folder.mkdir()
    return {"witness": Witness()}


def test_the_local_ray_is_on_loopback_with_no_dashboard(cluster):
    assert [node["NodeManagerAddress"] for node in ray.nodes()] == ["127.0.0.1"]
    assert "dashboard" not in ray._private.worker.global_worker.node.all_processes


def test_a_suite_survives_a_killed_worker_and_equals_the_local_one(cluster, suite, probes, tmp_path):
    suite |= {"models": ["imean", "ldif", "variational"], "preset": "fast", "rounds": 3}
    tables, log = {"log": probes}, tmp_path / "log"
    there = qoscast.experiment(
        suite, tmp_path / "there", tables=tables, models=witness(log, 1), cluster=cluster
    )
    here = qoscast.experiment(suite, tmp_path / "here", tables=tables, models=witness(tmp_path / "local", 0))

    assert len(list(log.glob("killed-*"))) == 1 and len(list(log.glob("worker-*"))) >= 2
    finished = [
        sorted((folder / "finished").read_text().splitlines()) for folder in (log, tmp_path / "local")
    ]
    assert finished[0] == finished[1] and len(set(finished[0])) == 6
    assert not there.failures and len(there.runs) == len(list((tmp_path / "there/runs").iterdir())) == 24
    assert there.table.equals(here.table)
    assert {run["threads"] for run in there.runs if run["job"]["outside"] is None} == {1}


def test_a_run_that_always_kills_its_worker_fails_alone(cluster, suite, probes, tmp_path, monkeypatch):
    monkeypatch.setattr(qoscast.ray, "RETRIES", 0)
    models = witness(tmp_path / "log", 100)
    results = qoscast.experiment(suite, tmp_path, tables={"log": probes}, models=models, cluster=cluster)
    assert len(results.runs) == 12 and [run["job"]["model"] for run in results.failures] == ["witness"]


def test_threads_match_the_cpus_of_a_task(cluster, suite, probes, tmp_path):
    with Cluster(cpus_per_task=2) as wider:
        results = qoscast.experiment(suite, tmp_path, tables={"log": probes}, cluster=wider)
    assert {run["threads"] for run in results.runs} == {2} and ray.is_initialized()


def test_a_large_table_is_scored_as_it_is_here(cluster, model, files):
    rng = np.random.default_rng(0)
    pairs = pd.DataFrame({"user": rng.integers(26, size=50_001), "service": rng.integers(40, size=50_001)})
    newcomer = pd.read_csv(files / "users.csv")[:1].assign(user=25)
    there = model.predict(pairs, users=newcomer, cluster=cluster)
    pd.testing.assert_frame_equal(there, model.predict(pairs, users=newcomer))
    assert "attributes" in set(there["basis"])
    with pytest.raises(qoscast.UsageError, match="quantile"):
        model.predict(pairs, quantiles=[2], cluster=cluster)


def test_a_cluster_is_joined_by_its_address(cluster, model, tmp_path):
    model.save(tmp_path / "model.qos")
    script = """
import sys, qoscast, qoscast.ray
with qoscast.ray.Cluster(sys.argv[1]) as cluster:
    print(qoscast.load(sys.argv[2]).predict({"user": [1], "service": [2]}, cluster=cluster)["mean"][0])
"""
    command = [sys.executable, "-c", script, ray.get_runtime_context().gcs_address, tmp_path / "model.qos"]
    # Keeps the second driver on loopback too.
    environment = os.environ | {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    printed = subprocess.run(command, env=environment, capture_output=True, text=True, check=True).stdout
    assert float(printed.split()[-1]) == model.predict_one(1, 2)["mean"]
