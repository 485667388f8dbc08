"""Tables of every kind, to and from Arrow."""

import numbers
import os
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypedDict

from . import _native
from ._calls import encode
from .errors import DataError

# The command starts in a tenth of the time without PyArrow, so it is imported on first use.
if TYPE_CHECKING:
    import pyarrow as pa

Path: TypeAlias = str | os.PathLike[str]
#: A pandas, Polars or PyArrow table, a dict of columns, a list of dicts, or one or more paths.
Source: TypeAlias = Any
Id: TypeAlias = str | int


class DataOptions(TypedDict, total=False):
    """What describes a table, as the command's options of the same names do."""

    users: Source
    services: Source
    user_column: str
    service_column: str
    time_column: str
    value_column: str
    success_column: str
    failure_column: str
    max_value: float
    interval: str
    symmetric: bool
    date_order: Literal["day-first", "month-first"]
    decimal: Literal["point", "comma"]
    layout: Literal["long", "matrix"]
    query: str
    since: str
    until: str


def is_instance(value: object, module: str, name: str) -> bool:
    """`isinstance` that does not import the module."""
    return module in sys.modules and isinstance(value, getattr(sys.modules[module], name))


def paths(source: Source) -> list[str] | None:
    items = source if isinstance(source, list | tuple) else [source]
    if items and all(isinstance(item, str | os.PathLike) for item in items):
        return [os.fspath(item) for item in items]
    return None


def _from_pandas(frame: Any, matrix: bool) -> "pa.Table":
    import pyarrow as pa

    named = [name for name in frame.index.names if name is not None and name not in frame.columns]
    if named or matrix:
        frame = frame.reset_index(level=named or None)
    columns = []
    for _, column in frame.items():
        try:
            columns.append(pa.array(column, from_pandas=True))
        except (pa.ArrowInvalid, pa.ArrowTypeError, OverflowError):
            # Such as ids that are partly numbers and partly text.
            columns.append(pa.array(column.astype("string"), from_pandas=True))
    return pa.table(columns, names=[str(name) for name in frame.columns])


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


def like(original: Source, table: "pa.Table") -> Any:
    """`table`, which has the rows of `original`, as the same kind of table."""
    if is_instance(original, "pandas", "DataFrame"):
        frame = table.to_pandas()
        frame.index = original.index
        # A name that is both an index level and a column is ambiguous to pandas.
        return frame.reset_index(drop=True) if set(frame.index.names) & set(frame.columns) else frame
    if is_instance(original, "polars", "DataFrame") or is_instance(original, "polars", "LazyFrame"):
        return sys.modules["polars"].from_arrow(table, rechunk=False)
    return table


def given(source: Source, matrix: bool = False) -> "list[str] | pa.Table | None":
    return None if source is None else paths(source) or to_arrow(source, matrix)


def native_input(rows: Source, options: Mapping[str, Any]) -> _native.Input:
    rest = {key: value for key, value in options.items() if value is not None}
    users, services = given(rest.pop("users", None)), given(rest.pop("services", None))
    return _native.Input(given(rows, rest.get("layout") == "matrix"), users, services, encode(**rest))


def text(value: object) -> str:
    """An id or a time as a file would hold it."""
    if isinstance(value, str):
        return value
    if hasattr(value, "as_py"):
        return text(value.as_py())
    if not isinstance(value, int) and isinstance(value, numbers.Real) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return str(value)
