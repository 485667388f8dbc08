"""A scikit-learn regressor. Needs `pip install 'qoscast[sklearn]'`."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, column_or_1d

from ._api import fit
from ._calls import Preset
from ._ids import text
from ._tables import DataOptions, Source, to_arrow, to_numbers
from .errors import DataError

SETTING = "settings__"
ROLES = ["user", "service", "time"]


def _is_table(X: Source) -> bool:
    return hasattr(X, "columns") or (isinstance(X, Mapping) and not issparse(X))


def _names(X: Source) -> list[str]:
    """The names of the columns that `X.values` has."""
    if isinstance(X, pa.Table):
        return list(X.column_names)
    return [str(name) for name in (X if isinstance(X, Mapping) else X.columns)]


def _array(X: Source) -> NDArray[Any]:
    """The messages have the words that scikit-learn's users know."""
    if issparse(X):
        raise TypeError("X is sparse, which is not supported; give a table or an array of ids")
    array = X if isinstance(X, np.ndarray) else np.asarray(X, dtype=object)
    if array.dtype.kind == "c":
        raise DataError("Complex data not supported; give the ids as numbers or text")
    if array.ndim != 2:
        raise DataError(f"X has the shape {array.shape}. Reshape your data to one row for each pair")
    if array.shape[1] == 0:
        raise DataError(f"X has 0 feature(s) (shape={array.shape}) while a minimum of 2 is required.")
    return array


def _from_array(array: NDArray[Any], names: Sequence[str]) -> pa.Table:
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise DataError("X has a NaN or inf in place of an id or a time; drop those rows")
    columns = ([text(cell) for cell in column] if array.dtype == object else column for column in array.T)
    return pa.table(dict(zip(names, columns, strict=False)))


def _values(y: ArrayLike) -> NDArray[Any]:
    if y is None:
        raise DataError("QosRegressor requires y to be passed, but the target y is None")
    values = to_numbers(y)
    if values.dtype.kind == "f" and np.isinf(values).any():
        raise DataError("Input y contains infinity; mark failed probes with max_value among the options")
    flat: NDArray[Any] = column_or_1d(values, warn=True) if values.dtype.kind == "f" else values.ravel()
    return flat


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

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = tags.input_tags.string = tags.target_tags.positive_only = True
        return tags

    def set_params(self, **params: Any) -> Self:
        nested = {
            key.removeprefix(SETTING): params.pop(key) for key in list(params) if key.startswith(SETTING)
        }
        super().set_params(**params)
        if nested:
            self.settings = {**(self.settings or {}), **nested}
        return self

    def fit(self, X: Source, y: ArrayLike) -> Self:
        if _is_table(X):
            table = to_arrow(X)
        elif (array := _array(X)).shape[1] in (2, 3):
            table = _from_array(array, ROLES)
        else:
            raise DataError(
                f"X has {array.shape[1]} feature(s); give the columns user, service and, if any, time"
            )
        values = _values(y)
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
        self.n_features_in_ = len(self.columns_) if self.columns_ is not None else array.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if self.columns_ is not None:
            self.feature_names_in_ = np.asarray(self.columns_, dtype=object)
        self.dtype_ = values.dtype
        return self

    def _pairs(self, X: Source) -> pa.Table:
        if not _is_table(X):
            array, names = _array(X), self.columns_ or ROLES[: self.n_features_in_]
            if array.shape[1] != len(names):
                raise DataError(
                    f"X has {array.shape[1]} features, but QosRegressor is expecting {len(names)} features "
                    f"as input; give the columns {', '.join(names)}"
                )
            return _from_array(array, names)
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
