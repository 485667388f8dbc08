"""A fitted model."""

import json
from collections.abc import Iterable
from datetime import datetime
from typing import TYPE_CHECKING, Any, Unpack

from . import _native
from ._calls import Better, Progress, calling, encode
from ._tables import DataOptions, Id, Path, Source, given, like, native_input, text
from .errors import UsageError

if TYPE_CHECKING:
    import pyarrow as pa

    from .ray import Cluster

#: Fewer pairs than this are not worth a second thread.
FEW_PAIRS = 512


def _restore(saved: bytes) -> "Model":
    return Model(_native.Model.from_bytes(saved))


class Model:
    """What `qoscast.fit` and `qoscast.load` give. It never changes, so threads may share it."""

    def __init__(self, native: _native.Model) -> None:
        self._native = native

    def __reduce__(self) -> tuple[object, tuple[bytes]]:
        return _restore, (self._native.to_bytes(),)

    def __repr__(self) -> str:
        return "<qoscast.Model {model}: {users} users, {services} services>".format_map(self.describe())

    def describe(self) -> dict[str, Any]:
        """The settings, sizes and columns, as `qoscast inspect MODEL --json` gives them."""
        description: dict[str, Any] = json.loads(self._native.describe())
        return description

    def save(self, path: Path) -> None:
        """Writes the file that the command reads too. It appears whole or not at all."""
        self._native.save(path)

    def predict(
        self,
        pairs: Source,
        *,
        quantiles: Iterable[float] = (0.1, 0.9),
        cluster: "Cluster | None" = None,
        threads: int | None = None,
        progress: Progress = None,
        **options: Unpack[DataOptions],
    ) -> Any:
        """One row for each row of `pairs`, in their order, with the columns of `qoscast predict`.

        A pandas or Polars table gives one of its own kind, and anything else a `pyarrow.Table`.
        `users` and `services` describe newcomers. With a `cluster`, the pairs are scored there.
        """
        import pyarrow as pa

        table, levels = given(pairs), list(quantiles)
        if cluster is not None:
            if not isinstance(table, pa.Table):
                raise UsageError("a cluster scores a table in memory; read the file first")
            return like(pairs, cluster._predict(self, table, levels, options, progress))
        if isinstance(table, pa.Table) and len(table) < FEW_PAIRS:
            threads = 1
        with calling(0, threads, progress) as call:
            names, answers = self._native.predict(native_input(table, options), levels, call)
        if not isinstance(table, pa.Table):
            return answers
        columns = {
            name.strip(): column for name, column in zip(table.column_names, table.columns, strict=True)
        }
        for place, name in enumerate(names):
            answers = answers.add_column(place, name, columns[name])
        return like(pairs, answers)

    def predict_one(
        self,
        user: Id,
        service: Id,
        time: datetime | str | int | None = None,
        *,
        quantiles: Iterable[float] = (0.1, 0.9),
    ) -> dict[str, Any]:
        """The fields of `predict` for one pair, without the cost of a table."""
        moment = None if time is None else text(time)
        return self._native.predict_one(text(user), text(service), moment, list(quantiles))

    def recommend(
        self,
        user: Id | None = None,
        *,
        group_by: str | None = None,
        top: int = 10,
        candidates: Iterable[Id] | None = None,
        slo: float | str | None = None,
        quantile: float | None = None,
        better: Better | None = None,
        users: Source = None,
        services: Source = None,
        threads: int | None = None,
        progress: Progress = None,
    ) -> "pa.Table":
        """The best services for a user, for each group of users or, with neither, for every user.

        Services are ranked by their median, by a `quantile`, or by the chance of meeting an `slo`
        such as `200` or `"200ms"`. `better` is needed where the value column's name does not say.
        """
        if isinstance(candidates, str):
            raise UsageError(f"candidates is a list of services, such as [{candidates!r}]")
        ranking = encode(
            user=None if user is None else text(user),
            group_by=group_by,
            top=top,
            candidates=None if candidates is None else [text(service) for service in candidates],
            slo=None if slo is None else text(slo),
            quantile=quantile,
            better=better,
        )
        with calling(0, threads, progress) as call:
            return self._native.recommend(
                native_input(None, {"users": users, "services": services}), ranking, call
            )

    def plan(
        self,
        budget: int,
        *,
        candidates: Source = None,
        per_user: int | None = None,
        recent: int | None = None,
        seed: int = 0,
        threads: int | None = None,
        progress: Progress = None,
        **options: Unpack[DataOptions],
    ) -> "pa.Table":
        """The `budget` pairs that are most worth measuring next, best first.

        `candidates` is a table of pairs to choose among, `per_user` the most probes for one user, and
        `recent` the number of latest time slices whose pairs are left out.
        """
        limits = encode(budget=budget, per_user=per_user, recent=recent)
        with calling(seed, threads, progress) as call:
            return self._native.plan(native_input(candidates, options), limits, call)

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
            return Model(self._native.update(native_input(data, options), call))
