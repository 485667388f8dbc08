"""Whatever the index and the types of a table, answers land on their own rows and join back."""

import pickle
from decimal import Decimal
from functools import cache
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import qoscast

USERS = 6
#: How the number of a user becomes an id, and the column's dtype.
ID_KINDS = {
    "int64": (int, "int64"),
    "uint8": (int, "uint8"),
    "Int64": (lambda n: 2**60 + n, "Int64"),
    "Arrow integers": (int, "int32[pyarrow]"),
    "float": (float, "float64"),
    "Float64": (lambda n: n + 0.5, "Float64"),
    "text": (lambda n: f"u{n}", "string"),
    "digits": (str, object),
    "padded": (lambda n: f"{n:03}", object),
    "categories": (int, "category"),
    "uuid": (lambda n: UUID(int=n * 2**100 + 7), object),
    "decimal": (Decimal, object),
}
INDEXES = {
    "default": lambda frame: frame,
    "reversed": lambda frame: frame.set_axis(range(len(frame), 0, -1)),
    "repeated": lambda frame: frame.set_axis(["row"] * len(frame)),
    "named": lambda frame: frame.rename_axis("row"),
    "user": lambda frame: frame.set_index("user"),
    "user twice": lambda frame: frame.set_index("user", drop=False),
    "pair": lambda frame: frame.set_index(["service", "user"]),
    "appended": lambda frame: frame.set_index("user", append=True),
    "times": lambda frame: frame.set_axis(pd.date_range("2025-01-01", periods=len(frame))),
}
KINDS = st.sampled_from(list(ID_KINDS))


def ids(kind, numbers):
    make, dtype = ID_KINDS[kind]
    return pd.Series([None if n is None else make(n) for n in numbers], dtype=dtype)


@cache
def fitted(kind):
    """User n always measures 10 (n + 1), so an answer shows whose it is."""
    numbers = [*range(USERS)] * 2
    log = pd.DataFrame({"user": ids(kind, numbers), "service": [7] * USERS + [8] * USERS})
    log["rtt_ms"] = [10.0 * (n + 1) for n in numbers]
    return log, qoscast.fit(log, "umean")


@settings(deadline=None, max_examples=300)
@given(KINDS, st.sampled_from(list(INDEXES)), st.lists(st.none() | st.integers(0, USERS - 1), max_size=8))
def test_predictions_land_on_their_own_rows(kind, index, numbers):
    if kind in ("int64", "uint8"):
        numbers = [n for n in numbers if n is not None]
    flat = pd.DataFrame({"user": ids(kind, numbers), "service": 7})
    pairs, model = INDEXES[index](flat.copy()), fitted(kind)[1]
    answers = model.predict(pairs)
    pd.testing.assert_index_equal(answers.index, pairs.index)
    own = pairs["user"] if "user" in pairs else pairs.index.get_level_values("user")
    pd.testing.assert_extension_array_equal(answers["user"].array, own.array)
    pairs["prediction"] = answers["prediction"]
    for n, user, found in zip(numbers, flat["user"], pairs["prediction"], strict=True):
        if n is not None:
            assert found == 10 * (n + 1) == model.predict_one(user, 7)["prediction"]


@settings(deadline=None)
@given(KINDS, st.lists(st.integers(0, USERS - 1), unique=True), st.sampled_from([list, pd.Series, np.array]))
def test_recommendations_join_the_fitted_table(kind, numbers, collect):
    log, model = fitted(kind)
    ranked = pickle.loads(pickle.dumps(model)).recommend(collect(ids(kind, numbers)), top=1)
    assert ranked["user"].to_pylist() == ids(kind, numbers).tolist()
    if numbers:
        joined = ranked.to_pandas().merge(log, on=["user", "service"])
        assert joined["prediction"].tolist() == joined["rtt_ms"].tolist() == [10 * (n + 1) for n in numbers]


@pytest.mark.parametrize(("kind", "first"), [("int64", 0), ("padded", "000"), ("text", "u0")])
def test_a_loaded_model_gives_integers_only_where_all_ids_are(kind, first, tmp_path):
    fitted(kind)[1].save(tmp_path / "model.qos")
    row = qoscast.load(tmp_path / "model.qos").recommend(first, candidates=[7]).to_pylist()[0]
    assert (row["user"], row["service"]) == (first, 7)


def test_a_list_is_not_taken_for_an_id():
    with pytest.raises(qoscast.UsageError, match="one id"):
        fitted("int64")[1].predict_one([1, 2], 7)


@pytest.mark.parametrize("dtype", [pl.UInt16, pl.String, pl.Categorical, pl.Enum(["2", "0", "1"])])
def test_polars_keeps_its_types(dtype):
    pairs = pl.DataFrame({"user": ["2", None, "0"], "service": 7}).cast({"user": dtype})
    answers = fitted("int64")[1].predict(pairs)
    assert answers.select(pairs.columns).schema == pairs.schema
    assert answers["prediction"].to_list()[::2] == [30, 10]


def test_an_unnamed_index_of_times_is_the_time():
    days = pd.date_range("2025-03-01", periods=4)
    log = pd.DataFrame({"user": "a", "service": "x", "response_time": [1.0, 2, 3, 4]}, index=days)

    def first_day(table, **options):
        return (qoscast.fit(table, "imean", **options).describe()["time_range"] or [""])[0][:10]

    assert first_day(log) == first_day(log.to_period()) == "2025-03-01"
    assert first_day(log.rename(columns={"response_time": "rtt"})) == "2025-03-01"
    assert first_day(log.assign(timestamp=days + pd.Timedelta(days=1))) == "2025-03-02"
    assert first_day(log, time_column="none") == ""


@pytest.mark.parametrize("dtype", ["float64", "Float64", "Int64", "double[pyarrow]", "timedelta"])
def test_a_frame_is_completed_whatever_its_dtype(dtype):
    frame = pd.DataFrame({"x": [2, None, 4], "y": [10, 20, None]})
    typed = frame.apply(pd.to_timedelta, unit="ms") if dtype == "timedelta" else frame.astype(dtype)
    assert qoscast.complete(typed, "imean").tolist() == [[2, 10], [3, 20], [4, 15]]


def test_a_frames_labels_join_its_attributes():
    labels = [3, 0, 5, 1, 4, 2, 7, 6]
    users = pa.table({"user": labels, "region": ["near", "far"] * 4})
    frame = pd.DataFrame(np.outer([10.0, 100] * 4, np.linspace(1, 2, 6)), index=labels)
    frame.iloc[:2] = np.nan
    by_label = qoscast.complete(frame, users=users, preset="fast")
    by_place = qoscast.complete(frame.values, users=users.set_column(0, "user", [range(8)]), preset="fast")
    assert np.array_equal(by_label, by_place) and by_label[0].mean() < by_label[1].mean()
    with pytest.raises(qoscast.DataError, match="each user once"):
        qoscast.complete(frame.set_axis([0] * 8), users=users)
