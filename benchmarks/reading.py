"""Reading WS-DREAM 2's rtdata.txt, and a simulated probe log, beside pandas and pyarrow.

Usage: reading.py RTDATA.TXT [PROBES.CSV]

`qoscast inspect` numbers the ids, checks each value and sums up the data; the peers only parse.
Their time leaves out starting Python and importing, and ours is that of the whole command.
"""

import json
import sys
from pathlib import Path

from common import compare, qoscast, run

ROUNDS = 3
RTDATA_COLUMNS = ["user", "service", "time", "response_time"]
PEER = """
import sys, time
import {module}
path, threads = sys.argv[1], int(sys.argv[2])
start = time.perf_counter()
{read}
print(time.perf_counter() - start, len(table))
"""


def peers(is_rtdata: bool) -> dict[str, str]:
    """The programs that read the file, given its columns' smallest types where those are known."""
    pandas, pyarrow = "", ""
    if is_rtdata:
        types = dict(zip(RTDATA_COLUMNS, ["int32", "int32", "int32", "float32"], strict=True))
        pandas = f"sep=' ', names={RTDATA_COLUMNS}, dtype={types}"
        pyarrow = (
            f"pyarrow.csv.ReadOptions(column_names={RTDATA_COLUMNS}), "
            "pyarrow.csv.ParseOptions(delimiter=' '), "
            f"pyarrow.csv.ConvertOptions(column_types={types})"
        )
    return {
        "pandas": PEER.format(
            module="pandas",
            read=f"pandas.set_option('mode.max_threads', threads); table = pandas.read_csv(path, {pandas})",
        ),
        "pyarrow": PEER.format(
            module="pyarrow.csv",
            read=f"pyarrow.set_cpu_count(threads); table = pyarrow.csv.read_csv(path, {pyarrow})",
        ),
    }


def measure(path: Path, is_rtdata: bool) -> None:
    for threads in (1, 2):
        runs = [qoscast("inspect", path, "--json", "--threads", threads) for _ in range(ROUNDS)]
        report = json.loads(runs[0].stdout)
        rows = report["measurements"] + report["skipped"]
        what = f"{path.name}, {rows} rows, {threads} threads"
        print(f"{what}: {max(done.peak_megabytes for done in runs) * 1e6 / rows:.1f} bytes a row")
        for name, program in peers(is_rtdata).items():
            answers = [
                run(sys.executable, "-c", program, path, threads).stdout.split() for _ in range(ROUNDS)
            ]
            if any(int(count) != rows for _, count in answers):
                raise SystemExit(f"{name} read another number of rows")
            compare(what, min(done.seconds for done in runs), name, min(float(time) for time, _ in answers))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        raise SystemExit(__doc__)
    for index, argument in enumerate(sys.argv[1:]):
        measure(Path(argument), is_rtdata=index == 0)
