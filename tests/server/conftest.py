import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("QOSCAST_BINARY", ROOT / "target/release/qoscast")).resolve()


@pytest.fixture
def qoscast(tmp_path):
    """Runs a command in the test's folder; its arguments are split at spaces."""
    return lambda arguments: subprocess.run([BINARY, *arguments.split()], cwd=tmp_path, check=True)


@pytest.fixture
def serve(tmp_path):
    """Serves a source, by default model.qos, on loopback until the test ends, and gives the URL."""
    with ExitStack() as stack:

        def start(*source, **environment):
            command = [BINARY, "serve", *(source or ["model.qos"]), "--listen", "127.0.0.1:0"]
            server = subprocess.Popen(
                command, cwd=tmp_path, env=os.environ | environment, stderr=subprocess.PIPE, text=True
            )
            stack.enter_context(server)
            stack.callback(server.kill)
            return next(line.split()[-1] for line in server.stderr if line.startswith("listening on"))

        yield start
