"""Ids are text to a model, and go back to the caller in the types that they came in."""

import numbers
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, TypeAlias
from uuid import UUID

from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

Id: TypeAlias = str | int | UUID


def is_many(value: object) -> bool:
    """Whether `value` is a list, an array or a series, and not one id."""
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes | Mapping)
        and getattr(value, "ndim", 1) > 0
    )


def text(value: object) -> str:
    """An id or a time as a file would hold it."""
    if isinstance(value, str):
        return value
    if hasattr(value, "as_py"):
        return text(value.as_py())
    if is_many(value):
        raise UsageError(f"one id or time is needed here, not a {type(value).__name__}")
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if type(value).__name__ in ("bool", "bool_"):
        return str(value).lower()
    if not isinstance(value, int) and isinstance(value, numbers.Real) and float(value).is_integer():
        return str(int(value))  # type: ignore[call-overload]
    return "" if value is None else str(value)


def plain_type(column: "pa.ChunkedArray") -> "pa.DataType":
    """The type of a column's values, be it categorical or not."""
    import pyarrow as pa

    return column.type.value_type if pa.types.is_dictionary(column.type) else column.type


def restored(ids: "pa.ChunkedArray", kind: "pa.DataType") -> "pa.ChunkedArray":
    """`ids` as `kind`. They stay text if that would change one, as it would a newcomer's `007`."""
    import pyarrow as pa

    if pa.types.is_string(kind):
        return ids
    distinct = ids.combine_chunks().dictionary_encode()
    names = distinct.dictionary.to_pylist()
    try:
        if getattr(kind, "extension_name", None) == "arrow.uuid":
            values = pa.array([UUID(name).bytes for name in names], kind)
        else:
            values = distinct.dictionary.cast(kind)
    except (ValueError, pa.ArrowNotImplementedError):
        return ids
    if [text(value) for value in values.to_pylist()] != names:
        return ids
    return pa.chunked_array([values.take(distinct.indices)])
