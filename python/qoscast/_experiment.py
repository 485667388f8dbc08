"""Suites of experiments, with the researcher's own models among the built-in ones."""

import json
import os
import pathlib
import shlex
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from . import _native
from ._calls import Progress, calling, encode, listening
from ._outside import Frames, OutsideModels, trials
from ._revision import revision, settings
from ._tables import DataOptions, Path, Source, native_input
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from .ray import Cluster


@dataclass(frozen=True)
class Results:
    """What `qoscast.experiment` found."""

    #: The HTML report. The tables and the plots lie beside it.
    report: pathlib.Path
    #: The rows of `tables.csv`.
    table: "pa.Table" = field(repr=False)
    #: Each run's record, with its `job`, `figures` and `error`, and the file of its `predictions` if kept.
    runs: list[dict[str, Any]] = field(repr=False)

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The runs that failed. The same call tries them again."""
        return [run for run in self.runs if run["error"] is not None]


def _open(
    call: _native.Call,
    data_folder: Path | None,
    tables: Mapping[str, Source] | None,
    tests: Mapping[str, Source] | None,
    models: OutsideModels | None,
    options: Mapping[str, Any],
    **request: object,
) -> _native.Experiment:
    tables, tests = tables or {}, tests or {}
    if options and not tables:
        raise UsageError(f"{', '.join(options)} would describe `tables`, and none is given")
    if strays := tests.keys() - tables.keys():
        raise UsageError(f"tests has {', '.join(strays)}, which `tables` lacks; give both under one name")
    folder = data_folder or os.environ.get("QOSCAST_DATA")
    outside = [
        {"name": name, "revision": revision(name, model), "settings": settings(model)}
        for name, model in (models or {}).items()
    ]
    inputs = {
        name: (native_input(table, options), native_input(tests[name], options) if name in tests else None)
        for name, table in tables.items()
    }
    text = encode(**request, data_folders=[folder] if folder else [], outside=outside)
    return _native.Experiment(text, inputs, call)


def _command(suite: object, **arguments: object) -> str:
    """The call for the report, with the names of the tables and models in place of them."""
    # Headers may hold a credential.
    arguments.pop("headers", None)
    shown = {name: list(own) if isinstance(own, Mapping) else own for name, own in arguments.items() if own}
    words = ["the suite below" if isinstance(suite, Mapping) else repr(str(suite))]
    words += [f"{name}={own!r}" for name, own in shown.items() if isinstance(own, str | int | float | list)]
    script = f", in {shlex.quote(os.path.basename(sys.argv[0]))}" if sys.argv[0].endswith(".py") else ""
    return f"qoscast.experiment({', '.join(words)}){script}"


def experiment(
    suite: Path | Mapping[str, object],
    output: Path,
    *,
    reduced: bool = False,
    data_folder: Path | None = None,
    tables: Mapping[str, Source] | None = None,
    tests: Mapping[str, Source] | None = None,
    models: OutsideModels | None = None,
    frames: Frames = "pandas",
    only: Sequence[str] = (),
    reference: str | None = None,
    keep_predictions: bool = False,
    cluster: "Cluster | None" = None,
    jobs: int | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[DataOptions],
) -> Results:
    """Makes the runs of a suite that `output` does not hold yet, and writes the report there.

    `suite` is a TOML file, a shipped suite's name, or the file's keys as a dict. `tables` gives data by
    name, read with `options`, and `tests` the fixed test rows of any of them.

    `models` are your own, by name; see `OutsideModel`. Each joins the studies that list it or, if none
    does, all, and gets its tables as `frames`. `only` names the built-in models to run, `reference` the
    row that the others are tested against, and `keep_predictions` writes each run's answers to a file.
    With a `cluster` the runs are made there; otherwise `jobs` run here at a time.
    """
    if jobs is not None and jobs < 1:
        raise UsageError(f"jobs is at least 1, not {jobs}")
    own = trials(models, frames)
    choices: dict[str, Any] = {"only": [only] if isinstance(only, str) else list(only)}
    choices |= {"reduced": reduced, "reference": reference, "keep_predictions": keep_predictions}
    given = {"output": os.fspath(output), "tables": tables, "tests": tests, "models": models}
    command = _command(suite, **given, **choices, jobs=jobs, seed=seed, **options)

    with listening(progress) as listener, calling(seed, threads, listener or False) as call:
        request = {"suite": suite, "folder": output, "command": command, **choices}
        native = _open(call, data_folder, tables, tests, models, options, **request)
        if cluster is not None:
            cluster._run(native, own, call, listener)
        else:
            pending = native.pending()
            outside = [(job, own[name]) for job, _, name in pending if name is not None]
            for done, (job, trial) in enumerate(outside):
                if listener:
                    listener("running your models", done, len(outside))
                native.save(native.data(job).execute_outside(job, trial), call)
            native.run([job for job, _, name in pending if name is None], jobs, call)
        report, table, records, files = native.report(call)
    runs = [{**record, "predictions": file} for record, file in zip(json.loads(records), files, strict=True)]
    return Results(report, table, runs)


def export_splits(
    suite: Path | Mapping[str, object],
    output: Path,
    *,
    reduced: bool = False,
    data_folder: Path | None = None,
    tables: Mapping[str, Source] | None = None,
    tests: Mapping[str, Source] | None = None,
    models: OutsideModels | None = None,
    seed: int = 0,
    threads: int | None = None,
    progress: Progress = None,
    **options: Unpack[DataOptions],
) -> list[pathlib.Path]:
    """Writes each split of `qoscast.experiment` with the same arguments to a folder, and gives those.

    A folder has `train.csv.gz`, `users.csv.gz`, `services.csv.gz` and `test.csv.gz`, which has no values.
    """
    with calling(seed, threads, progress) as call:
        request = {"suite": suite, "folder": output, "reduced": reduced}
        return _open(call, data_folder, tables, tests, models, options, **request).export_splits(call)
