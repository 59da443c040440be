"""The web UI and the report, as a person uses them in headless Chromium."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from pyspark.sql import functions as F

import keyfold
from tests.insight.watched import Watched

KEY = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs `chromium` on the PATH")
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def page(browser):
    """A page that must log no error. Its `asked` are the addresses that it requested."""
    with browser.new_context() as context:
        page, errors = context.new_page(), []
        page.asked = []
        page.on("request", lambda request: page.asked.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: errors.append(message.text))
        yield page
        assert errors == []


def run_hot_job(watched):
    events = watched.events(hot=KEY).withColumnRenamed("userId", "<i>user</i>")
    return watched.drain(events.groupBy("<i>user</i>").agg(F.collect_list("at")))


def assert_shows_the_key_as_text(page):
    hot = page.locator(".bars li.hot")
    expect(hot.locator("code")).to_have_text(KEY)
    whole, part = (it.bounding_box()["width"] for it in hot.locator(".track, .track > span").all())
    assert part / whole == pytest.approx(0.9, abs=0.05)
    expect(page.get_by_role("heading", name="Group by <i>user</i>")).to_be_visible()
    assert page.evaluate("window.ran") is None
    assert page.locator("main script, main img, main i").count() == 0


def tab_to(page, target):
    for _ in range(30):
        page.keyboard.press("Tab")
        if target.evaluate("element => element === document.activeElement"):
            return
    pytest.fail("the keyboard does not reach it")


@pytest.fixture
def unused():
    """Like `watched`, but no other test has run a query on it."""
    with keyfold.session(threads=2, ui_port=0) as spark:
        yield Watched(spark)


def test_a_query_appears_and_the_keyboard_leads_to_its_hot_key(unused, page):
    watched = unused
    page.goto(watched.link)
    expect(page.get_by_text("No query has run yet")).to_be_visible()
    run_hot_job(watched)
    row = page.get_by_role("row").filter(has_text="Hot key")
    expect(row).to_contain_text("watched.py:")
    tab_to(page, row.get_by_role("link"))
    page.keyboard.press("Enter")
    assert_shows_the_key_as_text(page)
    expect(page.get_by_text("Advice: One key's list grows")).to_be_visible()

    source = page.locator("details").filter(has_text="Generate numbers")
    expect(source.get_by_role("table")).to_be_hidden()
    tab_to(page, page.locator(".box").first)
    page.keyboard.press("Enter")
    expect(source.get_by_role("row", name="Rows out")).to_contain_text("600,000")
    assert all(address.startswith(watched.root) for address in page.asked)


def test_an_arrow_is_as_wide_as_its_bytes_in_light_and_dark(watched, page):
    profile = watched.drain(watched.events().groupBy("shop").count())
    page.goto(f"{watched.root}/queries/{profile['id']}?token={watched.token}")
    rows, groups = (float(it.get_attribute("stroke-width")) for it in page.locator(".shaft").all())
    assert rows > 10 * groups

    def brightness(scheme):
        page.emulate_media(color_scheme=scheme)
        look = "getComputedStyle(document.body).{}.match(/\\d+/g).reduce((a, b) => a + +b, 0) / 3"
        return [page.evaluate(look.format(part)) for part in ("backgroundColor", "color")]

    (paper, ink), (dark_paper, light_ink) = brightness("light"), brightness("dark")
    assert min(paper, light_ink) > 200 and max(ink, dark_paper) < 60


def test_a_running_query_updates_in_place_and_its_button_cancels_it(watched, page):
    with watched.endless_query() as (number, future):
        page.goto(f"{watched.root}/queries/{number}?token={watched.token}")
        expect(page.get_by_role("progressbar")).to_be_visible()
        tab_to(page, page.get_by_role("button", name="Cancel"))
        time = page.locator(".tiles .figure").first
        expect(time).not_to_have_text(time.inner_text())
        page.keyboard.press("Enter")
        with pytest.raises(Exception, match="OPERATION_CANCELED"):
            future.result(60)
    expect(page.locator(".status")).to_have_text("Cancelled")


def test_the_report_is_one_file_that_shows_the_same(page, tmp_path):
    report = tmp_path / "report.html"
    with keyfold.session(report=report, ui_port=0) as spark:
        watched = Watched(spark)
        run_hot_job(watched)
    page.goto(report.as_uri())
    assert_shows_the_key_as_text(page)
    assert page.asked == [report.as_uri()]
    assert watched.token not in report.read_text()
