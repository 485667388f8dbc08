"""Newcomers and updates on WS-DREAM's response times: a fifth of the services, or users, come late."""

import tempfile
from pathlib import Path

import pandas as pd

from common import data, qoscast, wsdream_lists


def score(model: Path, test: pd.DataFrame) -> tuple[float, float]:
    """The MAE, and the share that the 80% interval covers."""
    pairs, out = model.with_name("pairs.csv"), model.with_name("out.csv")
    test.to_csv(pairs, index=False)
    qoscast("predict", model, pairs, "-o", out)
    answers, truth = pd.read_csv(out), test["response_time"].to_numpy()
    covered = (answers["q0.1"] <= truth) & (truth <= answers["q0.9"])
    return float((answers["prediction"] - truth).abs().mean()), float(covered.mean())


def main(folder: Path) -> None:
    train, test = (pd.read_csv(data(f"wsdream1/rt-5.{part}.csv.gz")) for part in ("train", "test"))
    full, early, updated = (folder / name for name in ("full.qos", "early.qos", "updated.qos"))
    refit = qoscast("fit", data("wsdream1/rt-5.train.csv.gz"), *wsdream_lists(), "-o", full)
    for side, other in (("service", "user"), ("user", "service")):
        late, new = train[side] % 5 == 0, test[side] % 5 == 0
        train[~late].to_csv(folder / "early.csv", index=False)
        train[late].to_csv(folder / "late.csv", index=False)
        qoscast("fit", folder / "early.csv", *wsdream_lists(), "-o", early)
        update = qoscast("update", early, folder / "late.csv", "-o", updated)

        means = test[new][other].map(train[~late].groupby(other)["response_time"].mean())
        of_means = (
            (means.fillna(train[~late]["response_time"].mean()) - test[new]["response_time"]).abs().mean()
        )
        cold, covered = score(early, test[new])
        print(
            f"new {side}s: MAE {cold:.4f}, {cold / of_means:.3f} of the {other} mean's; covers {covered:.3f}"
        )
        (after, covered), (refitted, _) = score(updated, test[new]), score(full, test[new])
        print(f"  after update: MAE {after:.4f}, {after / refitted:.3f} of a refit's; covers {covered:.3f}")
        print(f"  update takes {update.seconds / refit.seconds:.3f} of the refit's time")
        before, after = score(early, test[~new])[0], score(updated, test[~new])[0]
        print(f"  other {side}s: MAE {before:.4f} before, {after:.4f} after", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
