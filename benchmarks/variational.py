"""The default model's speed on rt-5: against PyTorch, by threads, in the fast preset, and in answering."""

import tempfile
from dataclasses import asdict
from pathlib import Path

import variational_peer
from common import Finished, compare, data, evaluate, qoscast, wsdream_lists, wsdream_split


def against_pytorch() -> None:
    settings = variational_peer.Settings()
    same = [f"--set={key}={value}" for key, value in (asdict(settings) | {"members": 1, "passes": 0}).items()]
    ours = evaluate(*wsdream_split("rt-5"), *wsdream_lists(), *same, "--threads", 1)
    seconds, error = variational_peer.fit_and_score("rt-5", settings)
    what = f"one member, one thread (MAE {ours['mae']:.4f} against {error:.4f})"
    compare(what, ours["fit_seconds"], "PyTorch", seconds)


def main(folder: Path) -> None:
    def fit(*options: object) -> Finished:
        return qoscast(
            "fit", data("wsdream1/rt-5.train.csv.gz"), *wsdream_lists(), "-o", folder / "m", *options
        )

    fast, one, two = fit("--threads", 2, "--preset", "fast"), fit("--threads", 1), fit("--threads", 2)
    print(f"fit: {one.seconds:.1f} s and {one.peak_megabytes:.0f} MB on one thread")
    print(
        f"fit: {two.seconds:.1f} s and {two.peak_megabytes:.0f} MB on two, {one.seconds / two.seconds:.2f}x"
    )
    print(f"fast preset: {fast.seconds:.2f} s, {two.seconds / fast.seconds:.1f}x as fast")
    alone, shared = (fit("--threads", threads, "--set", "members=1") for threads in (1, 2))
    print(f"one member: {alone.seconds / shared.seconds:.2f}x as fast on two threads as on one")
    for users in (0, 34, 339):
        pairs = [f"{user},{service}\n" for user in range(users) for service in range(5825)] or ["0,0\n"]
        (folder / "pairs.csv").write_text("user,service\n" + "".join(pairs))
        done = qoscast(
            "predict", folder / "m", folder / "pairs.csv", "-o", folder / "out.csv", "--threads", 2
        )
        share, peak = done.seconds / two.seconds, done.peak_megabytes
        print(f"predict {len(pairs)} pairs: {done.seconds:.3f} s, {share:.3f} of the fit, {peak:.0f} MB")


if __name__ == "__main__":
    against_pytorch()
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
