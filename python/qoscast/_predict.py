"""Answering a table of pairs, in this process or in one of a cluster."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from . import _native
from ._calls import Progress, calling
from ._tables import column_places, native_input

if TYPE_CHECKING:
    import pyarrow as pa

#: Fewer pairs than this are not worth a second thread.
FEW_PAIRS = 512


def predict(
    model: _native.Model,
    pairs: Any,
    request: str,
    options: Mapping[str, Any],
    threads: int | None,
    progress: Progress,
) -> "pa.Table":
    """`pairs` are files or an Arrow table, whose own columns of ids and times then come first."""
    import pyarrow as pa

    if isinstance(pairs, pa.Table) and len(pairs) < FEW_PAIRS:
        threads = 1
    with calling(0, threads, progress) as call:
        names, answers = model.predict(native_input(pairs, options), request, call)
    if isinstance(pairs, pa.Table):
        places = column_places(pairs)
        for place, name in enumerate(names):
            # The field says whether a Polars column is an Enum.
            field = pairs.field(places[name]).with_name(name)
            answers = answers.add_column(place, field, pairs[places[name]])
    return answers
