"""Rankings, placements and plans, and the choices that they go by."""

import csv
import re

from playwright.sync_api import expect

RANKED = "#ranking tbody a"
ROWS = [(f"u{u}", f"s{s}", 10 * (s + 1) + u) for u in range(4) for s in range(3)]


def test_a_ranking_is_that_of_recommend(network, page):
    site = network()
    site.open({"view": "ranking"})
    expect(page.locator("#ranking h2")).to_have_text("Best services for u0")
    with page.expect_request(lambda sent: "recommend" in sent.url and "u29" in sent.post_data) as asked:
        site.enter("User", "u29")
    assert "slo" not in asked.value.post_data_json
    expect(page.locator(RANKED)).to_have_text(
        [r["service"] for r in site.ask("recommend", user="u29")["recommendations"]]
    )
    expect(page.get_by_label("SLO")).to_have_value("")


def test_a_click_that_ends_typing_picks_the_pressed_row(still, page):
    still.open({"view": "ranking", "user": "u1"})
    row = page.locator("#ranking tbody tr").nth(2)
    service = row.locator("a").inner_text()
    page.get_by_label("SLO").fill("0.1s")
    row.locator("td").nth(2).click(delay=500)
    expect(page.locator("#pair h2")).to_have_text(f"u1 → {service}")
    expect(page.locator("#pair dl")).to_contain_text("Meets 100 ms")
    expect(page.locator("#pair line.slo")).to_have_count(2)

    still.enter("SLO", "soon")
    expect(page.locator("#ranking .error")).to_contain_text('SLO: "soon" is not a number')


def test_another_model_brings_its_own_direction_and_no_slo(site, qoscast, page, tmp_path):
    served = site("user,service,latency_ms", ROWS)
    served.open({"view": "ranking", "slo.latency_ms": "15ms"})
    expect(page.locator(RANKED)).to_have_text(["s0", "s1", "s2"])
    probes = tmp_path / "probes.csv"
    probes.write_text(probes.read_text().replace("latency_ms", "throughput_mbps"))
    qoscast("fit probes.csv --model imean -o model.qos")
    served.ask("model/reload")
    served.refresh()
    expect(page.locator(RANKED)).to_have_text(["s2", "s1", "s0"])
    expect(page.get_by_label("SLO")).to_have_value("")


def test_a_direction_is_asked_for_and_remembered(site, page):
    served = site("user,service,value", ROWS)
    served.open({"view": "ranking"})
    page.get_by_role("button", name="Higher is better").click()
    expect(page.locator(RANKED)).to_have_text(["s2", "s1", "s0"])
    assert "better.value=higher" in page.url
    page.goto("about:blank")
    served.open({"view": "ranking"})
    expect(page.locator(RANKED)).to_have_text(["s2", "s1", "s0"])
    page.get_by_label("Better value is").select_option("lower")
    expect(page.locator(RANKED)).to_have_text(["s0", "s1", "s2"])


def test_ids_are_found_in_any_case_and_a_mistyped_one_gets_no_figures(site, page):
    users = [*(f"Fra-{i}" for i in range(30)), "Fra"]
    served = site("user,service,rtt_ms", [(user, f"s{s}", s + 1) for user in users for s in range(3)])
    served.open()
    page.get_by_label("From", exact=True).fill("fra")
    expect(page.locator("#ids-From option").first).to_have_attribute("value", "Fra")
    served.enter("To", "s1")
    expect(page.locator("#pair .error")).to_contain_text("No user is called “fra”")
    expect(page.locator("#pair dl")).to_have_count(0)
    page.locator("#pair").get_by_role("link", name="Fra", exact=True).click()
    expect(page.locator("#pair dl")).to_contain_text("2 ms")
    expect(page.locator(".grid th.found")).to_have_text(["s1", "Fra"])
    expect(page.locator(".grid [aria-selected=true]")).to_have_count(1)

    served.open({"view": "ranking", "user": "Fra-2x"})
    expect(page.locator("#ranking .error")).to_contain_text("No user is called “Fra-2x”")
    expect(page.locator(RANKED)).to_have_count(0)


def test_the_plan_is_the_file_that_the_command_writes(site, qoscast, page, tmp_path):
    users = ["=1+1", '"a,""b"""', "-5", *(f"u{u}" for u in range(17))]
    served = site(
        "user,service,rtt_ms",
        [(user, f"s{(u + s) % 12}", 1 + u + s) for u, user in enumerate(users) for s in range(2)],
    )
    served.open({"view": "plan"})
    expect(page.locator("#plan tbody tr")).to_have_count(20)
    page.get_by_label("Probes").fill("190")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    qoscast("plan model.qos --budget 190 -o plan.csv")
    saved, written = (
        list(csv.reader(path.read_text().splitlines()))
        for path in (download.value.path(), tmp_path / "plan.csv")
    )
    assert len(saved) == 191 and saved[0] == written[0]
    assert [row[:2] for row in saved] == [row[:2] for row in written]
    assert {"'=1+1", 'a,"b"', "-5"} <= {row[0] for row in saved}

    # Keys that the page has no use for are left to the browser.
    links = page.locator("#plan tbody a")
    expect(links).to_have_count(100)
    links.first.focus()
    page.evaluate("addEventListener('keydown', event => window.held ||= event.defaultPrevented)")
    page.keyboard.press("Control+c")
    page.keyboard.press("Tab")
    expect(links.nth(1)).to_be_focused()
    assert page.evaluate("window.held") is False
    page.keyboard.press("Enter")
    expect(page.locator("#plan tbody tr").nth(1)).to_have_class(re.compile("picked"))

    served.enter("Probes", "many")
    expect(page.locator("#plan .error")).to_contain_text("whole number")


def test_a_placement_is_that_of_place(site, page):
    rows = [(f"u{u}", f"s{s}", 10 + 20 * abs(u // 2 - s)) for u in range(12) for s in range(6)]
    served = site("user,service,rtt_ms", rows, "--preset fast")
    served.open({"view": "place"})
    expect(page.locator("#covered")).to_contain_text(re.compile(r"get [\d.]+ ms or better"))
    served.enter("Sites", "2")
    served.enter("SLO", "40ms")
    served.enter("Keep", "S0")
    page.locator("#place .error").get_by_role("link", name="s0").click()
    placed = served.ask("place", count=2, slo=40, keep=["s0"])
    expect(page.locator("#sites .name")).to_have_text(["s0 kept", placed["services"][1]])
    expect(page.locator("#covered strong")).to_have_text(f"{placed['covered']:.1%}")

    worst = min(placed["users"], key=lambda one: one["chance"])
    page.locator("#place .pair").first.click()
    expect(page.locator("#pair h2")).to_have_text(f"{worst['user']} → {worst['service']}")
    page.get_by_role("link", name="s0 ×").click()
    expect(page.locator("#sites .name")).to_have_text(served.ask("place", count=2, slo=40)["services"])


def test_a_mesh_says_why_a_machine_is_left_out_in_the_readers_terms(site, page):
    served = site(
        "user,service,rtt_ms", [(f"m{a}", f"m{b}", 1 + b) for a in range(4) for b in range(4) if a != b]
    )
    served.open({"view": "ranking", "user": "m0"})
    expect(page.locator(RANKED)).to_have_text(["m1", "m2", "m3"])
    expect(page.locator("#ranking p.note").last).to_have_text(re.compile(r"none is ranked for itself\.$"))
    page.get_by_role("link", name="What is wrong").click()
    expect(page.locator(".grid td.self")).to_have_count(4)
