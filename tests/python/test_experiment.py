import numpy as np
import pytest
from sklearn.dummy import DummyRegressor

import qoscast


class ServiceMean:
    fits = 0

    def fit(self, train, users, seed):
        assert not hasattr(self, "means") and "region" in users and seed in (0, 1)
        type(self).fits += 1
        self.means = train.groupby("service")["value"].mean()

    def predict(self, pairs):
        assert list(pairs) == ["user", "service"]
        return pairs["service"].map(self.means).fillna(self.means.mean())


class Faulty:
    def __init__(self, answer):
        self.answer = answer

    def fit(self, train):
        pass

    def predict(self, pairs):
        return self.answer(len(pairs))


def maes(results, model):
    rows = results.table.to_pylist()
    return [row["mean"] for row in rows if (row["model"], row["metric"]) == (model, "mae")]


def test_a_suite_file_gives_the_tables_of_the_command(cli, files, tmp_path):
    (tmp_path / "suite.toml").write_text('models = ["imean", "umean"]\nsource.probes.files = "probes.csv"')
    cli("experiment", tmp_path / "suite.toml", "-o", tmp_path / "cli", "--data", files)
    results = qoscast.experiment(tmp_path / "suite.toml", tmp_path / "python", data_folder=files)
    assert results.report.with_name("tables.csv").read_text() == (tmp_path / "cli/tables.csv").read_text()


def test_own_models_join_on_the_same_splits(suite, probes, files, tmp_path):
    models = {"mine": ServiceMean(), "dummy": DummyRegressor()}
    results = qoscast.experiment(
        suite, tmp_path, tables={"log": probes}, users=files / "users.csv", models=models
    )
    assert not results.failures
    assert maes(results, "mine") == pytest.approx(maes(results, "imean"), rel=1e-4)
    assert len(maes(results, "dummy")) == 2 and "mine" in results.report.read_text()


def test_an_own_model_is_run_again_unless_its_version_is_the_same(suite, probes, files, tmp_path):
    model, fits = ServiceMean(), []
    for model.version in (None, None, "1", "1", "2"):
        before = ServiceMean.fits
        qoscast.experiment(
            suite, tmp_path, tables={"log": probes}, users=files / "users.csv", models={"mine": model}
        )
        fits.append(ServiceMean.fits - before)
    assert fits == [4, 4, 4, 0, 4]


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda count: 1 / 0, "ZeroDivisionError"),
        (lambda count: [1.0], "gave 1 predictions"),
        (lambda count: np.full(count, np.nan), "0 of them finite"),
    ],
)
def test_a_faulty_model_fails_alone(suite, probes, tmp_path, answer, words):
    results = qoscast.experiment(suite, tmp_path, tables={"log": probes}, models={"mine": Faulty(answer)})
    assert len(results.runs) == 12
    assert [words in run["error"] for run in results.failures] == [True] * 4


def test_ctrl_c_in_an_own_model_ends_the_suite(suite, probes, tmp_path):
    def interrupt(_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        qoscast.experiment(suite, tmp_path, tables={"log": probes}, models={"mine": Faulty(interrupt)})
    assert not list((tmp_path / "runs").iterdir())
