import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from store.reading.filters import read_filters
from yarnmodel.times import duration, parse_duration, parse_time, rfc3339

NOW = 1_798_725_600_000  # 2026-12-31T14:00:00Z


@pytest.fixture
def berlin(monkeypatch):
    monkeypatch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
    time.tzset()


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("2026-12-31T14:00:00.250Z", "2026-12-31T14:00:00.250Z"),
        ("2026-12-31 14:00+05:30", "2026-12-31T08:30:00.000Z"),
        ("2026-12-31 14:00 UTC", "2026-12-31T14:00:00.000Z"),
        ("2026-12-31 14:00", "2026-12-31T13:00:00.000Z"),
        ("2026-12-31 14:00:01,500", "2026-12-31T13:00:01.500Z"),
        ("2026-07-01", "2026-06-30T22:00:00.000Z"),
        ("yesterday", "2026-12-29T23:00:00.000Z"),
        (str(NOW), "2026-12-31T14:00:00.000Z"),
        ("2h ago", "2026-12-31T12:00:00.000Z"),
        (" 1 hour 30 minutes ago", "2026-12-31T12:30:00.000Z"),
    ],
)
def test_a_time_is_read_as_people_type_it(berlin, typed, meant):
    assert rfc3339(parse_time(typed, NOW)) == meant


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("1798725600", "Add 000"),
        ("01/02/2026", "Write it like"),
        ("2026-10-25 02:30", "Add its offset"),
        ("2026-03-29 02:30", "Add its offset"),
        ("3M ago", "with a unit"),
    ],
)
def test_an_ambiguous_time_is_refused(berlin, typed, advice):
    with pytest.raises(ValueError, match=advice):
        parse_time(typed, NOW)


@given(st.integers(0, 250_000_000_000_000))
def test_a_time_that_we_print_can_be_typed_back(at):
    assert parse_time(rfc3339(at), NOW) == at


def test_durations_are_read_and_written():
    assert [parse_duration(text) for text in ("0.5s", "15m", "30d", "1h30m")] == [
        500,
        900_000,
        2_592_000_000,
        5_400_000,
    ]
    assert [duration(ms) for ms in (700, 59_600, 3_725_000, 90_000_000)] == ["0.7s", "1m 0s", "1h 2m", "1d 1h"]


@pytest.mark.parametrize(
    ("given", "window"),
    [
        ({"since": " 08:52 "}, ["2027-01-06T07:52", None]),
        ({"since": "9:30:15"}, ["2027-01-05T08:30", None]),
        ({"since": "22:00", "until": "23:30"}, ["2027-01-05T21:00", "2027-01-05T22:30"]),
        ({"since": "08:00", "until": "17:00"}, ["2027-01-06T07:00", "2027-01-06T16:00"]),
        ({"since": "2026-12", "until": "this  Month"}, ["2026-11-30T23:00", "2026-12-31T23:00"]),
        ({"since": "last month", "until": "this week"}, ["2026-11-30T23:00", "2027-01-03T23:00"]),
    ],
)
def test_a_time_of_day_a_month_and_a_week_are_read_as_people_mean_them(given, window):
    nine_in_berlin = 1_799_222_400_000
    filters = read_filters(["since", "until", "tz"], given | {"tz": "Europe/Berlin"}, nine_in_berlin)
    assert [at and rfc3339(at)[:16] for at in filters.window] == window
