import os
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


def test_help_lists_every_data_option():
    for function in (qoscast.fit, qoscast.evaluate, qoscast.experiment, qoscast.Model.update):
        listed = function.__doc__.partition("The data options are:")[2]
        assert [key for key in qoscast.DataOptions.__annotations__ if key not in listed] == []


def test_the_guide_and_the_documented_kinds_of_own_model_pass_mypy(tmp_path):
    own = """
class Informed:
    def fit(self, train: pd.DataFrame, users: pd.DataFrame, seed: int) -> None: ...
    def predict(self, pairs: pd.DataFrame, quantiles: list[float]) -> pd.DataFrame: ...

class Apart:
    def fit(self, X: pd.DataFrame, y: pd.Series) -> None: ...
    def predict(self, X: pd.DataFrame) -> pd.Series: ...

qoscast.experiment("all", "results", models={"a": Informed(), "b": Apart}, max_value=20)
"""
    (tmp_path / "guide.py").write_text("\n".join([*blocks("python.md", "python"), own]))
    options = ["--ignore-missing-imports", "--check-untyped-defs", "--follow-imports=silent"]
    command = [sys.executable, "-m", "mypy", *options, "guide.py"]
    environment = os.environ | {"MYPYPATH": str(DOCS.parent / "python")}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
