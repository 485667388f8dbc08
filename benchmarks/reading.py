"""Reading simulated probe logs of several shapes, and WS-DREAM 2's rtdata.txt, beside Polars and DuckDB.

Usage: reading.py [RTDATA.TXT]

Each side reads the file, numbers the users and the services, parses the times and the values, and holds
the columns in memory. A peer is told the types, and counts with the fastest of its ways. Its time leaves
out starting Python and importing; ours is all of `qoscast inspect`, which also checks and sums up the data.
"""

import gzip
import json
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

THREADS = int(os.environ.setdefault("POLARS_MAX_THREADS", "2"))

import duckdb  # noqa: E402
import numpy as np  # noqa: E402
import polars as pl  # noqa: E402

from common import qoscast  # noqa: E402

ROUNDS = 3
ROWS = 3_000_000
IDS = ["user", "service"]
#: The rows, the users and the services that were read.
Counts = tuple[int, ...]
#: Reads a file, and returns how to count what it holds.
Reader = Callable[[], Callable[[], Counts]]


@dataclass(frozen=True)
class Log:
    path: Path
    #: Those of the columns, as Polars names them.
    types: pl.Schema


def simulated(rows: int, users: int, services: int) -> pl.DataFrame:
    """Probes of random pairs over two days, in the order of their times."""
    random = np.random.default_rng(7)
    user, service = pl.col("user"), pl.col("service")
    return pl.DataFrame(
        {
            "user": random.integers(users, size=rows),
            "service": random.integers(services, size=rows),
            "time": 1_735_689_600_000 + np.sort(random.integers(172_800_000, size=rows)),
            "latency_ms": random.lognormal(4, 1, size=rows).round(3),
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
            frame.write_parquet(path, use_pyarrow=True, compression="snappy", pyarrow_options={"use_dictionary": dictionary})
        elif path.suffix == ".jsonl":
            frame.write_ndjson(path)
        else:
            style = "non_numeric" if quoted else "necessary"
            text = frame.write_csv(quote_style=style, datetime_format="%Y-%m-%dT%H:%M:%S%.3fZ").encode()
            path.write_bytes(gzip.compress(text, 1) if path.suffix == ".gz" else text)
        return Log(path, frame.schema)

    few, many = simulated(ROWS, 3000, 500), simulated(ROWS, 1_000_000, 500)
    third = few.head(ROWS // 3)
    short = few.with_columns(
        pl.format("u{}", pl.col("user").rank("dense")).alias("user"),
        pl.format("s{}", pl.col("service").rank("dense")).alias("service"),
        pl.col("time").dt.epoch("s"),
    )
    described = third.with_columns(
        pl.format("{}-{}", pl.lit(name), pl.col(side).hash(seed) % 40).alias(f"{side}_{name}")
        for side in IDS
        for seed, name in enumerate(["country", "city", "network", "provider"])
    ).with_columns(status=pl.when(pl.int_range(pl.len()) % 97 == 0).then(503).otherwise(200))
    yield save("shuffled.csv", few)
    yield save("sorted.csv", few.sort(IDS))
    yield save("short-ids-unix-times.csv", short)
    yield save("quoted.csv", few, quoted=True)
    yield save("many-ids.csv", many)
    yield save("attributes.csv", described)
    yield save("small.csv", few.head(20_000))
    yield save("shuffled.csv.gz", third)
    yield save("shuffled.parquet", few)
    yield save("sorted.parquet", few.sort(IDS))
    yield save("no-dictionary.parquet", few, dictionary=False)
    yield save("many-ids.parquet", many)
    yield save("attributes.parquet", described)
    yield save("small.parquet", few.head(20_000))
    yield save("shuffled.jsonl", third)
    yield save("attributes.jsonl", described.head(ROWS // 10))


def with_polars(log: Log, cast_late: bool, streaming: bool) -> Callable[[], Counts]:
    """The physical values of a Categorical are the numbers. Each column has its own categories."""
    texts = [name for name, kind in log.types.items() if kind == pl.String]
    codes = {name: pl.Categorical(pl.Categories.random()) for name in texts}
    schema = log.types if cast_late else pl.Schema({**log.types, **codes})
    match log.path.suffix:
        case ".parquet":
            scan = pl.scan_parquet(log.path)
        case ".jsonl":
            scan = pl.scan_ndjson(log.path, schema=schema)
        case ".txt":
            scan = pl.scan_csv(log.path, schema=schema, separator=" ", has_header=False)
        case _:
            scan = pl.scan_csv(log.path, schema=schema)
    numbered = scan.with_columns(pl.col(name).cast(kind) for name, kind in codes.items())
    frame = numbered.collect(engine="streaming" if streaming else "in-memory")
    return lambda: (frame.height, *(frame[name].n_unique() for name in IDS))


def with_duckdb(connection: duckdb.DuckDBPyConnection, log: Log, read_twice: bool) -> Callable[[], Counts]:
    """The physical values of an ENUM are the numbers."""
    names = {"String": "VARCHAR", "Float64": "FLOAT", "Datetime": "TIMESTAMP", "Int64": "BIGINT", "Int32": "INTEGER"}
    types = {name: names[str(kind.base_type())] for name, kind in log.types.items()}
    source = {
        ".parquet": "read_parquet($path)",
        ".jsonl": f"read_ndjson($path, columns={types})",
        ".txt": f"read_csv($path, columns={types}, auto_detect=false, header=false, delim=' ')",
    }.get(log.path.suffix, f"read_csv($path, columns={types}, auto_detect=false, header=true)")
    source = source.replace("$path", "'" + str(log.path).replace("'", "''") + "'")
    connection.execute(f"CREATE {'VIEW' if read_twice else 'TABLE'} raw AS FROM {source}")
    for name in IDS:
        connection.execute(f'CREATE TYPE {name}_id AS ENUM (SELECT DISTINCT "{name}" FROM raw)')
    connection.execute(
        'CREATE TABLE log AS SELECT * REPLACE ("user"::user_id AS "user", service::service_id AS service) FROM raw'
    )
    counts = 'SELECT count(*), count(DISTINCT "user"), count(DISTINCT service) FROM log'
    return lambda: connection.execute(counts).fetchall()[0]


def polars_ways(log: Log) -> list[Callable[[], Reader]]:
    casts = [True] if log.path.suffix == ".parquet" else [True, False]
    return [
        partial(partial, with_polars, log, cast_late, streaming) for cast_late in casts for streaming in (True, False)
    ]


def duckdb_ways(log: Log) -> list[Callable[[], Reader]]:
    def prepare(read_twice: bool) -> Reader:
        return partial(with_duckdb, duckdb.connect(config={"threads": THREADS}), log, read_twice)

    return [partial(prepare, twice) for twice in ([False, True] if log.path.suffix == ".parquet" else [False])]


def peer_seconds(prepare: Callable[[], Reader], expected: Counts) -> float:
    read = prepare()
    start = time.perf_counter()
    count = read()
    seconds = time.perf_counter() - start
    if count() != expected:
        raise SystemExit(f"a peer read {count()} rows, users and services, and qoscast {expected}")
    return seconds


def measure(log: Log) -> None:
    runs = [qoscast("inspect", log.path, "--json", "--threads", THREADS) for _ in range(ROUNDS)]
    report, ours = json.loads(runs[0].stdout), min(run.seconds for run in runs)
    counts = (report["measurements"] + report["skipped"], report["users"], report["services"])
    ways = {"Polars": polars_ways(log), "DuckDB": duckdb_ways(log)}
    tried = {peer: [peer_seconds(way, counts) for way in ways[peer]] for peer in ways}
    best = {peer: min(tried[peer]) for peer in ways}
    # Only the best way of a peer that might win is worth timing again.
    for peer in [peer for peer in ways if best[peer] < 1.5 * min(best.values())]:
        way = ways[peer][tried[peer].index(best[peer])]
        best[peer] = min(best[peer], *(peer_seconds(way, counts) for _ in range(ROUNDS)))
    print(
        f"{log.path.name}, {counts[0]} rows: qoscast {ours:.3f} s in {runs[0].peak_megabytes:.0f} MB, "
        + ", ".join(f"{peer} {seconds:.3f} s" for peer, seconds in best.items())
        + f", {min(best.values()) / ours:.2f}x as fast as the faster",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        for simulated_log in logs(Path(temporary)):
            measure(simulated_log)
    for argument in sys.argv[1:]:
        columns = {"user": pl.String, "service": pl.String, "time": pl.Int32, "value": pl.Float64}
        measure(Log(Path(argument), pl.Schema(columns)))
