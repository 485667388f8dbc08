"""Headless Chromium, and a small simulated network to show in it."""

import json
import os
import random
import shutil
import time
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import pytest
from playwright.sync_api import expect, sync_playwright

expect.set_options(timeout=60_000)
REGIONS = ["east", "north", "west"]


@pytest.fixture(scope="session")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, chromium_sandbox=os.geteuid() != 0)


@pytest.fixture
def page(browser, request):
    """A page whose test fails on a script error or a breach of the content security policy."""
    page = browser.new_page(**getattr(request, "param", {"viewport": {"width": 1440, "height": 1000}}))
    page.set_default_timeout(60_000)
    faults = []
    page.on("pageerror", faults.append)
    page.on(
        "console", lambda m: m.type == "error" and "Failed to load" not in m.text and faults.append(m.text)
    )
    yield page
    page.close()
    assert faults == []


class Site:
    """A server, as a script and as the page see it."""

    def __init__(self, url, page):
        self.url, self.page = url, page

    def ask(self, path, **body):
        data = json.dumps(body).encode() if path != "model" else None
        return json.load(
            urlopen(Request(f"{self.url}/v1/{path}", data, {"Content-Type": "application/json"}))
        )

    def post(self, measurements, **more):
        """Sends measurements, and waits until answers reflect them."""
        self.ask("measurements", measurements=measurements, **more)
        deadline = time.monotonic() + 60
        while (store := self.ask("model")["store"])["applied"] < store["stored"]:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    def open(self, fields=()):
        self.page.goto(f"{self.url}/#{urlencode(fields)}")

    def refresh(self):
        self.page.get_by_role("button", name="Refresh").click()

    def enter(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)
        self.page.keyboard.press("Enter")


@pytest.fixture
def site(qoscast, serve, page, tmp_path):
    """Fits and serves rows under a heading, and gives the Site."""

    def start(heading, rows, options="--model imean", **environment):
        lines = [heading, *(",".join(map(str, row)) for row in rows)]
        (tmp_path / "probes.csv").write_text("\n".join(lines) + "\n")
        qoscast(f"fit probes.csv {options} -o model.qos")
        return Site(serve(**environment), page)

    return start


@pytest.fixture
def network(site):
    """Serves 20 minutes of probes of 30 users and 6 services in three regions. s0 is the quickest."""

    def start(minutes_ago=5, options="--preset fast"):
        noise, end = random.Random(1), int(time.time()) - 60 * minutes_ago
        rows = [
            (f"u{u}", f"s{s}", end - 60 * minute, round(usual * noise.lognormvariate(0, 0.1), 2), *regions)
            for minute in range(20)
            for u in range(30)
            for s in range(6)
            for usual, regions in [((20 + 15 * s) * (1 + u / 10), (REGIONS[u % 3], REGIONS[s % 3]))]
        ]
        return site("user,service,time,latency_ms,user_region,service_region", rows, options)

    return start


@pytest.fixture
def still(network):
    """The same network under a model that is quick to fit, and takes no measurements."""
    return network(options="--model umean")


@pytest.fixture
def empty(serve, page):
    return Site(serve("--store", "network.sqlite"), page)
