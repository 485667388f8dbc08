"""The page, in headless Chromium."""

import os
import re
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=30_000)
MARKUP = ["<b>x</b>", "<img src=x onerror=alert(1)>", "<i>y</i>"]
COLOURS_IN_MAP = """() => {
    const canvas = document.querySelector("canvas");
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return new Set(new Uint32Array(data.buffer)).size;
}"""


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(browser):
    """A page whose test fails on a script error or a breach of the content security policy."""
    page = browser.new_page(viewport={"width": 1440, "height": 900})
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda m: m.type == "error" and "status of 4" not in m.text and faults.append(m.text))
    yield page
    page.close()
    assert faults == []


def test_exploring_a_large_matrix(qoscast, serve, page):
    qoscast("simulate --users 339 --services 5825 --rows 40000 --slices 12 -o .")
    qoscast("fit probes.csv --users users.csv --services services.csv --model imean -o model.qos")
    url, fetched = serve(), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(url)
    extent, ranked = page.locator("#extent"), page.locator("#ranking tbody tr")
    expect(extent).to_have_text(re.compile(r"339 users × 5,\d\d\d services"))
    expect(page.locator("#plan tbody tr")).to_have_count(8)
    expect(page.locator("#course polygon")).to_be_visible()
    assert page.evaluate(COLOURS_IN_MAP) > 50

    band = page.locator("#users-bands button").first
    members = re.search(r"(\d+) users", band.get_attribute("title"))[1]
    band.click()
    expect(extent).to_contain_text(re.compile(f"^{members} users"))
    box = page.locator("#plot").bounding_box()
    page.mouse.move(box["x"] + 2, box["y"] + 2)
    page.mouse.down()
    page.mouse.move(box["x"] + 4, box["y"] + 60)
    page.mouse.up()
    expect(extent).to_contain_text(re.compile(r"× \d\d services"))
    page.mouse.click(box["x"] + 100, box["y"] + 100)
    user, service = (page.locator(name).input_value() for name in ("#user", "#service"))
    expect(page.locator("#tip")).to_contain_text(re.compile(f"{user}.*{service}.*, (measured|inferred)"))
    expect(page.locator("#pair-title")).to_have_text(f"{user} → {service}")

    page.fill("#slo", "30")
    page.keyboard.press("Enter")
    best = page.request.post(f"{url}/v1/recommend", data={"user": user, "slo": 30}).json()["recommendations"]
    expect(ranked.first).to_contain_text(re.compile(f"{best[0]['service']}.*{best[0]['score']:.1%}"))
    expect(ranked.first.locator("td.note")).to_contain_text("–")
    ranked.nth(1).click()
    expect(page.locator("#pair-title")).to_have_text(f"{user} → {best[1]['service']}")
    expect(page.locator("#distribution polyline")).to_be_visible()
    assert all(address.startswith(url) for address in fetched)


def test_ids_stay_text_behind_a_token(qoscast, serve, page, tmp_path):
    user, service, group = MARKUP
    rows = f"user,service,value\n{user},{service},1\n{user},s,2\nu,s,3\nv,{service},4\n"
    (tmp_path / "probes.csv").write_text(rows)
    (tmp_path / "users.csv").write_text(f"user,<u>z</u>\n{user},{group}\nu,{group}\n")
    qoscast("fit probes.csv --users users.csv --model imean -o model.qos")
    page.goto(serve(QOSCAST_TOKEN="a-token-for-this-test"))
    page.fill("#token", "wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("refused")
    page.fill("#token", "a-token-for-this-test")
    page.keyboard.press("Enter")

    # The column's name does not say which values are better, and the page does not guess.
    expect(page.locator("#ranking .error")).to_contain_text("better")
    page.select_option("#better", "lower")
    expect(page.locator("#ranking tbody")).to_contain_text(service)
    expect(page.locator("#users-bands")).to_contain_text(user)
    expect(page.locator("#plan tbody")).to_contain_text(service)
    expect(page.locator("#pair-title")).to_contain_text(user)
    page.locator("#plot").hover(position={"x": 5, "y": 5})
    expect(page.locator("#tip")).to_contain_text(f"{user} ({group})")
    expect(page.locator("main b, main img, main u, #tip i")).to_have_count(0)
