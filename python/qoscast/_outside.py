"""The researcher's own models: how one is fitted and asked, and how its answers are read."""

import copy
import inspect
import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias

from ._tables import is_instance, to_arrow
from .errors import DataError, UsageError

if TYPE_CHECKING:
    import pyarrow as pa

Frames: TypeAlias = Literal["pandas", "polars", "arrow"]
#: The predictions, each quantile with its level, and the seconds to fit and to predict.
Answers: TypeAlias = "tuple[pa.Array, list[tuple[float, pa.Array]], float, float]"
QUANTILE = re.compile(r"q0\.\d+")


class OutsideModel(Protocol):
    """A model of your own. Each run gets a fresh copy.

    `fit` gets a table with `user`, `service`, `value` and, where the data has time, the slice's number
    in `time`. It also gets those of `users`, `services` and `seed` that it has parameters for, and a
    `fit(X, y)` gets the values apart.

    `predict` gets the same columns but `value`, and `quantiles`, a list of levels, if it has that
    parameter. It returns one number for each row, or a table with `prediction` and any quantiles, in
    columns such as `q0.1` and `q0.9`. Answers are matched to the pairs by their `user`, `service` and
    `time` if they have those, or else by a pandas index, or else by position.

    A study's `set` and `sweep` go to the constructor of a class, or else to `set_params` or the
    attributes. Finished runs are used again only if the model has an attribute `version`, and while that
    and its parameters stay the same.
    """

    def fit(self, *args: Any, **kwargs: Any) -> object: ...

    def predict(self, *args: Any, **kwargs: Any) -> Any: ...


OutsideModels: TypeAlias = Mapping[str, OutsideModel | type[OutsideModel]]


def _rows_by_keys(answers: "pa.Table", pairs: "pa.Table") -> list[int]:
    """For each pair, the row of `answers` that has its ids and time."""

    def keys(table: "pa.Table") -> list[tuple[str, ...]]:
        return list(zip(*(map(str, table[name].to_pylist()) for name in pairs.column_names), strict=True))

    given, wanted = keys(answers), keys(pairs)
    if given == wanted:
        return list(range(len(wanted)))
    rows = {key: row for row, key in enumerate(given)}
    try:
        return [rows[key] for key in wanted]
    except KeyError as missing:
        raise DataError(f"predict gave no answer for the pair {missing}; give one for each") from None


def _rows_by_index(index: Any, asked: Any, pairs: "pa.Table") -> Any:
    """For each pair, its row in an answer with this pandas `index`; `None` if they are in order."""
    import numpy as np

    if index.dtype.kind in "iu" and np.array_equal(np.sort(index), np.arange(len(pairs))):
        return np.argsort(index)
    # A look-up such as `means.loc[pairs["service"]]` keeps the order, and labels it with the ids.
    if any(list(index) == list(asked[name]) for name in pairs.column_names):
        return _rows_in_order_of(asked)
    if len(index) == len(pairs):
        raise DataError(
            "the index of the answers is neither that of the pairs nor their ids, so they cannot be "
            "matched; keep the index, or return an array in the order of the pairs"
        )
    return None


def _rows_in_order_of(asked: Any) -> Any:
    """The same for answers in the order of `asked`, which the model may have sorted in place."""
    import numpy as np

    return np.argsort(asked.index) if is_instance(asked, "pandas", "DataFrame") else None


def _columns(answer: Any, asked: Any, pairs: "pa.Table") -> dict[str, Any]:
    """`prediction` and any quantiles, in the order of `pairs`. The model was given them as `asked`."""
    import numpy as np
    import pyarrow as pa

    if is_instance(answer, "pandas", "Series"):
        answer = answer.to_frame("prediction")
    if isinstance(answer, Mapping) and any(is_instance(one, "pandas", "Series") for one in answer.values()):
        import pandas

        answer = pandas.DataFrame(answer)
    if isinstance(answer, Mapping) or hasattr(answer, "columns"):
        table = to_arrow(answer)
    else:
        table = pa.table({"prediction": np.asarray(answer, dtype=np.float32).ravel()})
    others = [name for name in table.column_names if name not in pairs.column_names]
    if "prediction" not in others and len(others) != 1:
        raise DataError(f"predict gave the columns {', '.join(others)}; call one of them prediction")
    rows: Any
    if set(pairs.column_names) <= set(table.column_names):
        rows = _rows_by_keys(table, pairs)
    elif is_instance(answer, "pandas", "DataFrame"):
        rows = _rows_by_index(answer.index, asked, pairs)
    else:
        rows = _rows_in_order_of(asked) if len(table) == len(pairs) else None
    names = {"prediction": "prediction" if "prediction" in others else others[0]}
    names |= {name: name for name in others if QUANTILE.fullmatch(name)}
    columns = {role: np.asarray(table[name], dtype=np.float32) for role, name in names.items()}
    return {role: pa.array(values if rows is None else values[rows]) for role, values in columns.items()}


@dataclass(frozen=True)
class Trial:
    """Fits a copy of `model` and asks it, when the library calls."""

    model: Any
    frames: Frames

    def _frame(self, table: "pa.Table") -> Any:
        if self.frames == "polars":
            import polars

            return polars.from_arrow(table)
        return table.to_pandas() if self.frames == "pandas" else table

    def _fresh(self, settings: Mapping[str, object]) -> Any:
        if isinstance(self.model, type):
            return self.model(**settings)
        model = copy.deepcopy(self.model)
        if settings and hasattr(model, "set_params"):
            model.set_params(**settings)
        else:
            for name, value in settings.items():
                setattr(model, name, value)
        return model

    def __call__(self, tables: "list[pa.Table]", settings: str, levels: list[float], seed: int) -> Answers:
        train, pairs, users, services = tables
        model = self._fresh(json.loads(settings))
        wanted = inspect.signature(model.fit).parameters
        offered = {"users": self._frame(users), "services": self._frame(services), "seed": seed}
        if "y" in wanted:
            offered["y"], train = train["value"].to_numpy().copy(), train.drop_columns("value")
        gives_quantiles = "quantiles" in inspect.signature(model.predict).parameters
        more = {"quantiles": [round(level, 6) for level in levels]} if gives_quantiles else {}
        train, asked = self._frame(train), self._frame(pairs)
        start = time.perf_counter()
        model.fit(train, **{name: value for name, value in offered.items() if name in wanted})
        fitted = time.perf_counter()
        answer = model.predict(asked, **more)
        seconds = fitted - start, time.perf_counter() - fitted
        columns = _columns(answer, asked, pairs)
        predictions = columns.pop("prediction")
        return predictions, [(float(name[1:]), values) for name, values in columns.items()], *seconds


def trials(models: OutsideModels | None, frames: Frames) -> dict[str, Trial]:
    if frames not in ("pandas", "polars", "arrow"):
        raise UsageError(f"frames is 'pandas', 'polars' or 'arrow', not {frames!r}")
    if not isinstance(models or {}, Mapping):
        raise UsageError("models gives your own models by name, such as {'mine': MyModel()}")
    for name, model in (models or {}).items():
        if not all(callable(getattr(model, method, None)) for method in ("fit", "predict")):
            raise UsageError(f"the model {name!r} needs the methods fit and predict")
    return {name: Trial(model, frames) for name, model in (models or {}).items()}
