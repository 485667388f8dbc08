"""Fitting, loading and evaluating."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Unpack

from . import _native
from ._calls import Better, Preset, Progress, calling, encode
from ._ids import plain_type
from ._model import Model
from ._origin import Origin
from ._outside import Frames, OutsideModels, trials
from ._tables import DataOptions, Path, Source, column_places, given, native_input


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
    """Learns a model from measurements: a table, or one or more files, model files among them.

    The columns are found by their names, as `qoscast fit` finds them. `users` and `services` are
    tables or files of attributes. The same seed gives the same model at any number of threads.
    """
    choice = encode(model=[model], preset=preset, settings=settings or {})
    rows: Any = given(data, options.get("layout") == "matrix")
    with calling(seed, threads, progress) as call:
        native = _native.Model.fit(native_input(rows, options), choice, call)
    places = {} if isinstance(rows, list) else column_places(rows)
    types = tuple(plain_type(rows[places[name]]) if name in places else None for name in native.id_columns())
    return Model(native, Origin(id_types=types).with_inputs(data, options))


def load(path: Path) -> Model:
    """Reads a file from `Model.save` or `qoscast fit`."""
    with calling(0, None, None) as call:
        native = _native.Model.load(path, call)
    return Model(native, Origin().with_inputs(path, {}))


def evaluate(
    data: Source,
    model: str | Sequence[str] = "variational",
    *,
    models: OutsideModels | None = None,
    frames: Frames = "pandas",
    test: Source = None,
    density: float | Sequence[float] | None = None,
    density_of: Literal["all", "observed"] = "all",
    folds: int | None = None,
    last_slices: int | None = None,
    replay: bool = False,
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

    Give one of `test`, `density`, `folds`, `last_slices` and `replay`. With none, a random fifth is
    held out, and data with time is replayed. A simple baseline is always included.
    `models` are your own, by name, which get their tables as `frames`; see `OutsideModel`.
    """
    choice = encode(
        model=[model] if isinstance(model, str) else model, preset=preset, settings=settings or {}
    )
    request = encode(
        density=[density] if isinstance(density, float | int) else density,
        density_of=density_of,
        folds=folds,
        last_slices=last_slices,
        replay=replay,
        rounds=rounds,
        better=better,
    )
    held_out = None if test is None else native_input(test, options)
    with calling(seed, threads, progress) as call:
        own = list(trials(models, frames).items())
        text = _native.evaluate(native_input(data, options), held_out, choice, own, request, call)
    results: list[dict[str, Any]] = json.loads(text)
    return results
