import io
import json
import multiprocessing
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import qoscast

COLUMNS = ["user", "service", "prediction", "mean", "q0.1", "q0.9", "basis"]


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "model.qos")
    return tmp_path / "model.qos"


def test_the_command_fits_the_same_file_from_the_same_rows(cli, files, probes, model, tmp_path):
    users, services = files / "users.csv", files / "services.csv"
    lists = ["--users", users, "--services", services]
    cli("fit", files / "probes.csv", *lists, "--preset", "fast", "--seed", 3, "-o", tmp_path / "cli.qos")
    qoscast.fit(probes, users=users, services=services, preset="fast", seed=3).save(tmp_path / "python.qos")
    assert (tmp_path / "cli.qos").read_bytes() == (tmp_path / "python.qos").read_bytes()
    # The fixture got its attributes as tables, where 39.0 is written 39.
    assert qoscast.load(tmp_path / "cli.qos").predict(probes).equals(model.predict(probes))


def test_answers_are_those_of_the_command(cli, files, saved, probes):
    model = qoscast.load(saved)
    expected = pd.read_csv(io.StringIO(cli("predict", saved, files / "probes.csv").stdout))
    ours = model.predict(probes).astype({"basis": str})
    pd.testing.assert_frame_equal(ours, expected, check_dtype=False, rtol=1e-6)
    assert model.predict(files / "probes.csv")["prediction"].to_pylist() == ours["prediction"].tolist()

    expected = json.loads(cli("recommend", saved, "--user", 3, "--slo", "0.1s", "--json").stdout)
    expected = [pytest.approx(row | {"user": 3, "service": int(row["service"])}) for row in expected]
    assert model.recommend(3, slo="100ms").to_pylist() == expected

    expected = pd.read_csv(io.StringIO(cli("plan", saved, "--budget", 9).stdout))
    assert model.plan(9)["service"].to_pylist() == expected["service"].tolist()


@pytest.mark.parametrize(
    ("convert", "kind"),
    [
        (lambda frame: frame.astype({"user": str, "service": "category"}), pd.DataFrame),
        (lambda frame: frame.astype(float), pd.DataFrame),
        (lambda frame: frame.assign(user=[u if u % 2 else str(u) for u in frame["user"]]), pd.DataFrame),
        (lambda frame: frame.set_index(["user", "service"]), pd.DataFrame),
        (pl.from_pandas, pl.DataFrame),
        (lambda frame: pl.from_pandas(frame).lazy(), pl.DataFrame),
        (pa.table, pa.Table),
        (lambda frame: frame.to_dict("list"), pa.Table),
        (lambda frame: frame.to_dict("records"), pa.Table),
    ],
)
def test_every_kind_of_table_gives_the_same_answers_in_kind(model, probes, convert, kind):
    answers = model.predict(convert(probes))
    assert isinstance(answers, kind)
    assert list(getattr(answers, "column_names", answers.columns)) == COLUMNS
    assert np.array_equal(answers["prediction"], model.predict(probes)["prediction"])


def test_pandas_keeps_its_index_and_types_and_can_change_the_result(model, probes):
    pairs = probes.sample(50, random_state=0)
    answers = model.predict(pairs)
    pd.testing.assert_frame_equal(answers[["user", "service"]], pairs[["user", "service"]])
    answers.loc[pairs.index[0], ["user", "prediction"]] = -1
    assert pairs["user"].min() >= 0
    assert list(model.predict(pairs[:0])) == COLUMNS


def test_a_row_without_a_pair_keeps_its_place(model):
    pairs = pd.DataFrame({"user": [1, None, 2], "service": [1, None, 2]})
    assert (model.predict(pairs)["basis"] == "prior").tolist() == [False, True, False]


def test_one_pair_equals_its_row(model):
    row = model.predict({"user": [3], "service": [7]}, quantiles=[0.95]).to_pylist()[0]
    for user in (3, "3", 3.0, np.int64(3), np.float32(3)):
        assert {"user": 3, "service": 7, **model.predict_one(user, 7, quantiles=[0.95])} == row


def test_times_of_any_type_are_the_same_time():
    times = pd.date_range("2025-01-01", periods=8, freq="15min", tz="UTC").repeat(4)
    log = pd.DataFrame(
        {"user": ["a", "b"] * 16, "service": list("xxyy") * 8, "time": times, "rtt": np.arange(32.0) + 1}
    )
    model = qoscast.fit(log, preset="fast", interval="15m")
    answers = model.predict(log)
    assert model.describe()["time_slices"] == 8
    assert answers["prediction"][0] < answers["prediction"][28]
    for time in (times[0], times[0].to_pydatetime(), "2025-01-01T01:00:00+01:00"):
        assert model.predict_one("a", "x", time)["prediction"] == answers["prediction"][0]


def test_newcomers_are_known_by_attributes_and_then_by_updates(model, files):
    pair = {"user": ["new"], "service": [1]}
    newcomer = pd.read_csv(files / "users.csv")[:1].assign(user="new").set_index("user")
    assert model.predict(pair, users=newcomer)["basis"].to_pylist() == ["attributes"]
    updated = model.update(pair | {"latency_ms": [5.0]})
    assert (model.predict_one("new", 1)["basis"], updated.predict_one("new", 1)["basis"]) == (
        "prior",
        "measured",
    )


def test_candidates_narrow_recommendations_and_plans(model):
    assert set(model.recommend(candidates=pd.Series([4, 5]))["service"].to_pylist()) == {4, 5}
    assert "group" in model.recommend(group_by="region", top=1).column_names
    planned = model.plan(1, candidates={"user": ["new"], "service": [2]})
    assert planned.select(["user", "service"]).to_pylist() == [{"user": "new", "service": 2}]


def test_every_registered_model_fits_and_pickles(cli, probes):
    names = [entry["name"] for entry in json.loads(cli("models", "--json").stdout)]
    assert list(qoscast.models()) == names
    for name in names:
        fitted = qoscast.fit(probes[:150], name, preset="fast", threads=1)
        assert pickle.loads(pickle.dumps(fitted)).predict(probes).equals(fitted.predict(probes)), name


def test_evaluate_gives_the_figures_of_the_command(cli, files, probes):
    expected = json.loads(
        cli("evaluate", files / "probes.csv", "--model", "umean", "--folds", 3, "--json").stdout
    )
    assert qoscast.evaluate(probes, "umean", folds=3)[0]["mae"] == expected[0]["mae"]
    assert qoscast.evaluate(probes[:500], ["imean", "umean"], test=probes[500:])[1]["test"] == 100


@pytest.mark.parametrize("shape", [(20, 30), (12, 15, 6)])
def test_an_array_is_completed(shape):
    rng = np.random.default_rng(0)
    truth = np.exp(sum(np.meshgrid(*(rng.normal(0, 0.6, side) for side in shape), indexing="ij")))
    hidden = rng.random(shape) < 0.4
    given = np.where(hidden, np.nan, truth)
    full = qoscast.complete(given, preset="fast")
    assert np.isnan(given).sum() == hidden.sum() and np.array_equal(full[~hidden], truth[~hidden])
    assert np.abs(full - truth)[hidden].mean() < 0.5 * np.abs(np.nanmedian(given) - truth)[hidden].mean()


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t, m: qoscast.fit(t, "nothing"), qoscast.UsageError, "variational"),
        (lambda t, m: qoscast.fit(t, settings={"nothing": 1}), qoscast.UsageError, "nothing"),
        (lambda t, m: qoscast.fit(t, value_colum="x"), qoscast.UsageError, "value_colum"),
        (lambda t, m: qoscast.fit(t, max_value=float("nan")), qoscast.UsageError, "NaN"),
        (lambda t, m: qoscast.fit(t, seed=-1), qoscast.UsageError, "seed"),
        (lambda t, m: qoscast.fit(t[["user", "service"]]), qoscast.QoscastError, "value"),
        (lambda t, m: qoscast.fit(42), qoscast.DataError, "DataFrame"),
        (lambda t, m: qoscast.fit(t, "imean").update(t), qoscast.UnsupportedError, "updated"),
        (lambda t, m: qoscast.load("nothing.qos"), FileNotFoundError, "nothing.qos"),
        (lambda t, m: qoscast.load(__file__), qoscast.ModelFileError, "test_model"),
        (lambda t, m: qoscast.evaluate(t, folds=2, density=0.1), qoscast.UsageError, "only one"),
        (lambda t, m: qoscast.complete([[1, -1], [np.nan, 2]]), qoscast.DataError, "NaN"),
        (lambda t, m: m.predict(t, quantiles=[95]), qoscast.UsageError, "0.95"),
        (lambda t, m: m.recommend(1, top=0), qoscast.UsageError, "`top`"),
        (lambda t, m: m.recommend(1, top=-1), qoscast.UsageError, "top"),
    ],
)
def test_errors_have_types_and_name_the_cause(probes, model, call, error, words):
    with pytest.raises(error, match=words):
        call(probes, model)


def test_a_saved_model_replaces_no_data_and_is_no_more_readable_than_it(files, model, tmp_path):
    log, path = tmp_path / "probes.csv", tmp_path / "model.qos"
    log.write_bytes((files / "probes.csv").read_bytes())
    with pytest.raises(qoscast.UsageError, match="not a qoscast model"):
        model.save(log)
    assert log.read_bytes() == (files / "probes.csv").read_bytes()
    qoscast.fit(log, "imean").save(path)
    assert path.stat().st_mode == log.stat().st_mode
    log.chmod(0o600)
    qoscast.fit(log, "imean").save(path)
    model.save(tmp_path / "from-memory.qos")
    assert [file.stat().st_mode & 0o777 for file in tmp_path.glob("*.qos")] == [0o600, 0o600]


def test_unknown_ids_are_logged(model, caplog):
    model.predict({"user": ["nobody"], "service": [1]})
    assert "nobody" in caplog.text


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_process_can_use_a_model(model, probes):
    pairs = probes.to_dict("list")
    expected = pickle.loads(pickle.dumps(model)).predict(pairs)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(model.predict, [pairs]).get(30).equals(expected)


def test_the_command_keeps_its_exit_codes(cli):
    assert cli("--version").stdout.split() == ["qoscast", qoscast.__version__]
    assert cli("fit", check=False).returncode == 2


def test_predict_gives_the_chance_that_recommend_ranks_by(model):
    best = model.recommend(1, slo="0.1s").to_pandas()
    chances = model.predict(best[["user", "service"]], slo="0.1s")["slo_chance"]
    assert list(chances) == list(best["score"]) and chances.nunique() > 1
    above = model.predict_one(1, best["service"][0], slo=100, better="higher")["slo_chance"]
    assert above == pytest.approx(1 - chances[0], abs=1e-4)
