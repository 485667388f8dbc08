"""What a model's file does not record of the data that it was made from."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from ._tables import Source, paths

if TYPE_CHECKING:
    import pyarrow as pa


@dataclass(frozen=True)
class Origin:
    #: A saved model is no more readable than these. An empty name stands for a table in memory.
    files: frozenset[str] = frozenset()
    #: The types of the users' and the services' ids, where they came in a table.
    id_types: "tuple[pa.DataType | None, ...]" = (None, None)

    def with_inputs(self, data: Source, options: Mapping[str, Any]) -> Self:
        sources = [
            source for source in (data, options.get("users"), options.get("services")) if source is not None
        ]
        files = (name and os.path.abspath(name) for source in sources for name in paths(source) or [""])
        return replace(self, files=self.files.union(files))
