"""Several metrics in one model, on simulated data."""

import pandas as pd
import pytest

import qoscast

SERVICES = [("near", 10.0, 20.0), ("wide", 40.0, 900.0), ("far", 200.0, 500.0)]


def test_every_question_takes_a_metric() -> None:
    rows = [
        {"user": f"u{user}", "service": service, "rtt_ms": rtt + user, "mbps": mbps if repeat % 2 else None}
        for repeat in range(12)
        for user in range(3)
        for service, rtt, mbps in SERVICES
    ]
    model = qoscast.fit(pd.DataFrame(rows), value_column=["rtt_ms", "mbps"], preset="fast")
    assert model.predict_one("u0", "wide")["prediction"] == pytest.approx(40, rel=0.05)
    pairs = pd.DataFrame({"user": ["u0"], "service": ["wide"]})
    assert model.predict(pairs, metric="mbps")["prediction"][0] == pytest.approx(900, rel=0.05)
    best = model.recommend("u0", slo={"rtt_ms": "0.1s", "mbps": 100}, top=1).to_pylist()[0]
    assert (best["service"], best["mbps_prediction"]) == ("wide", pytest.approx(900, rel=0.05))
    with pytest.raises(qoscast.UsageError, match="rtt_ms, mbps"):
        model.plan(1, metric="hops")

    later = model.update(pairs.assign(mbps=880.0)).update(pairs.assign(hops=7), value_column="hops")
    counts = {metric["name"]: metric["measurements"] for metric in later.describe()["metrics"]}
    assert counts == {"rtt_ms": 108, "mbps": 55, "hops": 1}
