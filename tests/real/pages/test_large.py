"""The pages on the benchmark workload, with two clusters, on the night when Europe's clocks go back."""

import csv
import io
import re
from contextlib import closing
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect

from benchmarks.workload import HOUR_MS, QUEUES, Workload
from collectors.push.entities import reports
from migrations import open_store
from store.writer import Writer
from streams.derive import derive
from tests import pushes
from tests.pipeline import Store, ms
from tests.real.browser import parameters, settled, site, visit
from yarnmodel.observations import Answered, ContainersRead, NodesRead, QueuesRead, ReportsRead

pytestmark = pytest.mark.real

CHANGE = 1_792_890_000_000  # 2026-10-25T01:00:00Z, when 03:00 in Berlin becomes 02:00.
BEGAN, LASTING = CHANGE - 300_000, 600_000
WINDOW = f"since={BEGAN}&until={BEGAN + LASTING}"
EAST = Workload(150, LASTING, BEGAN, nodes=130, giant=3_000, most=100)
WEST = Workload(40, LASTING, BEGAN + 1, nodes=3, most=20, seed=2)
GIANT, FLAPPING, BLIND = EAST.apps[0], QUEUES[0], "worker0100.example.com"
LONG_NAME = "x" * 300
LONG, REFUSED, MOVED = (f"application_{BEGAN}_900{number}" for number in range(3))


def special(at):
    """A long job that has just failed, an app that was refused, and one that was moved."""
    master = pushes.container_id(LONG, 1)
    return [
        *(
            pushes.created(LONG, BEGAN - 20 * HOUR_MS, NAME=LONG_NAME, QUEUE=QUEUES[1]),
            pushes.allocated(master, BEGAN, BLIND),
        ),
        *(pushes.completed(master, at, 137, host=BLIND), pushes.finished(LONG, at, final="FAILED", memory=10**6)),
        *(
            pushes.created(REFUSED, CHANGE, NAME="lost soul", QUEUE="nowhere"),
            pushes.finished(REFUSED, CHANGE + 9, "FAILED"),
        ),
        *(pushes.created(MOVED, BEGAN, NAME="wanderer", QUEUE=QUEUES[2]), pushes.updated(MOVED, CHANGE, QUEUES[3])),
        pushes.finished(MOVED, BEGAN + LASTING - 9_000, memory=10**8),
    ]


def in_the_east(observation):
    """One queue is stopped at every other poll, one NodeManager is unread for a while, and one host has two."""
    at, reads = observation.reads[0].at, []
    for read in observation.reads:
        if isinstance(read, QueuesRead) and at // 5_000 % 2:
            read = replace(
                read, rows=[replace(row, state="STOPPED") if row.id == FLAPPING else row for row in read.rows]
            )
        if isinstance(read, NodesRead):
            second = replace(read.rows[0], id="worker0000.example.com:9041", address="worker0000.example.com:9042")
            read = replace(read, rows=[*read.rows, second], active=read.active | {second.id: second.address})
        reads.append(read)
    stamp = {"began": at, "at": at, "interval": 5_000}
    if not CHANGE < at < CHANGE + 60_000:
        reads.append(ContainersRead(source=f"nm:{BLIND}:8042", **stamp, rows=[], complete=True))
    if at == BEGAN + LASTING:
        reads += [Answered(source="push", **stamp), ReportsRead(source="push", **stamp, rows=reports(special(at))[0])]
    return replace(observation, cluster="east", reads=reads)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    folder = tmp_path_factory.mktemp("large")
    with closing(open_store(str(folder / "db"), create=True)) as database:
        writer = Writer(database, derive)
        writer.apply(list(map(in_the_east, EAST.observations(to_the_end=False))))
        writer.apply([replace(each, cluster="west") for each in WEST.observations(to_the_end=False)])
    with site("serve", "--db", folder / "db", "--cluster", "west", log=folder / "log") as url:
        store = Store(folder / "db")
        yield SimpleNamespace(
            url=url, east=lambda path: f"{url}/{path}{'&' if '?' in path else '?'}cluster=east", ask=store.ask
        )


def exported(page, within="#list"):
    link = page.locator(within).get_by_role("link", name="CSV", exact=True)
    return list(csv.DictReader(io.StringIO(page.request.get(link.evaluate("link => link.href")).text())))


def test_a_page_its_links_and_its_export_are_of_one_view(page, large):
    visit(page, f"{large.url}/usage?type=TEZ&per=month")
    assert (page.get_by_label("Cluster", exact=True).input_value(), parameters(page.url)["cluster"]) == ("west", "west")
    rows, wanted = exported(page), large.ask("usage", "--cluster", "west", "--type", "TEZ", "--until", BEGAN + LASTING)
    assert (
        [row["user"] for row in rows]
        == [row["user"] for row in wanted]
        == page.locator("tbody td:first-child").all_inner_texts()
    )
    assert {row["since"] for row in rows} == {"2026-10-01T00:00:00.000Z"}

    page.goto(large.east("queues/none"))
    page.get_by_role("link", name="overview", exact=True).click()
    expect(page.get_by_label("Cluster", exact=True)).to_have_value("east")
    for typed, heading in ((WEST.apps[0].id, WEST.apps[0].name), (BLIND, BLIND)):  # Each is in the other cluster.
        page.get_by_role("searchbox", name="Search").fill(typed)
        page.keyboard.press("Enter")
        expect(page.locator("h1")).to_contain_text(heading)


def test_the_apps_behind_a_figure_add_up_to_it(page, large):
    half = ("--since", BEGAN, "--until", CHANGE - 100_000)
    (row,) = (
        row for row in large.ask("usage", "--cluster", "east", "--by", "queue", *half) if row["queue"] == QUEUES[2]
    )
    page.goto(large.east(f"usage?by=queue&since={half[1]}&until={half[3]}"))
    figure = page.locator("tr", has_text=QUEUES[2]).get_by_role("link").first
    shown = figure.inner_text()
    figure.click()
    expect(page.locator("h1")).to_contain_text(f"behind {shown} GB-hours")
    expect(page.locator("tbody tr").first).to_contain_text("wanderer")  # It has moved on since.
    shares = page.locator("[data-mb-seconds]").evaluate_all(
        "cells => cells.map(cell => Number(cell.dataset.mbSeconds))"
    )
    assert sum(shares) == row["memory_mb_seconds"]


def test_the_latest_failure_is_the_one_that_ended_last_and_a_refused_app_has_a_row(page, large):
    page.goto(large.east(""))
    expect(page.locator("#latest li").first).to_contain_text(LONG_NAME)
    count = page.locator("#signatures .count").inner_text()
    page.locator("#signatures h2 a").click()
    expect(page.locator(".foot")).to_contain_text(f"with {count} failures in all")
    visit(page, large.east(f"timeline?{WINDOW}"))
    expect(page.locator(".row", has_text="lost soul").locator(".ending")).to_have_text("failed")


def test_a_range_lists_its_events_in_order_and_its_failures_apart(page, large):
    retried = next(app for app in EAST.apps if app.retried)
    page.goto(large.east(f"timeline?{WINDOW}&at={retried.launched_at}&to={retried.launched_at + 11_000}"))
    expect(page.locator("#happened")).to_contain_text(
        re.compile("RUNNING → STOPPED.*STOPPED → RUNNING|STOPPED → RUNNING.*RUNNING → STOPPED", re.S)
    )
    expect(page.locator("#happened")).to_contain_text("Attempt 2 started")
    times = page.locator("#happened li time").evaluate_all("times => times.map(time => time.dateTime)")
    assert times == sorted(times)
    page.get_by_role("link", name="Only failures").click()
    expect(page.locator("#happened li:not(.failure)")).to_have_count(0)
    expect(page.locator("#happened")).to_contain_text(
        re.compile("Attempt 1 failed.*|Container 1 ended on .* with exit code 1")
    )


def test_the_future_is_not_reported_as_fact(page, large):
    page.goto(large.east("timeline?at=4000000000000"))
    expect(page.locator(".side")).to_have_text(
        re.compile(r"^\s*2096-\S+ \S+ is in the future. Nothing is known of it yet.\s*$")
    )
    expect(page.locator(".future")).to_be_visible()


def test_the_hour_that_the_clocks_repeat_and_the_days_after_it(page, large):
    visit(page, large.east(f"timeline?tz=Europe/Berlin&since={CHANGE - HOUR_MS}&until={CHANGE + HOUR_MS}"))
    assert {"02:30 +02:00", "02:30 +01:00"} <= set(page.locator(".tick").all_inner_texts())
    since = CHANGE - 48 * HOUR_MS
    visit(page, large.east(f"timeline?tz=Europe/Berlin&since={since}&until={since + 120 * HOUR_MS}"))
    assert page.locator(".tick").all_inner_texts() == [f"2026-10-{day}" for day in range(24, 29)]
    left = page.locator(".tick").nth(2).evaluate("tick => parseFloat(tick.style.left)")
    assert round(since + left * 1.2 * HOUR_MS, -5) == CHANGE + 22 * HOUR_MS


def test_usage_opens_in_the_readers_zone_on_the_window_that_it_hints_at(browser, large):
    with closing(browser.new_context(timezone_id="Asia/Tokyo")) as context:
        page = context.new_page()
        page.goto(f"{large.url}/usage?per=day")
        expect(page.locator("td[data-title=From]").first).to_have_text("2026-10-25 00:00:00")
        assert page.get_by_label("Since").get_attribute("placeholder") == "30d ago"
        expect(page.locator("h1")).to_contain_text("From 2026-09-25 10:05:00 to 2026-10-25 10:05:00")


def test_every_node_can_be_reached_and_filtered(page, large):
    nodes = page.locator(".row[data-kind=node]")
    visit(page, large.east(f"timeline?by=node&{WINDOW}"))
    expect(nodes).to_have_text([re.compile(BLIND)])  # It is in trouble, and the others come in blocks.
    expect(nodes.locator(".gap")).to_have_count(1)
    page.locator(".row[data-kind=group]").last.locator(".fold").click()
    ran = large.ask("containers", "--cluster", "east", "--node", "worker0128", "--app", GIANT.id)
    longest, track = (
        max(ran, key=lambda row: ms(row["finished_at"] or row["started_at"]) - ms(row["started_at"])),
        nodes.filter(has_text="worker0128").locator(".track"),
    )
    middle = (ms(longest["started_at"]) + ms(longest["finished_at"])) / 2
    track.click(position={"x": track.bounding_box()["width"] * (middle - BEGAN) / LASTING, "y": 10})
    expect(page.locator("#ran")).to_contain_text(re.compile(rf"{GIANT.name}.*{GIANT.user}", re.S))

    page.get_by_label("Filter").fill("worker012")
    expect(nodes).to_have_count(10)
    for label, typed in (("Filter", "xxxx"), ("Filter", pushes.container_id(LONG, 1)), ("User", "alice")):
        page.get_by_label("Filter").fill("")
        page.get_by_label(label, exact=True).fill(typed)
        expect(page.locator(".row[data-kind=container]")).to_have_text([re.compile("xxx.*alice")])
    page.get_by_label("User").fill("ali")
    expect(page.locator(".rows")).to_have_text(re.compile("Nothing in this time fits the filters"))


def test_a_big_app_is_a_density_that_opens_into_rows(page, large):
    counts, rows = (
        large.ask("app", GIANT.id, "--cluster", "east")["container_counts"],
        page.locator(".row[data-kind=container]"),
    )
    visit(page, large.east(f"apps/{GIANT.id}"))
    expect(page.locator(".row[data-kind=density]")).to_contain_text(f"All {sum(counts.values()):,} containers")
    bad = sum(counts.get(ending, 0) for ending in ("failed", "killed", "preempted", "node_lost"))
    expect(page.locator(".row[data-kind=app] .troubled")).to_have_text(f"✕ {bad}")
    page.get_by_role("button", name="Show 160 of").click()
    expect(rows).to_have_count(200)
    page.locator(".row[data-kind=more]").get_by_role("link", name="list").click()
    assert len(exported(page)) == sum(counts.values())
    page.go_back()
    page.get_by_label("How containers ended").select_option("preempted")
    expect(rows.locator(".ending")).to_have_text(["preempted"] * counts["preempted"])


def test_a_history_goes_on_and_follows_the_chosen_time(page, large):
    page.goto(large.east(f"queues/{FLAPPING}"))
    expect(page.locator("#history .foot")).to_contain_text("1 to 50 of 120 events")
    page.locator("#history").get_by_role("link", name="Next").click()
    expect(page.locator("#history .foot")).to_contain_text("51 to 100")
    page.goto(large.east(f"queues/{FLAPPING}?since={CHANGE}&until={CHANGE + 20_000}"))
    expect(page.locator("#history tbody tr")).to_have_count(4)


def test_lists_have_totals_and_exports_have_every_row(page, large):
    apps = large.ask("apps", "--cluster", "east")
    page.goto(large.east("apps"))
    total = sum(app["memory_mb_seconds"] or 0 for app in apps) / 1024 / 3600
    expect(page.locator(".foot")).to_contain_text(f"1 to 50 of {len(apps)} apps, allocated {total:,.0f} GB-hours")
    assert [row["id"] for row in exported(page)] == [app["id"] for app in apps]
    events = page.request.get(f"{large.url}/api/v1/events?limit=all").json()
    assert (len(events) > 10_000, events == large.ask("events")) == (True, True)


def test_a_hosts_chart_covers_all_its_node_managers(page, large):
    visit(page, large.east("nodes/worker0000"))
    expect(page.locator(".legendtext")).to_contain_text(["worker0000.example.com:8041", "worker0000.example.com:9041"])
    assert page.evaluate("document.getElementById('chart').data.find(each => each.name === 'capacity').y.at(-1)") == 128


def test_back_undoes_a_move_and_an_instant_can_be_typed(page, large):
    def window():
        return [int(parameters(page.url)[name]) for name in ("since", "until")]

    visit(page, large.east(f"timeline?since={BEGAN}&until={BEGAN + 599_999}&at={BEGAN + 77}"))
    first, ticks = window(), page.locator(".tick").all_inner_texts()
    for name in ["Zoom in"] * 5 + ["Zoom out"] * 5:
        page.get_by_role("button", name=name).click()
    assert window() == first
    page.mouse.move(800, 400), page.mouse.down(), page.mouse.move(500, 400, steps=6), page.mouse.up()
    assert window() != first
    page.go_back()
    expect(page.locator(".tick")).to_have_text(ticks)

    page.get_by_label("Go to an instant").fill(" 2026-10-25 01:02 ")
    page.keyboard.press("Enter")
    expect(page.locator("#then h2").first).to_have_text("At 2026-10-25 01:02:00")


def test_a_filter_leaves_the_open_queue_open(page, large):
    visit(page, large.east(f"timeline?{WINDOW}"))
    queue = page.locator(f".row[data-key='{QUEUES[1]}']")
    queue.locator(".fold").click()
    expect(queue).to_have_attribute("aria-expanded", "true")
    page.get_by_label("Filter").fill("xxxx")
    expect(page.locator(".row[data-kind=app]")).to_have_text([re.compile(LONG_NAME)])


def test_a_wrong_filter_keeps_the_form_and_speaks_its_words(page, large):
    page.goto(large.east("apps"))
    page.get_by_label("User").fill(" alice ")
    page.get_by_label("Since").fill("whenever")
    page.keyboard.press("Enter")
    expect(page.locator("#problem")).to_contain_text("Since: 'whenever' is not a time")
    expect(page.get_by_label("Since")).to_be_focused()
    page.get_by_label("Since").fill("2026-10")
    page.keyboard.press("Enter")
    expect(page.locator("tbody tr")).to_have_count(3)


def test_every_page_works_under_a_prefix_and_nothing_is_off_a_phones_screen(page, large):
    def proxy(route):
        path = route.request.url.removeprefix(large.url)
        assert path.startswith("/yarn/line/"), path
        route.fulfill(response=route.fetch(url=large.url + path.removeprefix("/yarn/line"), max_redirects=0))

    page.route("**/*", proxy)
    page.set_viewport_size({"width": 390, "height": 800})
    signature = next(
        filter(None, (row["signature"] for row in large.ask("failures", "--by", "signature", "--cluster", "east")))
    )
    for path in (
        *(
            "?",
            "timeline?",
            "apps?",
            f"apps/{LONG}?",
            "containers?ending=failed",
            "failures?",
            f"signature?signature={signature}",
        ),
        *(f"queues/{QUEUES[1]}?", "nodes?", f"nodes/{BLIND}?", "services?", "usage?by=job", "charges?", "jobs?"),
        *(f"job?job={LONG_NAME[:200]}", "leaks?", "alerts?", "rules?", "rules/app_failed?", "apps?since=never"),
    ):
        page.goto(f"{large.url}/yarn/line/{path}&cluster=east&tz=UTC")
        settled(page)
        assert page.locator("#problem").count() == ("never" in path), path
        links = page.eval_on_selector_all("a:not([rel~=noopener])", "links => links.map(link => link.pathname)")
        assert all(link.startswith("/yarn/line/") for link in links), path
        widest = page.eval_on_selector_all(
            "html, td, dd, main button", "all => Math.max(...all.map(each => each.getBoundingClientRect().right))"
        )
        assert max(widest, page.evaluate("document.documentElement.scrollWidth")) <= 390, path
    page.unroute_all(behavior="ignoreErrors")
