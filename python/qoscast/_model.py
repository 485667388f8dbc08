"""A fitted model."""

import json
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, Unpack

from . import _native
from ._calls import Better, Progress, calling, encode
from ._ids import Id, is_many, restored, text
from ._origin import Origin
from ._predict import predict
from ._tables import DataOptions, Path, Source, given, like, native_input
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from .ray import Cluster


#: One limit, or one for each of several metrics: `{"rtt_ms": 80}` or `["rtt_ms=80"]`.
Slo: TypeAlias = float | str | Mapping[str, float | str] | list[str]


def _restore(saved: bytes, origin: Origin | None = None) -> "Model":
    return Model(_native.Model.from_bytes(saved), origin)


def _service_ids(name: str, ids: Iterable[Id] | None) -> list[str] | None:
    if isinstance(ids, str):
        raise UsageError(f"{name} is a list of services, such as [{ids!r}]")
    return None if ids is None else [text(service) for service in ids]


def _slos(slo: Slo | None) -> list[str]:
    if isinstance(slo, Mapping):
        return [f"{metric}={text(limit)}" for metric, limit in slo.items()]
    if isinstance(slo, list):
        return [text(one) for one in slo]
    return [] if slo is None else [text(slo)]


class Model:
    """What `qoscast.fit` and `qoscast.load` give. It never changes, so threads may share it."""

    def __init__(self, native: _native.Model, origin: Origin | None = None) -> None:
        self._native = native
        self._origin = origin or Origin()

    def __reduce__(self) -> tuple[object, tuple[bytes, Origin]]:
        return _restore, (self._native.to_bytes(), self._origin)

    def __repr__(self) -> str:
        return "<qoscast.Model {model}: {users} users, {services} services>".format_map(self.describe())

    def describe(self) -> dict[str, Any]:
        """The settings, sizes and columns, as `qoscast inspect MODEL --json` gives them."""
        description: dict[str, Any] = json.loads(self._native.describe())
        return description

    def _for(self, metric: str | None) -> _native.Model:
        return self._native if metric is None else self._native.metric(metric)

    def save(self, path: Path) -> None:
        """Writes the file that the command reads too. It appears whole or not at all.

        It replaces only a model or an empty file. It holds measurements, so it is no more readable than
        the files that they came from; after a table in memory, a new file is for its owner alone.
        """
        self._native.save(path, sorted(self._origin.files))

    def _with_own_ids(self, table: "pa.Table", names: Iterable[str]) -> "pa.Table":
        """`table` with the users and services, in the columns of these names, typed as in the data."""
        import pyarrow as pa

        for side, (name, kind) in enumerate(zip(names, self._origin.id_types, strict=True)):
            if kind is None and self._native.has_whole_ids(side):
                kind = pa.int64()
            if kind is not None and name in table.column_names:
                table = table.set_column(table.column_names.index(name), name, restored(table[name], kind))
        return table

    def predict(
        self,
        pairs: Source,
        *,
        metric: str | None = None,
        quantiles: Iterable[float] = (0.1, 0.9),
        slo: Slo | None = None,
        better: Better | None = None,
        cluster: "Cluster | None" = None,
        threads: int | None = None,
        progress: Progress = None,
        **options: Unpack[DataOptions],
    ) -> Any:
        """One row for each row of `pairs`, in their order, with the columns of `qoscast predict`.

        A pandas or Polars table gives one of its own kind, with the same index and types of id, and
        anything else a `pyarrow.Table`.
        `users` and `services` describe newcomers. With a `cluster`, the pairs are scored there.
        An `slo`, such as `200` or `"200ms"`, adds `slo_chance`: that a probe succeeds and meets it.
        `metric` chooses among the model's, here and in the other questions; the default is the first.
        """
        import pyarrow as pa

        table = given(pairs)
        request = encode(quantiles=list(quantiles), slo=_slos(slo), better=better)
        if cluster is not None:
            if not isinstance(table, pa.Table):
                raise UsageError("a cluster scores a table in memory; read the file first")
            return like(pairs, cluster._predict(self._native, table, metric, request, options, progress))
        answers = predict(self._for(metric), table, request, options, threads, progress)
        return like(pairs, answers) if isinstance(table, pa.Table) else answers

    def predict_one(
        self,
        user: Id,
        service: Id,
        time: datetime | str | int | None = None,
        *,
        metric: str | None = None,
        quantiles: Iterable[float] = (0.1, 0.9),
        slo: Slo | None = None,
        better: Better | None = None,
    ) -> dict[str, Any]:
        """The fields of `predict` for one pair, without the cost of a table."""
        moment = None if time is None else text(time)
        return self._for(metric).predict_one(
            text(user), text(service), moment, list(quantiles), (_slos(slo), better)
        )

    def recommend(
        self,
        user: Id | Iterable[Id] | None = None,
        *,
        group_by: str | None = None,
        top: int = 10,
        candidates: Iterable[Id] | None = None,
        slo: Slo | None = None,
        metric: str | None = None,
        quantile: float | None = None,
        better: Better | None = None,
        include_self: bool = False,
        users: Source = None,
        services: Source = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> "pa.Table":
        """The best services for one or more users, for each group or, with neither, for every user.

        Services are ranked by their median, by a `quantile`, or by the chance of meeting an `slo`
        such as `200` or `"200ms"`. `better` is needed where the value column's name does not say.
        Where users and services are the same machines, `include_self` also ranks each for itself.
        """
        chosen: Any = user if is_many(user) else [user]
        each = None if user is None else list(dict.fromkeys(map(text, chosen)))
        request = encode(
            all_users=user is None and group_by is None,
            group_by=group_by,
            top=top,
            candidates=_service_ids("candidates", candidates),
            slo=_slos(slo),
            quantile=quantile,
            better=better,
            include_self=include_self,
        )
        with calling(0, threads, progress) as call:
            table = self._for(metric).recommend(
                native_input(None, {"users": users, "services": services}), request, each, call
            )
        return self._with_own_ids(table, ("user", "service"))

    def place(
        self,
        count: int,
        *,
        slo: Slo | None = None,
        metric: str | None = None,
        quantile: float | None = None,
        candidates: Iterable[Id] | None = None,
        keep: Iterable[Id] = (),
        weight: str | None = None,
        better: Better | None = None,
        users: Source = None,
        services: Source = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> dict[str, Any]:
        """The `count` services that together serve the most users within `slo`, or give the best `quantile`.

        They include those of `keep`. `weight` names the users' attribute that says how much each counts,
        and `services` describes sites that were never measured. The keys are those of
        `qoscast place --json`; `users` is a `pyarrow.Table`, and ids have the types of the fitted data.
        """
        request = encode(
            count=count,
            slo=_slos(slo),
            quantile=quantile,
            candidates=_service_ids("candidates", candidates),
            keep=_service_ids("keep", keep),
            weight=weight,
            better=better,
        )
        with calling(0, threads, progress) as call:
            attributes = native_input(None, {"users": users, "services": services})
            summary, assigned = self._for(metric).place(attributes, request, call)
        placement: dict[str, Any] = json.loads(summary)
        self._restore_services([*placement["sites"], *filter(None, [placement["next"]])])
        placement["services"] = [site["service"] for site in placement["sites"]]
        placement["users"] = self._with_own_ids(assigned, ("user", "service"))
        return placement

    def _restore_services(self, entries: list[dict[str, Any]]) -> None:
        """Gives each entry's `service` the type that it had in the data."""
        import pyarrow as pa

        ids = pa.table({"service": pa.array([entry["service"] for entry in entries], pa.large_string())})
        typed = self._with_own_ids(ids, ("user", "service"))["service"].to_pylist()
        for entry, service in zip(entries, typed, strict=True):
            entry["service"] = service

    def route(
        self,
        user: Id | None = None,
        *,
        group: str | None = None,
        format: Literal["haproxy", "nginx", "envoy", "json"] = "json",
        slo: Slo | None = None,
        metric: str | None = None,
        quantile: float | None = None,
        candidates: Iterable[Id] | None = None,
        previous: str | Mapping[str, Any] | None = None,
        name: str | None = None,
        address: str | None = None,
        port: int | None = None,
        backups: int | None = None,
        better: Better | None = None,
        users: Source = None,
        services: Source = None,
        threads: int | None = None,
    ) -> Any:
        """Weights and backups for the load balancer of a user, or of a `group` such as `"region=eu"`.

        `json` gives a dict, and the other formats the text of `qoscast route`; ids are text in all. With the
        last answer as `previous`, noise moves no traffic.
        """
        request = encode(
            user=None if user is None else text(user),
            group=group,
            format=format,
            slo=_slos(slo),
            quantile=quantile,
            candidates=_service_ids("candidates", candidates),
            previous=encode(**previous) if isinstance(previous, Mapping) else previous,
            name=name,
            address=address,
            port=port,
            backups=backups,
            better=better,
        )
        with calling(0, threads, False) as call:
            answer = self._for(metric).route(
                native_input(None, {"users": users, "services": services}), request, call
            )
        return json.loads(answer) if format == "json" else answer

    def incidents(
        self, *, all: bool = False, metric: str | None = None, better: Better | None = None
    ) -> list[dict[str, Any]]:
        """What is off and whose fault it is: the list of `qoscast incidents --json`.

        Without `all`, only those that last; without `metric`, those of every metric.
        """
        with calling(0, None, None) as call:
            text = self._native.incidents(encode(all=all, metric=metric, better=better), call)
        incidents: list[dict[str, Any]] = json.loads(text)
        return incidents

    def plan(
        self,
        budget: int,
        *,
        candidates: Source = None,
        metric: str | None = None,
        per_user: int | None = None,
        recent: int | None = None,
        better: Better | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress = None,
        **options: Unpack[DataOptions],
    ) -> "pa.Table":
        """The `budget` pairs that are most worth measuring next, best first.

        `candidates` is a table of pairs to choose among, `per_user` the most probes for one user, and
        `recent` the number of latest time slices whose pairs are left out. With time, probes go where
        they could change a first choice, and `better` says which values those have.
        """
        request = encode(budget=budget, per_user=per_user, recent=recent, better=better)
        with calling(seed, threads, progress) as call:
            table = self._for(metric).plan(native_input(candidates, options), request, call)
        return self._with_own_ids(table, self._native.id_columns())

    def update(
        self,
        data: Source,
        *,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress = None,
        **options: Unpack[DataOptions],
    ) -> "Model":
        """A new model that has also learnt `data`. This one stays as it is."""
        with calling(seed, threads, progress) as call:
            native = self._native.update(native_input(data, options), call)
        return Model(native, self._origin.with_inputs(data, options))
