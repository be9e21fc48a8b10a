"""People's walks through the demo, in real Chromium."""

import re

import pytest
from playwright.sync_api import expect

from tests.pipeline import Store
from tests.real.browser import settled, site, visit

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with site("demo", log=tmp_path_factory.mktemp("demo") / "log") as url:
        yield url


def says(*parts):
    return re.compile(".*".join(map(re.escape, parts)), re.S)


def test_the_overview_is_the_morning_review_and_leads_to_each_answer(page, demo):
    visit(page, demo)
    expect(page.locator("#standing")).to_have_text(says("This is a recording of real Hadoop and Spark"))
    expect(page.locator("#late")).to_contain_text(
        says("missed", "export_ledger", "regressed", "daily_revenue", "15s → 1m 48s")
    )
    expect(page.locator("#waste li").first).to_contain_text("daily_revenue")
    assert (
        page.locator("#signatures li, #alerts li, #latest li, #leaks li").filter(has_not=page.locator("time")).count()
        == 0
    )

    page.locator("#signatures").get_by_role("link", name="A service could not be reached: 3 apps of 3 jobs").click()
    expect(page.locator("#groups")).to_contain_text(
        says("Who", "alice", "Which jobs", "churn_scores", "Where", "localhost")
    )
    expect(page.locator("#list tbody tr")).to_have_count(3)
    page.goto(f"{demo}/failures?user=alice")
    page.get_by_role("link", name="ConnectionRefusedError").click()
    expect(page.locator("#list tbody tr")).to_have_count(1)
    page.goto(demo)
    page.locator("#late").get_by_role("link", name="daily_revenue").click()
    expect(page.locator("#advice")).to_contain_text(says("3.4 GB", "896 MB", "spark.executor.memory=512m"))
    expect(page.locator("#use .legendtext")).to_have_text(["used", "requested, and not used"])
    expect(page.locator("#list tbody tr")).to_have_count(6)


def test_from_an_alert_to_its_cause_and_a_bundle(page, demo, tmp_path):
    page.goto(f"{demo}/alerts")
    page.get_by_role("link", name=re.compile("^build-index failed")).click()
    expect(page.locator(".verdict")).to_contain_text(
        says("failed", "Went over its memory limit", "'PHYSICAL' memory", "What to try")
    )
    expect(page.locator("#used")).to_contain_text("397%")
    with page.expect_download() as saved:
        page.get_by_role("link", name="as it is").click()
    saved.value.save_as(tmp_path / "bundle.db")
    assert Store(tmp_path / "bundle.db").ask("apps", "--name", "build-index")[0]["cause"] == "physical_memory"


def test_from_a_leak_to_its_evidence_and_back_to_that_instant(page, demo):
    page.goto(demo)
    page.locator("#leaks").get_by_role("link", name="stream-clicks").first.click()
    expect(page.locator(".leak:target")).to_contain_text("lists it as RUNNING, though its app is FAILED")
    page.locator(".leak:target time").click()
    expect(page.locator(".side")).to_contain_text(re.compile(r"LOST\s+1 node"))
    expect(page.locator(".row[data-kind=node] .bar[data-state=LOST]")).to_be_visible()


def test_the_cursor_shows_the_past_and_the_address_restores_it(page, demo):
    page.goto(f"{demo}/timeline")
    page.locator(".row", has_text="train-model").locator(".fold").click()
    expect(page.locator(".row[data-kind=attempt]")).to_have_count(2)
    page.locator(".bar[data-state=DRAINING]").click()
    expect(page.locator(".side li", has_text="explore-clicks")).to_contain_text("RUNNING")
    left = page.locator(".cursor").bounding_box()["x"]
    page.mouse.move(left, 400)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page).to_have_url(re.compile(r"since=\d+"))
    assert abs(page.locator(".cursor").bounding_box()["x"] - left) < 3
    settled(page)
    shown = page.locator(".side").inner_text(), page.locator(".axis").inner_text()

    page.goto(page.url)
    expect(page.locator(".row[data-kind=attempt]")).to_have_count(2)
    expect(page.locator(".side")).to_contain_text("Live apps")
    assert (page.locator(".side").inner_text(), page.locator(".axis").inner_text()) == shown


def test_a_range_chosen_by_keyboard_shows_a_failure_as_one(page, demo):
    visit(page, f"{demo}/timeline")
    page.locator(".row").first.focus()
    for key in ["ArrowDown", "Enter"] + ["Shift+ArrowRight"] * 20:
        page.keyboard.press(key)
    expect(page.locator(".row[data-kind=attempt]")).to_have_count(1)
    # YARN's own state for this app is FINISHED.
    ending = page.locator(".side li", has_text="export_ledger").filter(
        has_text="Failed: A service could not be reached"
    )
    expect(ending.locator(".status")).to_have_text("failed")


def test_a_queue_shows_its_limits_users_and_changes(page, demo):
    visit(page, f"{demo}/queues/root.etl.adhoc")
    expect(page.locator("#limits")).to_contain_text(says("Capacity", "45%", "User limit factor", "3"))
    expect(page.locator("#users")).to_contain_text("carol")
    expect(page.locator("#changes")).to_contain_text("capacity 30 → 45")
    expect(page.locator("#history")).to_contain_text(says("DRAINING → STOPPED", "Capacity 30 → 45"))


def test_usage_has_teams_prices_and_waste(page, demo):
    visit(page, f"{demo}/usage?by=team")
    expect(page.locator("thead")).to_contain_text(says("Team", "Unused", "Cost"))
    page.locator("tr", has_text="analytics").get_by_role("link").first.click()
    assert set(page.locator("td[data-title=User]").all_inner_texts()) == {"alice", "bob"}
    page.goto(f"{demo}/charges?part=leaked")
    export = page.get_by_role("link", name="JSON").evaluate("link => link.href")
    assert (
        [row["name"] for row in page.request.get(export).json()]
        == page.locator("td .lead").all_inner_texts()
        == ["stream-clicks"]
    )


def test_a_rule_shows_its_health_and_is_tried_on_the_past(page, demo):
    page.goto(f"{demo}/rules")
    expect(page.locator("tr", has_text="Host fails many apps")).to_contain_text(
        "Containers of 5 apps failed on one host within 15m"
    )
    row = page.locator("tr", has_text="App failed")
    expect(row.locator("td")).to_contain_text(["App failed", "on", "6"])
    row.get_by_role("link", name="Backtest").click()
    expect(page.locator("#list tbody tr")).to_have_count(6)
    page.goto(f"{demo}/rules/job_deadline")
    expect(page.locator("#problem")).to_contain_text("say which job and by when")


def test_the_search_box_takes_whatever_is_pasted(page, demo):
    app = page.request.get(f"{demo}/api/v1/apps?name=train").json()[0]["id"]
    pasted = f"http://nm:8042/node/containerlogs/{app.replace('application', 'container')}_01_000001/alice"
    page.goto(demo)
    for typed, heading, rows in [
        (pasted, app, None),
        ("localhost", "localhost", None),
        (" bob ", "Apps", 2),
        ("clicks", "Apps", 3),
    ]:
        page.keyboard.press("/")
        page.get_by_role("searchbox", name="Search").fill(typed)
        with page.expect_navigation():
            page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(heading)
        assert rows in (None, page.locator("tbody tr").count())


def test_silences_are_previewed_planned_and_ended_one_at_a_time(page, demo):
    dialog, silences = page.locator("dialog"), page.locator("#silences tbody tr")
    page.goto(f"{demo}/nodes/localhost")
    page.get_by_role("button", name="Silence this host").click()
    expect(dialog).to_contain_text(says("It covers 5 firing alerts", "build-index"))  # Its master crashed there.
    dialog.get_by_label("From").fill("2099-01-01 22:00")
    dialog.get_by_role("button", name="Silence").click()
    expect(silences).to_contain_text([says("to come", "host localhost", "2099-01-01 22:00:00")])

    lost = page.locator("#list tr", has_text="is lost")
    expect(lost).to_contain_text("critical")
    for leave in (lambda: page.keyboard.press("Escape"), dialog.get_by_role("button", name="Cancel").click):
        lost.get_by_role("button", name="Silence").click()
        expect(dialog.get_by_label("Because")).to_have_value("")
        dialog.get_by_label("Because").fill("a slip")
        leave()
    lost.get_by_role("button", name="Silence").click()
    dialog.get_by_label("For").fill("a while")
    dialog.get_by_role("button", name="Silence").click()
    expect(dialog.get_by_role("alert")).to_contain_text("Not saved. 'a while' is not a duration")
    dialog.get_by_label("For").fill("1h")
    dialog.get_by_role("button", name="Silence").click()
    expect(lost).to_contain_text("silenced")

    silences.first.get_by_role("button", name="End").hover()
    page.mouse.down(), page.mouse.up()
    expect(lost).to_contain_text("critical")
    silences.first.get_by_role("button", name="End").hover()
    page.mouse.down(click_count=2), page.mouse.up(click_count=2)
    page.reload()
    expect(silences).to_have_count(1)


def test_the_zone_can_be_switched(page, demo):
    page.goto(f"{demo}/nodes")
    before = page.locator("td time").first.inner_text()
    page.get_by_label("Time zone").select_option("Asia/Tokyo")
    expect(page.locator("td time").first).to_contain_text(f"{(int(before[11:13]) + 9) % 24:02d}{before[13:]}")
    assert "tz=Asia%2FTokyo" in page.url
