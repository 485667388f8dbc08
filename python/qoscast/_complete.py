"""Filling the gaps of a matrix or a tensor."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from ._api import fit
from ._calls import Preset, Progress
from ._ids import text
from ._tables import Source, is_instance, to_numbers
from .errors import DataError

if TYPE_CHECKING:
    import numpy as np
    import pyarrow as pa
    from numpy.typing import NDArray


def _ids(labels: Any, side: str) -> "pa.Array":
    import pyarrow as pa

    # `pivot_table(values=[...])` puts the value's name above each column's label.
    while getattr(labels, "nlevels", 1) > 1 and labels.get_level_values(0).nunique() == 1:
        labels = labels.droplevel(0)
    ids = [] if getattr(labels, "nlevels", 1) > 1 else [text(label) for label in labels]
    if len(set(ids)) < len(labels):
        raise DataError(
            f"the frame's labels do not name each {side} once, so attributes cannot be joined; relabel it"
        )
    return pa.array(ids)


def complete(
    array: Any,
    model: str = "variational",
    *,
    users: Source = None,
    services: Source = None,
    preset: Preset = "default",
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
) -> "NDArray[np.float64]":
    """A copy of a users × services (× time) array with a prediction in place of each NaN.

    The ids in `users` and `services` are a frame's labels, or else the row and column numbers, from 0.
    Lengths of time come back as milliseconds.
    """
    import numpy as np

    full = to_numbers(array)
    if full.dtype.kind == "m":
        full = full / np.timedelta64(1, "ms")
    if full.ndim not in (2, 3):
        raise DataError(f"the array is {full.ndim}-dimensional; give users × services, or that × time")
    if (full < 0).any() or np.isinf(full).any():
        raise DataError("the array has negative or infinite values; mark what is missing with NaN")
    missing = np.isnan(full)
    ids = {}
    if users is not None and is_instance(array, "pandas", "DataFrame"):
        ids["user"] = _ids(array.index, "user")
    if services is not None and any(
        is_instance(array, module, "DataFrame") for module in ("pandas", "polars")
    ):
        ids["service"] = _ids(array.columns, "service")

    def cells(chosen: "NDArray[np.bool_]") -> dict[str, Any]:
        places = zip(("user", "service", "slice"), np.nonzero(chosen), strict=False)
        return {side: ids[side].take(numbers) if side in ids else numbers for side, numbers in places}

    if missing.any():
        fitted = fit(
            cells(~missing) | {"value": full[~missing]},
            model,
            users=users,
            services=services,
            preset=preset,
            settings=settings,
            seed=seed,
            threads=threads,
            progress=progress,
        )
        full[missing] = fitted.predict(cells(missing), quantiles=(), threads=threads, progress=progress)[
            "prediction"
        ]
    return np.asarray(full)
