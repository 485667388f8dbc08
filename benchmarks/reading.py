"""Reading simulated probe logs of several shapes, and WS-DREAM 2's rtdata.txt, beside Polars and DuckDB.

Usage: reading.py [RTDATA.TXT]

Each side reads the file in a new process, numbers the users and the services, parses the times and the
values, and holds the columns in memory. A peer is told the types, and counts with the fastest of its ways.
Its time leaves out starting, importing and a first reading of a few rows. Ours is all of `qoscast inspect`,
which also checks and sums up the data. POLARS_MAX_THREADS sets the threads of all three; the default is 2.
"""

import gzip
import json
import multiprocessing
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

os.environ.setdefault("POLARS_MAX_THREADS", "2")

import duckdb
import numpy as np
import polars as pl

from common import qoscast, timed

THREADS = int(os.environ["POLARS_MAX_THREADS"])
ROUNDS = 3
ROWS = 2_000_000
IDS = ["user", "service"]
SQL_TYPES = {pl.String: "VARCHAR", pl.Float32: "FLOAT", pl.Float64: "FLOAT", pl.Datetime: "TIMESTAMP"}


@dataclass(frozen=True)
class Log:
    path: Path
    types: dict[str, pl.DataType]


#: The rows, the users and the services.
Counts = tuple[int, ...]
#: Reads a log, or so many of its rows, and gives the seconds that it took and what it read.
Way = Callable[[Log, int | None], tuple[float, Counts]]


def simulated(users: int, services: int) -> pl.DataFrame:
    """Probes of random pairs over two days, in the order of their times."""
    random = np.random.default_rng(7)
    user, service = pl.col("user"), pl.col("service")
    return pl.DataFrame(
        {
            "user": random.integers(users, size=ROWS),
            "service": random.integers(services, size=ROWS),
            "time": 1_735_689_600_000 + np.sort(random.integers(172_800_000, size=ROWS)),
            "latency_ms": random.lognormal(4, 1, size=ROWS).round(3),
        }
    ).with_columns(
        user=pl.format("10.{}.{}.{}", user // 65_536, user // 256 % 256, user % 256),
        service=pl.format("api-{}.example.net", service),
        time=pl.col("time").cast(pl.Datetime("ms", "UTC")),
    )


def logs(folder: Path) -> Iterator[Log]:
    def save(name: str, frame: pl.DataFrame, quoted: bool = False, dictionary: bool = True) -> Log:
        path = folder / name
        if path.suffix == ".parquet":
            options = {"use_dictionary": dictionary}
            frame.write_parquet(path, use_pyarrow=True, compression="snappy", pyarrow_options=options)
        elif path.suffix == ".jsonl":
            frame.write_ndjson(path)
        else:
            text = frame.write_csv(
                quote_style="non_numeric" if quoted else "necessary", datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ"
            ).encode()
            path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)
        return Log(path, dict(frame.schema))

    few, many = simulated(3000, 500), simulated(1_000_000, 500)
    half = few.head(ROWS // 2)
    short = few.with_columns(
        *(pl.format(side[0] + "{}", pl.col(side).rank("dense")).alias(side) for side in IDS),
        pl.col("time").dt.epoch("s"),
    )
    described = half.with_columns(
        pl.format(pattern, pl.col(side).hash(seed) % 40).alias(f"{side}_{name}")
        for side in IDS
        for seed, (name, pattern) in enumerate(
            [("country", "C{}"), ("city", "city-{}"), ("network", "AS650{}"), ("provider", "Net {}, Inc.")]
        )
    ).with_columns(status=pl.when(pl.int_range(pl.len()) % 97 == 0).then(503).otherwise(200))
    yield save("shuffled.csv", few)
    yield save("sorted.csv", few.sort(IDS))
    yield save("short-ids-unix-times.csv", short)
    yield save("quoted.csv", few, quoted=True)
    yield save("many-ids.csv", many)
    yield save("attributes.csv", described)
    yield save("small.csv", few.head(20_000))
    yield save("shuffled.csv.gz", half)
    yield save("shuffled.parquet", few)
    yield save("sorted.parquet", few.sort(IDS))
    yield save("no-dictionary.parquet", few, dictionary=False)
    yield save("many-ids.parquet", many)
    yield save("attributes.parquet", described)
    yield save("small.parquet", few.head(20_000))
    yield save("shuffled.jsonl", half)
    yield save("attributes.jsonl", described.head(ROWS // 5))


def with_polars(log: Log, rows: int | None, streaming: bool) -> tuple[float, Counts]:
    """The physical values of a Categorical are the numbers. Each column has categories of its own."""
    texts = [name for name, kind in log.types.items() if kind == pl.String]
    steps = [pl.col(name).cast(pl.Categorical(pl.Categories.random())) for name in texts]
    types = log.types
    if log.path.suffix != ".parquet" and types["time"] == pl.Datetime:
        # Several times as fast as leaving the times to the scanner.
        types = {**types, "time": pl.String()}
        steps.append(pl.col("time").str.to_datetime("%+", cache=False))
    match log.path.suffix:
        case ".parquet":
            scan = pl.scan_parquet(log.path)
        case ".jsonl":
            scan = pl.scan_ndjson(log.path, schema=types)
        case ".txt":
            scan = pl.scan_csv(log.path, schema=types, separator=" ", has_header=False)
        case _:
            scan = pl.scan_csv(log.path, schema=types)
    query = (scan.head(rows) if rows else scan).with_columns(steps)
    seconds, frame = timed(lambda: query.collect(engine="streaming" if streaming else "in-memory"))
    return seconds, (frame.height, *(frame[name].n_unique() for name in IDS))


def with_duckdb(log: Log, rows: int | None) -> tuple[float, Counts]:
    """The physical values of an ENUM are the numbers."""
    path = "'" + str(log.path).replace("'", "''") + "'"
    types = {name: SQL_TYPES.get(kind.base_type(), "BIGINT") for name, kind in log.types.items()}
    source = {
        ".parquet": f"read_parquet({path})",
        ".jsonl": f"read_ndjson({path}, columns={types})",
        ".txt": f"read_csv({path}, columns={types}, auto_detect=false, header=false, delim=' ')",
    }.get(log.path.suffix, f"read_csv({path}, columns={types}, auto_detect=false, header=true)")
    # Parquet is quicker to read again than to hold twice, and text is not.
    raw = "VIEW" if log.path.suffix == ".parquet" else "TABLE"
    script = f"""
        CREATE {raw} raw AS FROM {source} {f"LIMIT {rows}" if rows else ""};
        CREATE TYPE user_id AS ENUM (SELECT DISTINCT "user" FROM raw);
        CREATE TYPE service_id AS ENUM (SELECT DISTINCT service FROM raw);
        CREATE TABLE log AS
            SELECT * REPLACE ("user"::user_id AS "user", service::service_id AS service) FROM raw
    """
    with duckdb.connect(config={"threads": THREADS}) as connection:
        seconds, _ = timed(lambda: connection.execute(script))
        counts = 'SELECT count(*), count(DISTINCT "user"), count(DISTINCT service) FROM log'
        return seconds, connection.execute(counts).fetchall()[0]


WAYS: list[tuple[str, Way]] = [
    ("Polars", partial(with_polars, streaming=True)),
    ("Polars", partial(with_polars, streaming=False)),
    ("DuckDB", with_duckdb),
]


def warmed_up(way: Way, log: Log) -> tuple[float, Counts]:
    way(log, 1000)
    return way(log, None)


def peer_seconds(way: Way, log: Log, expected: Counts) -> float:
    with multiprocessing.get_context("forkserver").Pool(1) as process:
        seconds, counts = process.apply(warmed_up, (way, log))
    if counts != expected:
        raise SystemExit(f"a peer read {counts} rows, users and services, and qoscast {expected}")
    return seconds


def measure(log: Log) -> None:
    runs = [qoscast("inspect", log.path, "--json", "--threads", THREADS) for _ in range(ROUNDS)]
    report, ours = json.loads(runs[0].stdout), min(run.seconds for run in runs)
    counts = (report["measurements"] + report["skipped"], report["users"], report["services"])
    times = [peer_seconds(way, log, counts) for _, way in WAYS]
    # Only the fastest way is timed as often as we are.
    best = times.index(min(times))
    times[best] = min(times[best], *(peer_seconds(WAYS[best][1], log, counts) for _ in runs[1:]))
    peers = {name: min(t for t, way in zip(times, WAYS, strict=True) if way[0] == name) for name, _ in WAYS}
    print(
        f"{log.path.name}, {counts[0]} rows: qoscast {ours:.3f} s in {runs[0].peak_megabytes:.0f} MB, "
        + ", ".join(f"{name} {seconds:.3f} s" for name, seconds in peers.items())
        + f", {times[best] / ours:.2f}x as fast as the faster",
        flush=True,
    )


if __name__ == "__main__":
    multiprocessing.set_forkserver_preload(["numpy", "polars"])
    print(f"qoscast starts in {min(qoscast('--version').seconds for _ in range(ROUNDS)):.3f} s")
    with tempfile.TemporaryDirectory() as temporary:
        for simulated_log in logs(Path(temporary)):
            measure(simulated_log)
            simulated_log.path.unlink()
    for argument in sys.argv[1:]:
        columns = {"user": pl.String(), "service": pl.String(), "time": pl.Int32(), "value": pl.Float32()}
        measure(Log(Path(argument), dict(columns)))
