import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import qoscast
from qoscast.sklearn import QosRegressor

FOLDS = KFold(3, shuffle=True, random_state=0)
MAE = "neg_mean_absolute_error"


def test_cross_validation_scores_what_fit_and_predict_give(probes):
    X, y = probes[["user", "service"]], probes["latency_ms"]
    expected = []
    for train, test in FOLDS.split(X):
        answers = qoscast.fit(probes.iloc[train], "imean").predict(X.iloc[test])
        expected.append(-(answers["prediction"] - y.iloc[test]).abs().mean())
    for pairs in (X, X.to_numpy(), X.to_numpy(object)):
        assert cross_val_score(QosRegressor("imean"), pairs, y, cv=FOLDS, scoring=MAE) == pytest.approx(
            expected
        )


def test_a_grid_search_reaches_the_settings(probes, files):
    X, y = probes[["user", "service"]], probes["latency_ms"]
    estimator = QosRegressor("ldif", preset="fast", users=files / "users.csv")
    with pytest.raises(NotFittedError):
        estimator.predict(X)
    search = GridSearchCV(estimator, {"settings__leaf": [500, 3]}, cv=FOLDS, scoring=MAE).fit(X, y)
    description = search.best_estimator_.model_.describe()
    assert description["settings"]["leaf"] == 3 and "region" in description["user_attributes"]
    assert np.array_equal(pickle.loads(pickle.dumps(search)).predict(X), search.predict(X))


def test_a_frame_and_its_values_mean_the_same(probes):
    X, y = probes[["service", "user"]], probes["latency_ms"]
    for fitted in (X, X.values):
        estimator = QosRegressor("imean").fit(fitted, y)
        expected = estimator.predict(fitted)
        assert len(set(expected)) > 1
        for pairs in (X, X.values, X.to_numpy(object), X.values.tolist()):
            assert np.array_equal(estimator.predict(pairs), expected)
    with pytest.raises(qoscast.DataError, match="service, user"):
        QosRegressor("imean").fit(X, y).predict(probes.values)


@pytest.mark.parametrize(("name", "unit"), [("latency_ms", "ms"), ("latency_s", "s"), (None, "ms")])
@pytest.mark.parametrize(("tick", "per_ms"), [("ns", 1e6), ("us", 1e3)])
def test_timedeltas_are_lengths_of_time(probes, name, unit, tick, per_ms):
    X, y = probes[["user", "service"]], probes["latency_ms"]
    lengths = pd.to_timedelta(y, unit="ms").dt.as_unit(tick).rename(name)
    estimator, expected = QosRegressor("imean").fit(X, lengths), QosRegressor("imean").fit(X, y).predict(X)
    assert estimator.model_.describe()["unit"] == unit
    assert estimator.predict(X) / np.timedelta64(1, "ms") == pytest.approx(expected, rel=1e-3)
    scores = [cross_val_score(QosRegressor("imean"), X, own, cv=FOLDS, scoring=MAE) for own in (lengths, y)]
    assert scores[0] / per_ms == pytest.approx(scores[1], rel=1e-3)


def test_scikit_learns_checks_pass_unless_their_data_has_other_columns_than_ids():
    def causes(error):
        return [] if error is None else [str(error), *causes(error.__cause__ or error.__context__)]

    results = check_estimator(QosRegressor("imean"), on_fail=None, on_skip=None)
    failed = [(one["check_name"], causes(one["exception"])) for one in results if one["status"] == "failed"]
    assert [one for one in failed if not any("give the columns user" in cause for cause in one[1])] == []
    assert len(results) - len(failed) >= 30
