"""A model with several metrics."""

import re
import time

from playwright.sync_api import expect


def test_each_view_follows_the_metric_and_incidents_are_of_all(site, page):
    start = int(time.time()) - 1500
    rows = [
        (f"u{u}", f"s{s}", start + 60 * minute, 10 * (s + 1) * wobble, 100 * (s + 1) / wobble)
        for minute in range(20)
        for u in range(12)
        for s in range(3)
        for wobble in [1 + (7 * minute + 3 * u + s) % 11 / 100]
    ]
    served = site(
        "user,service,time,rtt_ms,throughput_mbps",
        rows,
        "--preset fast --value-column rtt_ms,throughput_mbps",
    )
    served.open({"view": "ranking", "user": "u0", "service": "s2"})
    ranked = page.locator("#ranking tbody a")
    expect(ranked).to_have_text(["s0", "s1", "s2"])
    page.get_by_label("Metric").select_option("throughput_mbps")
    expect(ranked).to_have_text(["s2", "s1", "s0"])
    expect(page.locator("#pair dl")).to_contain_text(re.compile(r"2\d\d Mb"))
    served.enter("SLO for rtt_ms", "25ms")
    served.enter("SLO for throughput_mbps", "150")
    expect(ranked.first).to_have_text("s1")
    for tab, part in [("Where to place", "#sites .name"), ("What to measure", "#plan .name")]:
        page.get_by_role("link", name=tab).click()
        expect(page.locator(part).first).to_contain_text(re.compile(r"^(s1|u\d+)$"))

    page.get_by_role("link", name="What is wrong").click()
    expect(page.locator(".grid td").first).to_have_text(re.compile(r"^9\d"))
    outcomes = {"s0": {"values": {"rtt_ms": 200}}, "s1": {"success": False}}
    served.post(
        [
            {"user": f"u{u}", "service": service, "time": start + 1400 + 5 * step, **outcome}
            for step in range(10)
            for u in range(12)
            for service, outcome in outcomes.items()
        ]
    )
    served.refresh()
    lines = [r"failing\s+service s1.*rtt_ms, throughput_mbps", r"worse\s+service s0.*usual rtt_ms"]
    expect(page.locator("#incidents li")).to_have_text([re.compile(line, re.S) for line in lines])
    page.locator("#incidents").get_by_role("link", name="s0").click()
    expect(page.locator("#map h2")).to_contain_text("rtt_ms")
