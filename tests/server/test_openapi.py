"""Requests generated from the OpenAPI document get no 5xx, and replies that fit the document."""

import json
import subprocess
import sys
from urllib.request import urlopen

CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_schemathesis_finds_no_fault(qoscast, serve, tmp_path):
    qoscast("simulate --users 8 --services 12 --rows 200 --slices 6 --failures 0.05 -o probes.csv")
    qoscast("fit probes.csv --preset fast -o model.qos")
    url = serve()
    options = f"--checks {CHECKS} --max-examples 20 --seed 1 --phases examples,coverage,fuzzing"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", *options.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr

    # Whatever was acknowledged can be applied, by the running server and by a swap.
    assert urlopen(f"{url}/healthz").status == 200
    qoscast("fit probes.csv --preset fast --seed 1 -o model.qos")
    store = json.load(urlopen(f"{url}/v1/model/reload", data=b""))["store"]
    assert store["applied"] == store["stored"] > 0
