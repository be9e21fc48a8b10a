"""The pages while a cluster is being recorded."""

import re
import time

import pytest
from playwright.sync_api import expect

from tests.real.browser import parameters, settled, site, visit
from tests.real.services import eventually
from tests.simulator import Service

pytestmark = pytest.mark.real


@pytest.fixture
def url(tmp_path, db, live_yarn, page):
    """The page's clock is ours to move, so that no test waits for a refresh."""
    (settings := tmp_path / "settings.toml").write_text('[leaks]\ncontainer_after = "1s"')
    page.clock.install()
    with site(
        "run", "--rm", live_yarn.url, "--db", db, "--interval", "0.2s", "--config", settings, log=tmp_path / "log"
    ) as served:
        eventually(lambda: page.request.get(f"{served}/api/v1/nodes").json())
        yield served
        page.goto("about:blank")


def comes_to_say(page, selector, text):
    eventually(lambda: page.clock.run_for(5_000) or text in page.locator(selector).inner_text(), 30)


def test_a_selection_the_focus_and_an_open_part_outlast_a_refresh_and_freeze_nothing(page, url, live_yarn):
    app = live_yarn.submit(diagnostics="so far so good")
    live_yarn.nodes[0].launch(app, 2)
    visit(page, url)
    page.locator("#signatures h2").select_text()
    page.locator("#alerts h2 a").evaluate("link => link.focus({focusVisible: true})")
    selected = page.evaluate("String(getSelection())")
    live_yarn.finish(app)
    comes_to_say(page, "#leaks", "app ended")
    expect(page.locator("#alerts h2 a")).to_be_focused()
    assert page.evaluate("String(getSelection())") == selected != ""

    app = live_yarn.submit(diagnostics="so far so good")
    eventually(lambda: page.goto(f"{url}/apps/{app['id']}?row={app['id']}").ok)
    settled(page)
    page.get_by_text("Diagnostics", exact=True).click()
    page.locator(".row").first.focus()
    live_yarn.finish(app, "FAILED")
    comes_to_say(page, ".side", "Failed")
    expect(page.locator(".verdict")).to_contain_text("failed")
    expect(page.locator(".row").first).to_be_focused()
    assert page.locator("#diagnostics").get_attribute("open") is None


def test_a_server_that_hangs_does_not_look_fresh(page, url):
    visit(page, url)
    page.route(re.compile(r"/\?"), lambda route: None)
    page.clock.run_for(15_000)
    expect(page.get_by_role("alert")).to_contain_text("does not answer. What you see is from")
    expect(page.locator("body")).to_have_class(re.compile("outdated"))


def test_a_copied_or_paused_address_opens_the_same_window_later(page, url):
    def window(tab):
        return [tab.locator("#timeline").get_attribute(f"data-{name}") for name in ("since", "until")]

    visit(page, f"{url}/timeline?since=5m+ago")
    copied, then, other = page.url, window(page), page.context.new_page()
    eventually(lambda: page.clock.run_for(5_000) or window(page) != then)
    visit(other, copied)
    assert window(other) == then
    other.get_by_role("button", name="Follow the present").click()
    eventually(lambda: window(other) != then)
    other.close()

    page.get_by_role("button", name="Pause").click()
    time.sleep(0.5)  # A refresh may have been under way.
    asked, then = [], window(page)
    page.on("request", lambda request: asked.append(request.url))
    page.clock.run_for(60_000)
    assert (asked, parameters(page.url)["paused"]) == ([], "1")
    page.reload()
    assert window(page) == then


def test_users_text_stays_text(page, url, live_yarn):
    nasty = '"><img src=x onerror=alert(1)><b>{{7*7}}'
    live_yarn.queues[f"root.{nasty}"] = live_yarn.queues["root.default"] | {"resourcesUsed": {"memory": 512}}
    more = {"user": nasty, "applicationTags": nasty, "trackingUrl": "javascript:alert(1)", "memorySeconds": 9999}
    app = live_yarn.finish(live_yarn.submit(name=nasty, diagnostics=f"java.io.IOException: {nasty}", **more), "FAILED")
    Service(live_yarn).web["name"] = nasty
    eventually(lambda: page.request.get(f"{url}/api/v1/alerts").json())
    own = (f"apps/{app['id']}", f"timeline?row={app['id']}")
    for path in ("", "apps", *own, "services", "usage", "charges", "alerts", "failures", "jobs", "rules/app_failed"):
        visit(page, f"{url}/{path}")
        expect(page.locator("main")).to_contain_text("><img src=x")
        assert page.locator("main img, a[href^=javascript]").count() == 0
