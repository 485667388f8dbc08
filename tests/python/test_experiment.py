import numpy as np
import pandas as pd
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


class Shrunk:
    """The service's mean, drawn toward the overall one."""

    version = "1"
    power = 1.0

    def __init__(self, weight=1.0, form=lambda pairs, values: values):
        self.weight, self.form = weight, form

    def fit(self, train):
        self.mean, self.means = train["value"].mean(), train.groupby("service")["value"].mean()

    def predict(self, pairs):
        own = pairs["service"].map(self.means).fillna(self.mean)
        return self.form(pairs, self.weight * own**self.power + (1 - self.weight) * self.mean)


def test_a_changed_parameter_or_file_makes_new_runs(suite, probes, tmp_path, monkeypatch):
    def new_runs(model):
        before = set(tmp_path.glob("runs/*"))
        qoscast.experiment(suite | {"models": []}, tmp_path, tables={"log": probes}, models={"mine": model})
        return len(set(tmp_path.glob("runs/*")) - before)

    assert [new_runs(Shrunk(weight)) for weight in (1.0, 1.0, 0.5)] == [4, 0, 4]
    monkeypatch.setattr(Shrunk, "power", 0.9)
    model = Shrunk()
    assert new_runs(model) == 4
    model.words = tmp_path / "words.txt"
    assert [model.words.write_text(text) and new_runs(model) for text in "aab"] == [4, 0, 4]


def sorted_in_place(pairs, values):
    pairs.sort_values("service", inplace=True)
    return values[pairs.index].to_numpy()


@pytest.mark.filterwarnings("ignore:The inplace keyword")
def test_answers_are_matched_to_their_pairs_in_any_order(suite, probes, tmp_path):
    forms = {
        "series": lambda pairs, values: values.sort_values(),
        "table": lambda pairs, values: pairs.assign(prediction=values)[::-1].reset_index(drop=True),
        "by ids": lambda pairs, values: values.set_axis(pd.MultiIndex.from_frame(pairs)).sort_index(),
        "look-up": lambda pairs, values: values.set_axis(pairs["service"]),
        "in place": sorted_in_place,
    }
    models = {name: Shrunk(form=form) for name, form in forms.items()}
    models["unmatched"] = Shrunk(form=lambda pairs, values: values.set_axis(values.index + 7))
    results = qoscast.experiment(suite, tmp_path, tables={"log": probes}, models=models)
    assert {run["job"]["label"] for run in results.failures} == {"unmatched"}
    for name in forms:
        assert maes(results, name) == pytest.approx(maes(results, "imean"), rel=1e-4), name


@pytest.mark.parametrize("model", [Shrunk, Shrunk()])
def test_an_own_model_is_swept_in_one_study(suite, probes, tmp_path, model):
    swept = {"name": "sweep", "models": ["imean", {"model": "mine", "sweep": {"weight": [0, 1]}}]}
    arguments = {"tables": {"log": probes}, "models": {"mine": model}}
    results = qoscast.experiment(
        suite | {"study": [{}, swept]}, tmp_path, reference="mine weight=0", **arguments
    )
    table = results.table.to_pandas()
    assert set(table[table["model"].str.startswith("mine")]["study"]) == {"sweep"}
    assert maes(results, "mine weight=1") == pytest.approx(maes(results, "imean")[:2], rel=1e-4)
    assert set(table[table["p_value"].isna() & (table["study"] == "sweep")]["model"]) == {"mine weight=0"}
    assert (tmp_path / "plots/sweep_log_rmse-weight.svg").exists()
    with pytest.raises(qoscast.UsageError, match="no setting"):
        qoscast.experiment(suite | {"settings": {"mine": {"wieght": 1}}}, tmp_path, **arguments)


class Spread:
    def fit(self, train):
        self.values = train["value"]

    def predict(self, pairs, quantiles):
        columns = {f"q{level}": self.values.quantile(level) for level in quantiles}
        return pairs.assign(prediction=self.values.median(), **columns)


def test_own_quantiles_are_scored_and_kept(suite, probes, tmp_path):
    arguments = {"tables": {"log": probes}, "models": {"mine": Spread()}}
    run = qoscast.experiment(suite | {"models": []}, tmp_path, keep_predictions=True, **arguments).runs[0]
    kept = pd.read_csv(run["predictions"])
    assert kept["value"].between(kept["q0.1"], kept["q0.9"]).mean() == pytest.approx(
        run["figures"]["coverage"]
    )
    assert len(run["calibration"]) == 7 and 0.6 < run["figures"]["coverage"] < 0.95

    folders = qoscast.export_splits(suite, tmp_path, tables={"log": probes})
    exported = [pd.read_csv(folder / "test.csv.gz") for folder in folders]
    assert len(folders) == 4 and sum(test.equals(kept[["user", "service"]]) for test in exported) == 1


def test_own_models_enter_evaluate_on_every_kind_of_split(probes):
    timed = probes.assign(time=np.arange(len(probes)) % 6)
    for data, split in [
        (probes, {"folds": 3}),
        (probes[100:], {"test": probes[:100]}),
        (timed, {"last_slices": 2}),
        (timed, {"replay": True}),
    ]:
        results = qoscast.evaluate(data, "imean", models={"mine": Shrunk(), "wide": Spread}, **split)
        imean, mine, wide = results[:3]
        assert (mine["model"], mine["test"], mine["unseen_test"]) == ("mine", imean["test"], imean["test"])
        assert mine["mae"] == pytest.approx(imean["mae"], rel=0.02) and wide["coverage"] > 0.6
    with pytest.raises(ZeroDivisionError):
        qoscast.evaluate(probes, "imean", models={"mine": Faulty(lambda count: 1 / 0)})


def test_the_order_and_layout_of_a_table_change_no_figure(suite, probes, tmp_path):
    suite |= {"models": ["pmf"]}
    forms = [(probes, {}), (probes.sample(frac=1, random_state=0), {})]
    forms.append((probes.pivot(index="user", columns="service", values="latency_ms"), {"layout": "matrix"}))
    found = []
    for number, (table, options) in enumerate(forms):
        results = qoscast.experiment(suite, tmp_path / str(number), tables={"log": table}, **options)
        evaluated = qoscast.evaluate(table, "pmf", **options)[0]["mae"]
        found.append([*maes(results, "pmf"), evaluated])
    assert found[1] == pytest.approx(found[0]) and found[2] == pytest.approx(found[0])


def test_a_fixed_test_table_is_the_split(probes, tmp_path):
    tables = {"tables": {"log": probes[100:]}, "tests": {"log": probes[:100]}}
    figures = qoscast.experiment({"models": "imean", "rounds": 1}, tmp_path, **tables).runs[0]["figures"]
    assert (figures["train"], figures["test"]) == (500, 100)


@pytest.mark.parametrize("name", ["tables.csv", "tables.md", "tables.tex", "report.html"])
def test_a_report_replaces_no_file_of_another_origin(suite, probes, tmp_path, name):
    (tmp_path / name).write_text("mine")
    with pytest.raises(qoscast.UsageError, match="another folder"):
        qoscast.experiment(suite, tmp_path, tables={"log": probes})
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]
