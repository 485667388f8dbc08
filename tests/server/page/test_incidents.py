"""What is wrong: incidents, and failures wherever figures are shown."""

import re
import time

import pytest
from playwright.sync_api import expect


def probes(service, value, first_second, count=10):
    start = int(time.time()) + first_second
    outcome = {"success": False} if value is None else {"value": value}
    return [
        {"user": f"u{user}", "service": service, "time": start + 5 * step, **outcome}
        for step in range(count)
        for user in range(30)
    ]


def test_a_dead_service_looks_dead_everywhere(network, page):
    site = network()
    site.open({"user": "u3", "service": "s0", "slo.latency_ms": "100ms"})
    expect(page.locator("#incidents")).to_contain_text("No incident")
    site.post(probes("s0", None, -50))

    # Nothing is clicked: the page refreshes by itself.
    expect(page.locator("#incidents li")).to_have_text([re.compile(r"failing\s+service s0.*30 pairs", re.S)])
    expect(page).to_have_title(re.compile(r"^\(1\)"))
    expect(page.locator(".grid td.dead")).to_have_count(30)
    expect(page.locator(".grid tr > td:nth-child(2).dead")).to_have_count(30)
    expect(page.locator("#course .failed")).to_have_count(10)

    # A group's block would hide it, so it keeps a column of its own.
    page.get_by_label("Services by").select_option("service_region")
    expect(page.locator(".grid th[scope=col]")).to_have_text(["s0", "east", "north", "west"])
    expect(page.locator(".grid td.dead")).to_have_count(30)

    page.get_by_role("link", name="Where to go").click()
    last = page.locator("#ranking tbody tr").last
    expect(last).to_contain_text("service s0 failing")
    ranked = site.ask("recommend", user="u3", slo=100)["recommendations"][-1]
    shown = [last.locator("td.figure").nth(2), page.locator("#pair dd").last, last.locator("td.error")]
    chances = [float(figure.inner_text().rstrip("%")) / 100 for figure in shown]
    assert chances == pytest.approx([ranked["score"], ranked["score"], ranked["failure_rate"]], abs=0.03)
    assert ranked["score"] < 0.2
    heights = page.locator("#chance polyline").evaluate("curve => [...curve.points].map(point => point.y)")
    half = float(page.locator("#chance .rule").nth(1).get_attribute("y1"))
    assert min(heights) > half


def test_an_incident_that_ended_is_in_the_history(network, page):
    site = network()
    site.post(probes("s1", 900, -200))
    site.open()
    expect(page.locator("#incidents li")).to_contain_text(["worse"])
    page.locator("#incidents").get_by_role("link", name="s1").click()
    expect(page.locator("#extent")).to_have_text("30 users × 1 service")

    usual = [one | {"value": 35 * (1 + int(one["user"][1:]) / 10)} for one in probes("s1", 1, -100, 20)]
    site.post(usual)
    site.refresh()
    expect(page.locator("#incidents")).to_contain_text("No incident")
    expect(page.locator("#history li").first).to_contain_text(re.compile(r"service s1.*UTC, for \d+", re.S))


def test_each_dot_is_at_its_value_and_time(network, page):
    site = network(minutes_ago=5 * 24 * 60)
    site.open()
    expect(page.locator("#incidents .warning")).to_have_text("Newest measurement: 5 days ago")
    now = int(time.time())
    site.post(
        [
            {"user": "u0", "service": "s0", "time": now - 600 + 60 * i, "value": 10 ** (3 + i)}
            for i in range(3)
        ]
    )
    site.open({"user": "u0", "service": "s0"})
    site.refresh()
    expect(page.locator("#course .sample")).to_have_count(23)
    places = "dots => dots.map(dot => [dot.cx.baseVal.value, dot.cy.baseVal.value])"
    across, down = zip(*page.locator("#course .sample").evaluate_all(places), strict=True)
    assert all(later - earlier > 3 for earlier, later in zip(across, across[1:], strict=False))
    assert 0 < down[22] < down[21] < down[20] < min(down[:20])
    assert down[20] - down[21] == pytest.approx(down[21] - down[22], abs=0.01)
    by_value = [x for x, _ in page.locator("#chance .sample").evaluate_all(places)]
    assert max(by_value[:20]) < by_value[20] < by_value[21] < by_value[22]
