import re
import subprocess
import sys
from pathlib import Path

import qoscast

DOCS = Path(__file__).parents[2] / "docs"


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_guide_runs(cli, tmp_path):
    cli("simulate", "--users", 20, "--services", 30, "--rows", 400, "-o", tmp_path)
    (tmp_path / "guide.py").write_text("\n".join(blocks("python.md", "python")))
    done = subprocess.run([sys.executable, "guide.py"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "service median" in (tmp_path / "on-ray/tables.md").read_text()
    assert "failed on" not in done.stderr


def test_the_example_suite_runs(files, tmp_path):
    (tmp_path / "suite.toml").write_text(blocks("experiments.md", "toml")[0])
    results = qoscast.experiment(tmp_path / "suite.toml", tmp_path, data_folder=files)
    assert results.runs and not results.failures


def test_the_stub_matches_the_library(tmp_path):
    (tmp_path / "mypy.ini").write_text("[mypy]\nignore_missing_imports = True\nfollow_imports = skip\n")
    command = [sys.executable, "-m", "mypy.stubtest", "qoscast._native", "--mypy-config-file", "mypy.ini"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
