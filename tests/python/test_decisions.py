import pandas as pd
import pytest

import qoscast


@pytest.fixture(scope="module")
def on_a_line():
    """Users and sites with the same numbers, ten apart."""
    rows = [
        (u, s, 5 + 10 * abs(u - s) + turn / 100) for u in range(9) for s in range(9) for turn in range(30)
    ]
    return qoscast.fit(pd.DataFrame(rows, columns=["user", "service", "latency_ms"]), preset="fast")


def test_place_gives_ids_as_they_were_fitted(on_a_line):
    placement = on_a_line.place(3, slo="20ms", keep=[4])
    assert placement["services"][0] == 4 and sorted(placement["services"]) == [1, 4, 7]
    assert placement["users"]["service"].to_pylist() == [1, 1, 1, 4, 4, 4, 7, 7, 7]
    weights = pd.DataFrame({"user": [0, 8], "requests": [1, 50]})
    assert on_a_line.place(1, quantile=0.9, weight="requests", users=weights)["services"] == [8]
    with pytest.raises(qoscast.UsageError, match="`slo` or `quantile`"):
        on_a_line.place(3)


def test_route_takes_its_own_answer_back(on_a_line):
    addresses = pd.DataFrame({"service": range(9), "ip": [f"10.0.0.{n}" for n in range(9)], "port": 81})
    route = on_a_line.route(4, services=addresses)
    assert [route["services"][0][key] for key in ("service", "address", "share")] == ["4", "10.0.0.4:81", 1]
    text = on_a_line.route(4, format="haproxy", services=addresses, previous=route)
    assert "server 4 10.0.0.4:81 weight 100" in text
    assert on_a_line.route(4, previous=text)["moved"] == 0
    assert on_a_line.route(0, previous=text)["moved"] == 1


def test_advice_names_keywords():
    rows = pd.DataFrame({"user": ["a", "a", "b"], "service": ["x", "y", "x"], "value": [1.0, 2.0, 3.0]})
    with pytest.raises(qoscast.UsageError, match='pass `better="lower"` or `better="higher"`$'):
        qoscast.fit(rows, "imean").route("a")
