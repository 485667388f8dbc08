"""Tables of every kind, to and from Arrow."""

import inspect
import os
import re
import sys
from collections.abc import Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from . import _native
from ._calls import encode
from .errors import DataError

# The command starts in a tenth of the time without PyArrow, so it is imported on first use.
if TYPE_CHECKING:
    import pyarrow as pa
    from numpy.typing import NDArray

Path: TypeAlias = str | os.PathLike[str]
#: A pandas, Polars or PyArrow table, a dict of columns, a list of dicts, or one or more paths.
Source: TypeAlias = Any
TIME_NAME = re.compile(r"time|date|slice|^ts?$", re.IGNORECASE)


class DataOptions(TypedDict, total=False):
    """What describes a table, as the command's options of the same names do.

    users, services: tables or files of attributes
    user_column, service_column, time_column, value_column: the columns, where their names do not say;
        `time_column="none"` reads the rows without their times
    success_column, failure_column: the column that says whether a probe succeeded, or failed
    ignore_column: columns that are given no meaning
    where: the rows to read, each as `COLUMN=VALUE` or `COLUMN!=VALUE`
    user_id: the user of every row
    unit: the unit of values that state none, such as `ms`
    zero: whether 0 is a `value`, `missing` or `failed`
    max_value: values from here up are time-outs
    interval: the length of a time slice, such as `15m`
    symmetric: a measurement from a to b is also one from b to a
    date_order: `day-first` or `month-first`
    decimal: `point` or `comma`
    layout: `long` or `matrix`
    query, headers: the series to read from a Prometheus server, and further HTTP headers
    since, until: the range of times to read
    """

    users: Source
    services: Source
    user_column: str
    service_column: str
    time_column: str
    value_column: str | list[str]
    success_column: str
    failure_column: str
    ignore_column: str | list[str]
    where: str | list[str]
    user_id: str
    unit: str
    zero: Literal["value", "missing", "failed"]
    max_value: float
    interval: str
    symmetric: bool
    date_order: Literal["day-first", "month-first"]
    decimal: Literal["point", "comma"]
    layout: Literal["long", "matrix"]
    query: str
    headers: list[str]
    since: str
    until: str


def list_options_in_help(*functions: object) -> None:
    """Adds the data options to the docstring of those that take them."""
    listed = (inspect.getdoc(DataOptions) or "").partition("\n\n")[2].replace("\n", "\n    ")
    for function in filter(inspect.isfunction, functions):
        if "options" in inspect.signature(function).parameters:
            function.__doc__ = f"{inspect.getdoc(function)}\n\nThe data options are:\n    {listed}"


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` that does not import the module."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def paths(source: Source) -> list[str] | None:
    items = source if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return None


def _pandas_columns(frame: Any, matrix: bool = False) -> list[tuple[str, Any]]:
    """The levels of the index that say something, and then the columns."""
    columns = [(str(name), column) for name, column in frame.items()]
    taken = {name for name, _ in columns} | {str(name) for name in frame.index.names}
    levels = []
    for place, name in enumerate(frame.index.names):
        level = frame.index.get_level_values(place)
        if name is None and (level.dtype.kind == "M" or is_instance(level, "pandas", "PeriodIndex")):
            # Under the longer name, it gives way to a column that is plainly the time.
            name = "index_time" if any(map(TIME_NAME.search, taken)) else "time"
        if name is not None and name not in frame.columns:
            levels.append((str(name), level))
    if matrix and not levels:
        levels.append(("index", frame.index))
    return levels + columns


def _from_pandas(frame: Any, matrix: bool) -> "pa.Table":
    import pyarrow as pa

    def convert(column: Any) -> "pa.Array":
        if is_instance(column.dtype, "pandas", "PeriodDtype"):
            column = column.array.to_timestamp()
        try:
            return pa.array(column, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            # Such as ids that are partly numbers and partly text.
            return pa.array(column.astype("string"), from_pandas=True)

    columns = _pandas_columns(frame, matrix)
    return pa.table([convert(column) for _, column in columns], names=[name for name, _ in columns])


def to_arrow(table: Source, matrix: bool = False) -> "pa.Table":
    import pyarrow as pa

    try:
        if is_instance(table, "pandas", "DataFrame"):
            return _from_pandas(table, matrix)
        if is_instance(table, "polars", "LazyFrame"):
            return pa.table(table.collect())
        if isinstance(table, list) and table and isinstance(table[0], Mapping):
            return pa.Table.from_struct_array(pa.array(table))
        return pa.table(table)
    except (TypeError, ValueError) as cause:
        raise DataError(
            f"cannot read this {type(table).__name__} as a table ({cause}); "
            "give a DataFrame, an Arrow table, a dict of columns or a path"
        ) from None


def column_places(table: "pa.Table") -> dict[str, int]:
    """Where each column is, by the name that the reader gives it."""
    return {name.strip(): place for place, name in enumerate(table.column_names)}


def like(original: Source, answers: "pa.Table") -> Any:
    """`answers`, with the rows of `original` and some of its columns first, as its kind of table."""
    if is_instance(original, "pandas", "DataFrame"):
        count = answers.column_names.index("prediction")
        frame = answers.select(range(count, answers.num_columns)).to_pandas()
        own = {name.strip(): column for name, column in _pandas_columns(original)}
        for place, name in enumerate(answers.column_names[:count]):
            # Arrow's copy would make floats of integers with a gap, and text of mixed ids.
            column = sys.modules["pandas"].Series(own[name].array, dtype=own[name].dtype, copy=True)
            frame.insert(place, name, column, allow_duplicates=True)
        frame.index = original.index.copy()
        return frame
    if is_instance(original, "polars", "DataFrame") or is_instance(original, "polars", "LazyFrame"):
        return sys.modules["polars"].from_arrow(answers, rechunk=False)
    return answers


def given(source: Source, matrix: bool = False) -> "list[str] | pa.Table | None":
    return None if source is None else paths(source) or to_arrow(source, matrix)


def native_input(rows: Source, options: Mapping[str, Any]) -> _native.Input:
    rest = {key: value for key, value in options.items() if value is not None}
    if isinstance(rest.get("value_column"), list | tuple):
        rest["value_column"] = ",".join(rest["value_column"])
    users, services = given(rest.pop("users", None)), given(rest.pop("services", None))
    return _native.Input(given(rows, rest.get("layout") == "matrix"), users, services, encode(**rest))


def to_numbers(values: Any) -> "NDArray[Any]":
    """A copy as floats, with NaN for each kind of missing value, or else as lengths of time."""
    import numpy as np

    try:
        if is_instance(values, "pandas", "DataFrame") or is_instance(values, "pandas", "Series"):
            dtypes = values.dtypes if values.ndim == 2 else [values.dtype]
            if all(dtype.kind == "m" for dtype in dtypes):
                return np.array(values.to_numpy())
            return np.array(values.astype("Float64").to_numpy(dtype=np.float64, na_value=np.nan))
        array: Any = np.ma.array(values, copy=True)
        if array.dtype == object and any(isinstance(value, timedelta) for value in array.flat):
            array = array.astype("timedelta64[us]")
        if array.dtype.kind == "m":
            return np.asarray(array.filled(np.timedelta64("NaT")))
        return np.asarray(array.astype(np.float64).filled(np.nan))
    except (TypeError, ValueError) as cause:
        raise DataError(f"cannot read this {type(values).__name__} as numbers ({cause})") from None
