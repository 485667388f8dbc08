"""Fitting, loading and evaluating."""

import json
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, Unpack

from . import _native
from ._calls import Better, Preset, Progress, calling, encode
from ._model import Model
from ._tables import DataOptions, Path, Source, native_input
from .errors import DataError

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import ArrayLike, NDArray


def models() -> dict[str, dict[str, Any]]:
    """Every model by name, with its summary and its default and fast settings."""
    return {entry["name"]: entry for entry in json.loads(_native.models())}


def fit(
    data: Source,
    model: str = "variational",
    *,
    preset: Preset = "default",
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[DataOptions],
) -> Model:
    """Learns a model from measurements: a table, or one or more files.

    The columns are found by their names, as `qoscast fit` finds them. `users` and `services` are
    tables or files of attributes. The same seed gives the same model at any number of threads.
    """
    choice = encode(model=[model], preset=preset, settings=settings or {})
    with calling(seed, threads, progress) as call:
        return Model(_native.Model.fit(native_input(data, options), choice, call))


def load(path: Path) -> Model:
    """Reads a file from `Model.save` or `qoscast fit`."""
    return Model(_native.Model.load(path))


def evaluate(
    data: Source,
    model: str | Sequence[str] = "variational",
    *,
    test: Source = None,
    density: float | Sequence[float] | None = None,
    density_of: Literal["all", "observed"] = "all",
    folds: int | None = None,
    last_slices: int | None = None,
    rounds: int = 1,
    better: Better | None = None,
    preset: Preset = "default",
    settings: Mapping[str, object] | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[DataOptions],
) -> list[dict[str, Any]]:
    """Scores models on rows that they have not seen: the list of `qoscast evaluate --json`.

    Give one of `test`, `density`, `folds` and `last_slices`. With none, a random fifth is held out
    or, where the data has time, the last tenth of the slices. A simple baseline is always included.
    """
    choice = encode(
        model=[model] if isinstance(model, str) else model, preset=preset, settings=settings or {}
    )
    design = encode(
        density=[density] if isinstance(density, float | int) else density,
        density_of=density_of,
        folds=folds,
        last_slices=last_slices,
        rounds=rounds,
        better=better,
    )
    held_out = None if test is None else native_input(test, options)
    with calling(seed, threads, progress) as call:
        text = _native.evaluate(native_input(data, options), held_out, choice, design, call)
    results: list[dict[str, Any]] = json.loads(text)
    return results


def complete(
    array: "ArrayLike",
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

    The ids in `users` and `services` are the row and column numbers, from 0.
    """
    import numpy as np

    full = np.ma.array(array, dtype=np.float64, copy=True).filled(np.nan)
    if full.ndim not in (2, 3):
        raise DataError(f"the array is {full.ndim}-dimensional; give users × services, or that × time")
    if (full < 0).any() or np.isinf(full).any():
        raise DataError("the array has negative or infinite values; mark what is missing with NaN")
    missing = np.isnan(full)

    def cells(chosen: "NDArray[np.bool_]") -> dict[str, Any]:
        return dict(zip(("user", "service", "slice"), np.nonzero(chosen), strict=False))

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
