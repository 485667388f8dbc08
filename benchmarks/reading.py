"""Reading WS-DREAM 2's rtdata.txt, and simulated probe logs in each format, beside pandas and pyarrow.

Usage: reading.py [RTDATA.TXT]

`qoscast inspect` numbers the ids, checks each value and sums up the data; the peers only parse.
Their time leaves out starting Python and importing, and ours is that of the whole command.
"""

import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet

from common import compare, qoscast, run

ROUNDS = 3
THREADS = 2
ROWS = 5_000_000
PEER = """
import sys, time
import pandas, pyarrow.csv, pyarrow.json, pyarrow.parquet
path, threads = sys.argv[1], int(sys.argv[2])
pandas.set_option("mode.max_threads", threads)
pyarrow.set_cpu_count(threads)
start = time.perf_counter()
table = {}
print(time.perf_counter() - start, len(table))
"""
RTDATA_TYPES = {"user": "int32", "service": "int32", "time": "int32", "response_time": "float32"}
#: The pandas call and the pyarrow call for each kind of file.
CALLS = {
    ".txt": (
        f"pandas.read_csv(path, sep=' ', names={list(RTDATA_TYPES)}, dtype={RTDATA_TYPES})",
        f"pyarrow.csv.read_csv(path, pyarrow.csv.ReadOptions(column_names={list(RTDATA_TYPES)}), "
        f"pyarrow.csv.ParseOptions(delimiter=' '), pyarrow.csv.ConvertOptions(column_types={RTDATA_TYPES}))",
    ),
    ".csv": ("pandas.read_csv(path)", "pyarrow.csv.read_csv(path)"),
    ".parquet": ("pandas.read_parquet(path)", "pyarrow.parquet.read_table(path)"),
    ".jsonl": ("pandas.read_json(path, lines=True)", "pyarrow.json.read_json(path)"),
}


def simulated(folder: Path) -> Iterator[Path]:
    wide = folder / "with-attributes.csv"
    qoscast("simulate", "--mesh", "--users", 3000, "--slices", 48, "--rows", ROWS, "--seed", 7, "-o", wide)
    yield wide
    table = pyarrow.csv.read_csv(wide).select(["user", "service", "time", "latency_ms"])
    pyarrow.csv.write_csv(table, folder / "plain.csv", pyarrow.csv.WriteOptions(quoting_style="none"))
    pyarrow.csv.write_csv(table, folder / "quoted.csv")
    pyarrow.parquet.write_table(table, folder / "plain.parquet")
    lines = table[: ROWS // 5].to_pandas()
    lines.to_json(folder / "plain.jsonl", orient="records", lines=True, date_format="iso")
    yield from (folder / name for name in ("plain.csv", "quoted.csv", "plain.parquet", "plain.jsonl"))


def measure(path: Path) -> None:
    runs = [qoscast("inspect", path, "--json", "--threads", THREADS) for _ in range(ROUNDS)]
    report = json.loads(runs[0].stdout)
    rows = report["measurements"] + report["skipped"]
    print(
        f"{path.name}, {rows} rows: {max(done.peak_megabytes for done in runs) * 1e6 / rows:.1f} bytes a row"
    )
    for name, call in zip(("pandas", "pyarrow"), CALLS[path.suffix], strict=True):
        answers = [run(sys.executable, "-c", PEER.format(call), path, THREADS).stdout.split() for _ in runs]
        if any(int(count) != rows for _, count in answers):
            raise SystemExit(f"{name} read another number of rows")
        compare(path.name, min(done.seconds for done in runs), name, min(float(time) for time, _ in answers))


if __name__ == "__main__":
    for argument in sys.argv[1:]:
        measure(Path(argument))
    with tempfile.TemporaryDirectory() as temporary:
        for file in simulated(Path(temporary)):
            measure(file)
