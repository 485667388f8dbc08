import subprocess
import sys

import pandas as pd
import pytest

import qoscast


def command(*arguments, check=True):
    words = [sys.executable, "-m", "qoscast", *map(str, arguments)]
    return subprocess.run(words, capture_output=True, text=True, check=check)


@pytest.fixture(scope="session")
def cli():
    return command


@pytest.fixture(scope="session")
def files(tmp_path_factory):
    """probes.csv, users.csv and services.csv, simulated, with integer ids."""
    folder = tmp_path_factory.mktemp("data")
    command("simulate", "--users", 25, "--services", 40, "--rows", 600, "-o", folder)
    for path in folder.iterdir():
        frame = pd.read_csv(path)
        for side in {"user", "service"} & set(frame):
            frame[side] = frame[side].str[1:].astype(int)
        frame.to_csv(path, index=False)
    return folder


@pytest.fixture
def probes(files):
    return pd.read_csv(files / "probes.csv")


@pytest.fixture(scope="session")
def model(files):
    probes, users, services = (pd.read_csv(files / f"{name}.csv") for name in ("probes", "users", "services"))
    return qoscast.fit(probes, users=users, services=services, preset="fast", seed=3)


@pytest.fixture
def suite():
    return {"models": ["imean", "umean"], "densities": [0.5, 0.8], "rounds": 2}
