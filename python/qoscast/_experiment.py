"""Suites of experiments, with the researcher's own models among the built-in ones."""

import copy
import inspect
import json
import os
import pathlib
import time
import uuid
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal, Protocol, Unpack

from . import _native
from ._calls import Progress, calling, encode, listening
from ._tables import DataOptions, Path, Source, native_input
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from .ray import Cluster

Frames = Literal["pandas", "polars", "arrow"]


class OutsideModel(Protocol):
    """A model of your own. Each run gets a fresh copy.

    `fit` gets a table with `user`, `service`, `value` and, where the data has time, the slice's number
    in `time`. It also gets those of `users`, `services` and `seed` that it has parameters for, and a
    `fit(X, y)` gets the values apart. `predict` gets the same columns but `value`, and returns one
    number for each row. Its finished runs are used again only while its attribute `version` is set
    and stays the same.
    """

    def fit(self, train: Any, /) -> object: ...

    def predict(self, pairs: Any, /) -> Any: ...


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

    def __call__(
        self, train: "pa.Table", pairs: "pa.Table", users: "pa.Table", services: "pa.Table", seed: int
    ) -> "tuple[pa.Array, float, float]":
        import numpy as np
        import pyarrow as pa

        model = self.model() if isinstance(self.model, type) else copy.deepcopy(self.model)
        wanted = inspect.signature(model.fit).parameters
        offered = {"users": self._frame(users), "services": self._frame(services), "seed": seed}
        if "y" in wanted:
            offered["y"], train = train["value"].to_numpy().copy(), train.drop_columns("value")
        train, pairs = self._frame(train), self._frame(pairs)
        start = time.perf_counter()
        model.fit(train, **{name: value for name, value in offered.items() if name in wanted})
        fitted = time.perf_counter()
        values = np.asarray(model.predict(pairs), dtype=np.float32)
        return pa.array(values.ravel()), fitted - start, time.perf_counter() - fitted


@dataclass(frozen=True)
class Results:
    """What `qoscast.experiment` found."""

    #: The HTML report. The tables lie beside it.
    report: pathlib.Path
    #: The rows of `tables.csv`.
    table: "pa.Table" = field(repr=False)
    #: Each run's record, with its `job`, `figures` and `error`.
    runs: list[dict[str, Any]] = field(repr=False)

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The runs that failed. The same call tries them again."""
        return [run for run in self.runs if run["error"] is not None]


def experiment(
    suite: Path | Mapping[str, object],
    output: Path,
    *,
    reduced: bool = False,
    data_folder: Path | None = None,
    tables: Mapping[str, Source] | None = None,
    models: Mapping[str, OutsideModel | type[OutsideModel]] | None = None,
    frames: Frames = "pandas",
    cluster: "Cluster | None" = None,
    jobs: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[DataOptions],
) -> Results:
    """Makes the runs of a suite that `output` does not hold yet, and writes the report there.

    `suite` is a TOML file, a shipped suite's name, or the file's keys as a dict. `tables` gives data by
    name, read with `options`. `models` are your own, by name; they join every study and get their
    tables as `frames`. With a `cluster` the runs are made there; otherwise `jobs` run here at a time.
    """
    if frames not in ("pandas", "polars", "arrow"):
        raise UsageError(f"frames is 'pandas', 'polars' or 'arrow', not {frames!r}")
    if options and not tables:
        raise UsageError(f"{', '.join(options)} would describe `tables`, and none is given")
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs is at least 1, not {jobs}")
    trials, revisions = {}, {}
    for name, model in (models or {}).items():
        if not all(callable(getattr(model, method, None)) for method in ("fit", "predict")):
            raise UsageError(f"the model {name!r} needs the methods fit and predict")
        trials[name] = Trial(model, frames)
        revisions[name] = str(getattr(model, "version", None) or uuid.uuid4())
    folder = data_folder or os.environ.get("QOSCAST_DATA")
    request = encode(
        suite=suite,
        reduced=reduced,
        folder=output,
        data_folders=[folder] if folder else [],
        outside=revisions,
    )
    inputs = {name: native_input(table, options) for name, table in (tables or {}).items()}

    with listening(progress) as listener, calling(seed, threads, listener or False) as call:
        native = _native.Experiment(request, inputs, call)
        if cluster is not None:
            cluster._run(native, trials, call, listener)
        else:
            pending = native.pending()
            own = [(job, trials[name]) for job, _, name in pending if name is not None]
            for done, (job, trial) in enumerate(own):
                if listener:
                    listener("running your models", done, len(own))
                native.save(native.data(job).execute_outside(job, trial), call)
            native.run([job for job, _, name in pending if name is None], jobs, call)
        report, table, runs = native.report(call)
    return Results(report, table, json.loads(runs))
