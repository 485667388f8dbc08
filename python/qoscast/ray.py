"""Suites and large tables of pairs on a Ray cluster. Needs `pip install 'qoscast[ray]'`."""

import itertools
import logging
import os
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self
from unittest import mock

import numpy as np
import pyarrow as pa

from . import _native
from ._calls import Listener, Progress, calling, listening
from ._outside import Trial
from ._predict import predict
from ._tables import native_input
from .errors import QoscastError, UsageError

try:
    import ray
    from ray.exceptions import RayError, RayTaskError
except ModuleNotFoundError as cause:
    raise ModuleNotFoundError("qoscast.ray needs Ray: pip install 'qoscast[ray]'") from cause

#: How often a task is started again after its worker or machine was lost.
RETRIES = 3
FEWEST_PAIRS_PER_TASK = 20_000
MOST_PAIRS_PER_TASK = 1_000_000

_unpacked: dict[str, Any] = {}


def _shared(handle: tuple[str, Any], unpack: Callable[[bytes], Any]) -> Any:
    """What the driver sent, which a worker unpacks once for as long as its tasks ask for the same."""
    key, reference = handle
    if key not in _unpacked:
        _unpacked.clear()
        _unpacked[key] = unpack(ray.get(reference))
    return _unpacked[key]


def _share(packed: bytes) -> tuple[str, Any]:
    return uuid.uuid4().hex, ray.put(packed)


def _execute(job: str, data: tuple[str, Any], trial: Trial | None, threads: int) -> str:
    unpacked: _native.Data = _shared(data, _native.Data)
    if trial is not None:
        return unpacked.execute_outside(job, trial)
    with calling(0, threads, False) as call:
        return unpacked.execute(job, call)


def _predict(
    model: tuple[str, Any],
    pairs: pa.Table,
    metric: str | None,
    request: str,
    options: dict[str, Any],
    threads: int,
) -> pa.Table:
    unpacked: _native.Model = _shared(model, _native.Model.from_bytes)
    return predict(
        unpacked if metric is None else unpacked.metric(metric), pairs, request, options, threads, False
    )


def _start_local(cpus: int | None) -> None:
    """Starts a Ray that listens on loopback only and contacts nothing outside."""
    from ray._private import node, ray_constants

    environment = {"RAY_USAGE_STATS_ENABLED": "0", ray_constants.ENABLE_RAY_CLUSTERS_ENV_VAR: "0"}
    with (
        mock.patch.dict(os.environ, environment),
        mock.patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and the statistics off, this server would start and query the
        # clouds' metadata addresses. Ray has no option against that, and tasks do not need it.
        mock.patch.object(node.Node, "start_api_server"),
    ):
        ray.init(
            address="local", num_cpus=cpus, num_gpus=0, include_dashboard=False, logging_level=logging.WARNING
        )


class Cluster:
    """A connection to Ray, for the `cluster` of `qoscast.experiment` and `Model.predict`.

    With an `address` it joins that cluster, whose machines need the same version of qoscast. Without
    one it uses the Ray that this process is connected to, or else starts a local one with `cpus`.
    Each task reserves `cpus_per_task` and runs on as many threads. Closing it ends what it began.
    """

    def __init__(
        self, address: str | None = None, *, cpus: int | None = None, cpus_per_task: int = 1
    ) -> None:
        self._threads = cpus_per_task
        self._owned = not ray.is_initialized()
        if not isinstance(cpus_per_task, int) or cpus_per_task < 1:
            raise UsageError(f"cpus_per_task is a whole number from 1 up, not {cpus_per_task}")
        if cpus is not None and (address is not None or not self._owned):
            raise UsageError("cpus sizes a new local Ray; leave it out for one that is running")
        if address is not None and not self._owned:
            raise UsageError(
                "this process is connected to Ray already; leave out the address, or call ray.shutdown()"
            )
        if address is not None:
            ray.init(address=address, logging_level=logging.WARNING)
        elif self._owned:
            if cpus_per_task > (cpus or os.cpu_count() or 1):
                raise UsageError(f"no task of {cpus_per_task} CPUs fits this Ray; lower cpus_per_task")
            _start_local(cpus)
        self._open = True

    def close(self) -> None:
        if self._open and self._owned:
            ray.shutdown()
        self._open = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _slots(self) -> int:
        # Any call to Ray without a connection would start one, with Ray's own defaults.
        if not (self._open and ray.is_initialized()):
            raise UsageError("the cluster is closed; make a new one")
        return max(1, int(ray.cluster_resources().get("CPU", 1)) // self._threads)

    def _map(
        self, function: Callable[..., Any], tasks: Iterable[tuple[Any, ...]]
    ) -> Iterator[tuple[int, Any]]:
        """Each task's number and its result or error, once, as they finish."""
        remote = ray.remote(num_cpus=self._threads, max_retries=RETRIES)(function)
        waiting, running = enumerate(tasks), dict[Any, int]()
        try:
            while True:
                # More than fit at once, so that no worker waits and a cluster that can grow does.
                for number, arguments in itertools.islice(waiting, max(0, 4 * self._slots() - len(running))):
                    running[remote.remote(*arguments)] = number
                if not running:
                    return
                for finished in ray.wait(list(running), timeout=1)[0]:
                    try:
                        result = ray.get(finished)
                    except RayError as error:
                        result = error.cause if isinstance(error, RayTaskError) else error
                    yield running.pop(finished), result
        finally:
            for unfinished in running:
                ray.cancel(unfinished)

    def _run(
        self,
        experiment: _native.Experiment,
        trials: Mapping[str, Trial],
        call: _native.Call,
        listener: Listener | None,
    ) -> None:
        self._slots()
        # Runs on the same data follow each other, so that workers seldom unpack.
        pending = sorted(experiment.pending(), key=lambda run: run[1])
        data = {
            key: _share(experiment.data(job).pack())
            for key, job in {key: job for job, key, _ in pending}.items()
        }
        models = {name: ray.put(trial) for name, trial in trials.items()}
        tasks = (
            (job, data[key], None if name is None else models[name], self._threads)
            for job, key, name in pending
        )
        for done, (number, record) in enumerate(self._map(_execute, tasks), 1):
            if isinstance(record, BaseException):
                experiment.save_failure(pending[number][0], " ".join(str(record).split()), call)
            else:
                experiment.save(record, call)
            if listener:
                listener("running", done, len(pending))

    def _predict(
        self,
        model: _native.Model,
        pairs: pa.Table,
        metric: str | None,
        request: str,
        options: Mapping[str, Any],
        progress: Progress,
    ) -> pa.Table:
        size = min(max(len(pairs) // (4 * self._slots()), FEWEST_PAIRS_PER_TASK), MOST_PAIRS_PER_TASK)
        arguments = dict(options)
        # Other machines cannot read this one's files, so newcomers go into the model before it is sent.
        with calling(0, None, False) as call:
            newcomers = {side: arguments.pop(side, None) for side in ("users", "services")}
            informed = model.with_attributes(native_input(None, newcomers), call)
        shared, starts = _share(informed.to_bytes()), range(0, max(len(pairs), 1), size)
        # A slice would be pickled with all of its table's buffers.
        tasks = (
            (
                shared,
                pairs.take(np.arange(start, min(start + size, len(pairs)))),
                metric,
                request,
                arguments,
                self._threads,
            )
            for start in starts
        )
        parts = {}
        with listening(progress) as listener:
            for number, part in self._map(_predict, tasks):
                if isinstance(part, QoscastError):
                    raise type(part)(f"counting from row {starts[number] + 1}: {part}")
                if isinstance(part, BaseException):
                    raise part
                parts[number] = part
                if listener:
                    listener("predicting", len(parts), len(starts))
        return pa.concat_tables(parts[number] for number in range(len(starts)))
