import os
import shutil

import pytest
from playwright.sync_api import sync_playwright

from comparisons import report
from tests.comparisons.views.made_results import ODD, agreeing, disagreeing, inconclusive

QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
A4_INSIDE_MARGINS = 688


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on the path")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        browser.close()


def visit(browser, path):
    """The open page, its console messages and errors, and all that it asked for besides itself."""
    page, messages, requests = browser.new_page(offline=True), [], []
    page.on("console", lambda message: messages.append(message.text))
    page.on("pageerror", lambda error: messages.append(str(error)))
    page.on("request", lambda request: requests.append(request.url))
    page.goto(path.as_uri())
    return page, messages, [url for url in requests if url != path.as_uri() and not url.startswith("data:")]


@pytest.mark.parametrize("result", [agreeing, disagreeing, inconclusive])
def test_the_report_opens_offline_on_any_screen_and_prints(browser, tmp_path, result):
    report(result(), tmp_path / "report.html")
    page, messages, requests = visit(browser, tmp_path / "report.html")
    assert (messages, requests) == ([], [])
    widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
    assert len(widths) >= 12
    assert all(widths)
    assert result().reason in page.inner_text(".banner")
    for width in (1200, 340):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.locator(".verdict").bounding_box()["y"] < 300
    page.emulate_media(media="print")
    page.set_viewport_size({"width": A4_INSIDE_MARGINS, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") <= A4_INSIDE_MARGINS


def test_names_stay_text(browser, tmp_path):
    report(disagreeing(), tmp_path / "report.html")
    page, _, _ = visit(browser, tmp_path / "report.html")
    assert page.locator("b, script, img:not([src^='data:'])").count() == 0
    assert ODD in page.locator("tbody th").all_inner_texts()
    assert "<script>" in page.title()


def test_a_page_that_needs_another_file_or_fails_would_be_noticed(browser, tmp_path):
    (tmp_path / "bad.html").write_text("<img src='plot.png'><script>missing()</script>")
    _, messages, requests = visit(browser, tmp_path / "bad.html")
    assert any("missing" in message for message in messages)
    assert requests == [(tmp_path / "plot.png").as_uri()]
