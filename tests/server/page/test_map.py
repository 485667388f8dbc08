"""The map: names, groups, zooming and the address."""

import re

import pytest
from playwright.sync_api import expect

ROWS, COLUMNS = ".grid th[scope=row]", ".grid th[scope=col]"
PHONE = {"viewport": {"width": 360, "height": 640}, "has_touch": True, "is_mobile": True}


def cell(page, row, column):
    return page.locator(".grid tr").nth(row + 1).locator("td").nth(column)


def drag(page, start, end):
    cell(page, *start).hover()
    page.mouse.down()
    cell(page, *end).hover()
    page.mouse.up()


def test_the_address_holds_the_view_and_back_undoes_a_step(still, page):
    still.open()
    drag(page, (2, 1), (4, 3))
    expect(page.locator(ROWS)).to_have_text(["u2", "u3", "u4"])
    cell(page, 1, 2).click()
    expect(page.locator("#pair h2")).to_have_text("u3 → s3")

    other = page.context.browser.new_page()
    other.goto(page.url)
    page.reload()
    for reader in (page, other):
        expect(reader.locator(COLUMNS)).to_have_text(["s1", "s2", "s3"])
        expect(reader.locator("#pair h2")).to_have_text("u3 → s3")
        expect(cell(reader, 1, 2)).to_have_attribute("aria-selected", "true")
    other.close()

    page.go_back()
    expect(page.locator("#pair h2")).to_have_text("One pair")
    expect(page.locator(ROWS)).to_have_count(3)
    page.go_back()
    expect(page.locator(ROWS)).to_have_count(30)


def test_a_zoom_keeps_its_users_when_others_come(network, page):
    site = network()
    site.open()
    drag(page, (10, 0), (12, 5))
    expect(page.locator(ROWS)).to_have_text(["u10", "u11", "u12"])
    site.post([{"user": f"{name}{i}", "service": "s0", "value": 1 + i} for name in "az" for i in range(9)])
    site.refresh()
    expect(page.locator("footer")).to_contain_text("48 users")
    page.reload()
    expect(page.locator(ROWS)).to_have_text(["u10", "u11", "u12"])


def test_plus_only_zooms_in_and_minus_leads_back(still, page):
    still.open({"user": "u20", "service": "s5"})
    for button, extents in {
        "Zoom in": [
            "10 users × 2 services",
            "4 users × 1 service",
            "2 users × 1 service",
            "1 user × 1 service",
        ],
        "Zoom out": [
            "3 users × 3 services",
            "9 users × 6 services",
            "27 users × 6 services",
            "30 users × 6 services",
        ],
    }.items():
        for extent in extents:
            page.get_by_label(button).click()
            expect(page.locator("#extent")).to_have_text(extent)
            expect(page.locator(".grid [aria-selected=true]")).to_have_count(1)
        expect(page.get_by_label(button)).to_be_disabled()


@pytest.mark.parametrize(
    "pattern",
    [
        "azure:germanywestcentral-{}",
        "https://storage.internal.example.org/buckets/replica-{}/health/ready?verbose=true",
        "{0}-aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-{1}-bbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbbb{0}",
    ],
)
def test_long_names_can_be_told_apart(site, page, pattern):
    names = [pattern.format(*((i % 2, i) if "{1}" in pattern else (i,))) for i in range(40)]
    served = site(
        "user,service,rtt_ms", [(f"from-{a}", b, 1 + i) for a in names for i, b in enumerate(names)]
    )
    served.open()
    expect(page.locator("#map h2")).to_have_text("Predicted rtt_ms (ms)")
    is_whole = "all => all.every(e => e.scrollWidth - e.clientWidth + e.scrollHeight - e.clientHeight < 2)"
    for labels in (page.locator(ROWS), page.locator(COLUMNS)):
        expect(labels).to_have_count(40)
        assert len(set(labels.all_inner_texts())) == 40 and labels.evaluate_all(is_whole)
    served.open({"view": "ranking"})
    expect(page.locator("#ranking .name")).to_have_text(names[:15])
    assert page.locator("#ranking .name").evaluate_all(is_whole)


def test_each_pair_of_groups_has_its_figure(site, page):
    services = [
        ("a", 30, "near"),
        ("b", 870, "Near"),
        ("c", 100, "far"),
        ("d", 200, "far"),
        ("e", 900, "far"),
    ]
    rows = [(f"u{u}", name, value, f"r{u % 2}", region) for u in range(5) for name, value, region in services]
    site("user,service,rtt_ms,user_region,service_region", rows).open(
        {"users.by": "user_region", "services.by": "service_region"}
    )
    expect(page.locator(ROWS)).to_have_text(["r0", "r1"])
    expect(page.locator(COLUMNS)).to_have_text(["far", "near"])
    expect(page.locator(".grid td")).to_have_text(["200", "450", "200", "450"])
    cell(page, 1, 1).hover()
    expect(page.locator("#tip")).to_contain_text("from 30 to 870")
    cell(page, 1, 1).click()
    expect(page.locator(ROWS)).to_have_text(["u1", "u3"])
    expect(page.locator(".grid td")).to_have_text(["30", "870", "30", "870"])


def test_a_large_matrix_opens_down_to_a_pair_by_keyboard(qoscast, serve, page):
    qoscast("simulate --users 5000 --services 5000 --rows 60000 -o .")
    qoscast("fit probes.csv --users users.csv --services services.csv --model imean -o model.qos")
    url, fetched = serve(), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(f"{url}/#users.by=&services.by=")
    expect(page.locator(".grid td")).to_have_count(64 * 64)
    for _ in range(20):
        page.keyboard.press("Tab")
        if page.locator(".grid:focus").count():
            break
    for keys, extent in [
        (["ArrowDown", "ArrowRight", "Enter"], r"^7\d users × 7\d services"),
        (["Shift+ArrowDown", "Shift+ArrowRight", "Enter"], r"^[234] users × [234] services"),
    ]:
        for key in keys:
            page.keyboard.press(key)
        expect(page.locator("#extent")).to_have_text(re.compile(extent))
    page.keyboard.press("ArrowUp")
    user, service = re.findall(r"(?:From|To) (\S+)", page.locator("#tip").inner_text())
    page.keyboard.press("Enter")
    expect(page.locator("#pair h2")).to_have_text(f"{user} → {service}")
    expect(page.locator("#chance polyline")).to_be_attached()
    page.get_by_role("link", name="Where to place").press("Enter")
    expect(page.locator("#place")).to_contain_text("25,000,000 pairs, which takes a while")
    assert all(address.startswith(url) for address in fetched)


@pytest.mark.parametrize("page", [PHONE], indirect=True)
def test_a_phone_fits_and_scrolls(site, page):
    names = [f"https://replica-{i}.storage.internal.example.org/health/ready" for i in range(40)]
    served = site(
        "user,service,rtt_ms",
        [(f"{a}/u", b, 1 + i) for a in names for i, b in enumerate(names[:30]) if a != b],
    )
    for view, part in [
        ("plan", "#plan td"),
        ("ranking", "#ranking td"),
        ("place", "#place td"),
        ("", ".grid td"),
    ]:
        served.open({"view": view, "user": f"{names[0]}/u", "service": names[1], "slo.rtt_ms": 5})
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view

    cell(page, 10, 1).scroll_into_view_if_needed()
    box, before = cell(page, 10, 1).bounding_box(), (page.url, page.evaluate("scrollY"))
    touch = page.context.new_cdp_session(page)
    for kind, rise in [
        ("touchStart", 0),
        *(("touchMove", 20 * step) for step in range(1, 6)),
        ("touchEnd", None),
    ]:
        points = [] if rise is None else [{"x": box["x"] + 5, "y": box["y"] + 5 - rise}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    page.locator("html").evaluate(
        "(_, y) => new Promise(done => setInterval(() => scrollY > y && done(), 50))", before[1]
    )
    assert page.url == before[0]
