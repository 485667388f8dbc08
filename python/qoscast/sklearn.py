"""A scikit-learn regressor. Needs `pip install 'qoscast[sklearn]'`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from ._api import fit
from ._calls import Preset
from ._ids import text
from ._tables import DataOptions, Source, to_arrow, to_numbers
from .errors import DataError

SETTING = "settings__"
ROLES = ["user", "service", "time"]


def _is_table(X: Source) -> bool:
    return hasattr(X, "columns") or isinstance(X, Mapping)


def _names(X: Source) -> list[str]:
    """The names of the columns that `X.values` has."""
    if isinstance(X, pa.Table):
        return list(X.column_names)
    return [str(name) for name in (X if isinstance(X, Mapping) else X.columns)]


def _from_array(X: Source, names: Sequence[str] | None) -> pa.Table:
    """Gives the columns `names`, which are by default user, service and, if any, time."""
    array = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    if array.ndim != 2 or array.shape[1] not in ([len(names)] if names else [2, 3]):
        wanted = ", ".join(names) if names else "user, service and, if any, time"
        raise DataError(f"X has the shape {array.shape}; give the columns {wanted}")
    columns = ([text(cell) for cell in column] if array.dtype == object else column for column in array.T)
    return pa.table(dict(zip(names or ROLES, columns, strict=False)))


class QosRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Any qoscast model, for `cross_val_score`, `GridSearchCV` and pipelines.

    `X` is a table of pairs, or an array with the columns user, service and, optionally, time. The
    parameters are those of `qoscast.fit`, and `settings__NAME` sets one setting. `predict` gives the
    median, which suits `scoring="neg_mean_absolute_error"`. The fitted model is `model_`.

    After a fit on a table, an array has that table's columns in their order; after a fit on an array,
    a table is read by position. Where `y` holds timedeltas, so do the predictions.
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
        table, values = to_arrow(X) if _is_table(X) else _from_array(X, None), to_numbers(y).ravel()
        if len(values) != len(table):
            raise DataError(f"X has {len(table)} rows and y has {len(values)}; give one value for each")
        # The name of a series may say the unit, and whether lower is better.
        name = str(getattr(y, "name", None) or "value")
        if name in table.column_names:
            table = table.drop_columns(name)
        options: DataOptions = {"users": self.users, "services": self.services, **(self.options or {})}
        options["value_column"] = name
        self.model_ = fit(
            table.append_column(name, pa.array(values, from_pandas=True)),
            self.model,
            preset=self.preset,
            settings=self.settings,
            seed=self.seed,
            threads=self.threads,
            progress=False,
            **options,
        )
        self.columns_ = _names(X) if _is_table(X) else None
        self.dtype_ = values.dtype
        return self

    def _pairs(self, X: Source) -> pa.Table:
        if not _is_table(X):
            return _from_array(X, self.columns_)
        if self.columns_ is not None:
            return to_arrow(X)
        own = to_arrow(X).select(_names(X))
        if own.num_columns not in (2, 3):
            raise DataError(f"X has {own.num_columns} columns; give those of the array that was fitted")
        return own.rename_columns(ROLES[: own.num_columns])

    def predict(self, X: Source) -> NDArray[Any]:
        check_is_fitted(self)
        answers = self.model_.predict(
            self._pairs(X), quantiles=(), threads=self.threads, progress=False, **(self.options or {})
        )
        medians = np.asarray(answers["prediction"], dtype=np.float64)
        if self.dtype_.kind != "m":
            return medians
        # scikit-learn's scores take a timedelta as a count of its ticks, so both sides need the same tick.
        unit: Any = self.model_.describe()["unit"]
        return np.asarray(
            np.rint(medians * (np.timedelta64(1, unit) / np.ones((), self.dtype_))), dtype=np.int64
        ).view(self.dtype_)
