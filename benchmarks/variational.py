"""The default model's speed on rt-5: threads, the fast preset, and the whole matrix.

With the path of a PyTorch script that takes `rt-5 --members N --steps N`, it is compared with that.
"""

import os
import sys
import tempfile
from pathlib import Path

from common import Finished, compare, data, qoscast, run, wsdream_lists

PEER_STEPS = 1500
PEER_SHAPE = ["members=1", f"steps={PEER_STEPS}", "width=32", "hidden=128", "bins=64"]


def main(folder: Path) -> None:
    def fit(*options: object) -> Finished:
        return qoscast(
            "fit", data("wsdream1/rt-5.train.csv.gz"), *wsdream_lists(), "-o", folder / "m", *options
        )

    if len(sys.argv) > 1:
        os.environ["OMP_NUM_THREADS"] = "1"
        report = run(sys.executable, sys.argv[1], "rt-5", "--members", 1, "--steps", PEER_STEPS).stdout
        ours = fit("--threads", 1, *(f"--set={setting}" for setting in PEER_SHAPE))
        compare("the same network and steps", ours.seconds, "PyTorch", float(report.split()[2]))
    fast, one, two = fit("--threads", 2, "--preset", "fast"), fit("--threads", 1), fit("--threads", 2)
    print(f"fit: {one.seconds:.1f} s and {one.peak_megabytes:.0f} MB on one thread")
    print(
        f"fit: {two.seconds:.1f} s and {two.peak_megabytes:.0f} MB on two, {one.seconds / two.seconds:.2f}x"
    )
    print(f"fast preset: {fast.seconds:.2f} s, {two.seconds / fast.seconds:.1f}x as fast")
    for users in (0, 34, 339):
        pairs = [f"{user},{service}\n" for user in range(users) for service in range(5825)] or ["0,0\n"]
        (folder / "pairs.csv").write_text("user,service\n" + "".join(pairs))
        done = qoscast(
            "predict", folder / "m", folder / "pairs.csv", "-o", folder / "out.csv", "--threads", 2
        )
        share, peak = done.seconds / two.seconds, done.peak_megabytes
        print(f"predict {len(pairs)} pairs: {done.seconds:.3f} s, {share:.3f} of the fit, {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
