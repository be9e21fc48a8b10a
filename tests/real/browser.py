"""Real Chromium on yarnline's pages. Run as a script, it makes the manual's pictures: `make screenshot`."""

import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from playwright.sync_api import expect, sync_playwright

from tests.pipeline import running, status_of
from tests.real.services import eventually, free_ports, unavailable


@contextmanager
def chromium():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    if not program:
        unavailable("Chromium", "Install it (on Debian: apt install chromium).")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@contextmanager
def site(*words, log):
    url = f"http://127.0.0.1:{free_ports(1)}"
    with running(*words, "--listen", url[7:], log=log, stdout=subprocess.DEVNULL):
        eventually(lambda: status_of(f"{url}/healthz") == 200)
        yield url


def settled(page):
    expect(page.locator(".chart .empty, [data-busy]:visible")).to_have_count(0)


def visit(page, url):
    page.goto(url)
    settled(page)


def parameters(url):
    return dict(parse_qsl(urlsplit(url).query))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, site("demo", log=Path(folder, "log")) as demo, chromium() as browser:
        page, docs = (
            browser.new_page(viewport={"width": 1400, "height": 860}, timezone_id="UTC"),
            Path(__file__).parents[2] / "docs",
        )
        visit(page, demo)
        page.screenshot(path=docs / "overview.png")
        visit(page, f"{demo}/timeline")
        page.locator(".row", has_text="train-model").locator(".fold").click()
        page.locator(".row[data-kind=attempt]").first.wait_for()
        axis = page.locator(".axis").bounding_box()
        page.mouse.move(axis["x"] + 0.76 * axis["width"], axis["y"] + 10)
        page.mouse.down()
        page.mouse.move(axis["x"] + 0.9 * axis["width"], axis["y"] + 10)
        page.mouse.up()
        page.get_by_text("Only failures").click()
        page.locator(".side li:first-child.failure").wait_for()
        page.screenshot(path=docs / "timeline.png")
