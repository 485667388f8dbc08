"""A scikit-learn regressor. Needs `pip install 'qoscast[sklearn]'`."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ._api import fit
from ._calls import Preset
from ._tables import DataOptions, Source, to_arrow
from .errors import DataError

SETTING = "settings__"


def _pairs(X: Source) -> pa.Table:
    if hasattr(X, "columns") or isinstance(X, Mapping):
        return to_arrow(X)
    array = np.asarray(X)
    if array.ndim != 2 or array.shape[1] not in (2, 3):
        raise DataError(f"X has the shape {array.shape}; give the columns user, service and, if any, time")
    columns = (column.astype(str) if array.dtype == object else column for column in array.T)
    return pa.table(dict(zip(("user", "service", "time"), columns, strict=False)))


class QosRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Any qoscast model, for `cross_val_score`, `GridSearchCV` and pipelines.

    `X` is a table of pairs, or an array with the columns user, service and, optionally, time. The
    parameters are those of `qoscast.fit`, and `settings__NAME` sets one setting. `predict` gives the
    median, which suits `scoring="neg_mean_absolute_error"`. The fitted model is `model_`.
    """

    def __init__(
        self,
        model: str = "variational",
        *,
        preset: Preset = "default",
        settings: Mapping[str, object] | None = None,
        users: Source = None,
        services: Source = None,
        options: DataOptions | None = None,
        seed: int = 0,
        threads: int | None = None,
    ) -> None:
        self.model = model
        self.preset = preset
        self.settings = settings
        self.users = users
        self.services = services
        self.options = options
        self.seed = seed
        self.threads = threads

    def set_params(self, **params: Any) -> Self:
        nested = {
            key.removeprefix(SETTING): params.pop(key) for key in list(params) if key.startswith(SETTING)
        }
        super().set_params(**params)
        if nested:
            self.settings = {**(self.settings or {}), **nested}
        return self

    def fit(self, X: Source, y: ArrayLike) -> Self:
        table, values = _pairs(X), np.asarray(y, dtype=np.float64).ravel()
        if len(values) != len(table):
            raise DataError(f"X has {len(table)} rows and y has {len(values)}; give one value for each")
        # The name of a series may say the unit, and whether lower is better.
        name = str(getattr(y, "name", None) or "value")
        if name in table.column_names:
            table = table.drop_columns(name)
        options: DataOptions = {"users": self.users, "services": self.services, **(self.options or {})}
        options["value_column"] = name
        self.model_ = fit(
            table.append_column(name, pa.array(values)),
            self.model,
            preset=self.preset,
            settings=self.settings,
            seed=self.seed,
            threads=self.threads,
            progress=False,
            **options,
        )
        return self

    def predict(self, X: Source) -> NDArray[np.float64]:
        check_is_fitted(self)
        answers = self.model_.predict(
            _pairs(X), quantiles=(), threads=self.threads, progress=False, **(self.options or {})
        )
        return np.asarray(answers["prediction"], dtype=np.float64)
