"""Requests generated from the OpenAPI document get no 5xx, and replies that fit the document."""

import json
import subprocess
import sys
from urllib.request import urlopen

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def check(url, folder, phases):
    options = f"--checks {CHECKS} --max-examples 20 --seed 1 --phases {phases}"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", *options.split()]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_server_that_starts_empty_fits_the_document(serve, tmp_path):
    url = serve("--store", "network.sqlite")
    check(url, tmp_path, "examples,coverage")
    assert urlopen(f"{url}/healthz").status == 200
    model = json.load(urlopen(f"{url}/v1/model"))
    assert model["fitted_by_server"] and model["refits"]["failed"] == 0


def test_schemathesis_finds_no_fault(qoscast, serve, tmp_path):
    qoscast("simulate --users 8 --services 12 --rows 200 --slices 6 --failures 0.05 -o probes.csv")
    qoscast("fit probes.csv --preset fast -o model.qos")
    url = serve()
    check(url, tmp_path, "examples,coverage,fuzzing")

    # Whatever was acknowledged can be applied, by the running server and by a swap.
    assert urlopen(f"{url}/healthz").status == 200
    qoscast("fit probes.csv --preset fast --seed 1 -o model.qos")
    store = json.load(urlopen(f"{url}/v1/model/reload", data=b""))["store"]
    assert store["applied"] == store["stored"] > 0
