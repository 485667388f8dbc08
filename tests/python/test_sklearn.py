import pickle

import numpy as np
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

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
