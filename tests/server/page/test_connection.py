"""The token, outages, and a server with nothing to show yet."""

import re
import shutil
import subprocess

import pytest
from playwright.sync_api import expect

TOKEN = "a-token-for-this-test"
ROWS = [("u", "a", 1), ("u", "b", 2), ("v", "a", 3)]


def test_an_outage_keeps_the_answers_and_the_token(site, page):
    served = site("user,service,rtt_ms", ROWS, QOSCAST_TOKEN=TOKEN)
    served.open()
    served.enter("Token", "wrong")
    expect(page.locator("#sign-in")).to_contain_text("refused")
    served.enter("Token", "пароль-für-dich")
    expect(page.get_by_text("only ASCII letters")).to_be_visible()
    served.enter("Token", TOKEN)
    expect(page.locator(".grid td")).to_have_count(4)

    for outage, message in [
        (lambda route: route.abort(), "cannot be reached"),
        (lambda route: route.fulfill(status=502, body="<h1>Bad Gateway</h1>"), "HTTP 502"),
        (lambda route: route.fulfill(status=200, body="<h1>Log in</h1>"), "a proxy may be in the way"),
    ]:
        page.route("**/v1/*", outage)
        served.refresh()
        expect(page.locator("#notice")).to_contain_text(message)
        expect(page.locator(".grid td")).to_have_count(4)
        expect(page.locator("#age")).to_have_text(re.compile(r"Updated [1-9]\d* s ago"))
        page.unroute("**/v1/*")
    page.reload()
    expect(page.locator(".grid td")).to_have_count(4)
    expect(page.locator("#notice")).to_be_hidden()

    page.evaluate("sessionStorage.setItem('token', 'one-that-was-withdrawn')")
    page.get_by_role("link", name="Where to go").click()
    expect(page.locator("#sign-in")).to_contain_text("refused")
    expect(page.locator("table, nav")).to_have_count(0)
    expect(page.locator("footer")).not_to_contain_text("users")


def test_ids_stay_text(site, page):
    user, service, group = "<b>x</b>&a=#", "<img src=x onerror=f()>", "<u>y</u>"
    rows = [(user, service, 1, group), (user, "s", 2, group), ("u", "s", 3, "g"), ("v", service, 4, "g")]
    served = site("user,service,rtt_ms,user_<u>z</u>", rows)
    served.open()
    page.get_by_label("Users by").select_option(index=1)
    expect(page.locator(".grid th[scope=row]")).to_have_text([group, "g"])
    page.locator(".grid td").first.hover()
    expect(page.locator("#tip")).to_contain_text(f"{user} ({group})")
    page.locator(".grid td").first.click()
    page.reload()
    for tab, part in [
        ("What is wrong", ".grid"),
        ("Where to go", "#ranking tbody"),
        ("What to measure", "#plan tbody"),
    ]:
        page.get_by_role("link", name=tab).click()
        expect(page.locator(part)).to_contain_text(service)
        expect(page.locator("#pair h2")).to_have_text(f"{user} → {service}")
        expect(page.locator("main img, main u, main :not(.track) > b")).to_have_count(0)


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_an_empty_server_fills_by_its_first_steps(empty, page):
    empty.open()
    expect(page.locator("#first-steps")).to_contain_text(f"qoscast probe --server {empty.url} --user")
    subprocess.run(page.locator("#first-steps pre").last.inner_text(), shell=True, check=True)
    expect(page.locator(".grid th[scope]")).to_have_text(["eu", "fra"])
    expect(page.locator("#incidents")).to_contain_text(re.compile(r"Newest measurement: \d+ s ago"))
