"""How long each step in the page takes, on 5,000 × 5,000 simulated pairs. Needs Chromium."""

import os
import shutil
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from playwright.sync_api import Page, sync_playwright

from common import listening, qoscast


def server_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().split()[13:15]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def walk(page: Page, url: str, server: int) -> None:
    tools = page.context.new_cdp_session(page)
    tools.send("Performance.enable", {"timeDomain": "threadTicks"})

    def clocks() -> list[float]:
        metrics = {one["name"]: one["value"] for one in tools.send("Performance.getMetrics")["metrics"]}
        return [time.perf_counter(), server_seconds(server), metrics["TaskDuration"]]

    def step(name: str, endpoint: str, act: Callable[[], object]) -> None:
        before = clocks()
        with page.expect_response(f"**/v1/{endpoint}"):
            act()
        page.locator("[aria-busy=true]").first.wait_for(state="detached")
        wall, serving, drawing = (now - then for now, then in zip(clocks(), before, strict=True))
        print(f"{name:<20} {wall:5.2f} s; CPU of the server {serving:.2f} s, of the page {drawing:.2f} s")

    step("open, by groups", "matrix", lambda: page.goto(url))
    step("64 × 64 blocks", "matrix", lambda: page.goto(f"{url}/#users.by=&services.by="))
    step("zoom to pairs", "matrix", lambda: page.locator(".grid td").first.click())
    step("pick a pair", "pair", lambda: page.locator(".grid td").first.click())
    step("rank", "recommend", lambda: page.get_by_role("link", name="Where to go").click())
    step("plan", "plan", lambda: page.get_by_role("link", name="What to measure").click())


def main() -> None:
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        folder = Path(name)
        qoscast("simulate", "--users", 5000, "--services", 5000, "--rows", 250_000, "-o", folder)
        lists = ["--users", folder / "users.csv", "--services", folder / "services.csv"]
        qoscast("fit", folder / "probes.csv", *lists, "--preset", "fast", "-o", folder / "model.qos")
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        with listening(folder / "model.qos", "--read-only") as (url, server):
            page = browser.new_page(viewport={"width": 1440, "height": 1000})
            page.set_default_timeout(120_000)
            walk(page, url, server)


if __name__ == "__main__":
    main()
