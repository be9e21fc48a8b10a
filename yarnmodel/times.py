"""Times and durations, as people type and read them. Inside, both are milliseconds."""

import re
from datetime import UTC, date, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Final

_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)
_PLAIN_EPOCH: Final = _EPOCH.replace(tzinfo=None)  # Arithmetic on this is quicker than a zone.
_MILLISECOND: Final = timedelta(milliseconds=1)
_LAST: Final = 250_000_000_000_000
_UNITS: Final = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 1),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1_000),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60_000),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3_600_000),
    **dict.fromkeys(("d", "day", "days"), 86_400_000),
    **dict.fromkeys(("w", "week", "weeks"), 604_800_000),
}
_PART: Final = r"([0-9]{1,12}(?:\.[0-9]{1,9})?|\.[0-9]{1,9})\s*([A-Za-z]++)\s*"


def parse_duration(text: str) -> int:
    parts = re.findall(_PART, text) if re.fullmatch(f"(?:{_PART})+", text.strip()) else []
    if not parts or any(unit == "M" or unit.lower() not in _UNITS for _, unit in parts):
        raise ValueError(f"{text!r} is not a duration. Write it with a unit, like 0.5s, 15m, 2h or 30d")
    return min(round(sum(float(number) * _UNITS[unit.lower()] for number, unit in parts)), _LAST)


def parse_time(text: str, now: int, zone: tzinfo | None = None, after: int | None = None) -> int:
    """A time with no offset is in `zone`, or else in this machine's.

    One with no date is the last such time or, given `after`, the first after that. A month or a week is its start.
    """
    text = " ".join(text.split())
    if text.lower() == "now":
        return now
    if is_time_of_day(text):
        day, step = _day_of(now if after is None else after, zone), timedelta(days=-1 if after is None else 1)
        clock = re.sub(r"^(\d):", r"0\1:", text)
        found = parse_time(f"{day} {clock}", now, zone)
        return (
            found
            if (found <= now if after is None else found > after)
            else parse_time(f"{day + step} {clock}", now, zone)
        )
    if first_day := _first_day(text.lower(), _day_of(now, zone)):
        text = first_day
    if text.lower().endswith("ago"):
        return max(now - parse_duration(text[:-3]), 0)
    if re.fullmatch("[0-9]+", text):
        if text != "0" and not (12 <= len(text) <= 15 and int(text) < _LAST):
            raise ValueError(
                f"{text} is not a time in epoch milliseconds. Add 000 to seconds; write a date as 2026-12-31"
            )
        return int(text)
    try:
        moment = datetime.fromisoformat(text.upper().replace(" UTC", "Z"))
        readings = {
            (moment.replace(fold=fold, tzinfo=moment.tzinfo or zone).astimezone(UTC) - _EPOCH)
            // timedelta(milliseconds=1)
            for fold in (0, 1)
        }
    except (ValueError, OverflowError, OSError):
        forms = "2026-12-31T14:00:00Z, '2026-12-31 14:00' (local), 08:52, 2026-12, 'last month' or '2h ago'"
        raise ValueError(f"{text!r} is not a time. Write it like {forms}") from None
    if len(readings) > 1:
        raise ValueError(f"The clocks changed at {text}, so it is not one instant. Add its offset, like +01:00")
    return min(max(readings.pop(), 0), _LAST)


def is_time_of_day(text: str) -> bool:
    return bool(re.fullmatch(r"([01]?[0-9]|2[0-3])(:[0-5][0-9]){1,2}", text.strip()))


def is_zoned(text: str) -> bool:
    """Whether the instant that this names can depend on the time zone."""
    return not re.fullmatch(r"(?i)[0-9]+|now|.*(ago|z)", text.strip())


def _day_of(at: int, zone: tzinfo | None) -> date:
    return (_EPOCH + _MILLISECOND * at).astimezone(zone).date()


def _first_day(text: str, today: date) -> str | None:
    if re.fullmatch(r"[0-9]{4}-(0[1-9]|1[0-2])", text):
        return f"{text}-01"
    monday, first, day = today - timedelta(days=today.weekday()), today.replace(day=1), timedelta(days=1)
    named = {"today": today, "yesterday": today - day, "this week": monday, "last week": monday - 7 * day}
    named |= {"this month": first, "last month": (first - day).replace(day=1)}
    named |= {"this year": date(today.year, 1, 1), "last year": date(today.year - 1, 1, 1)}
    return named[text].isoformat() if text in named else None


@lru_cache(maxsize=1024)  # The events of one poll share their times.
def rfc3339(at: int) -> str:
    return (_PLAIN_EPOCH + _MILLISECOND * at).isoformat("T", "milliseconds") + "Z"


def local(at: int, form: str = "%Y-%m-%d %H:%M:%S", zone: tzinfo | None = None) -> str:
    return (_EPOCH + timedelta(milliseconds=at)).astimezone(zone).strftime(form)


def duration(ms: int) -> str:
    seconds = max(ms, 0) / 1000
    if seconds < 9.95:
        return f"{seconds:.1f}s"
    minutes, seconds = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days or hours:
        return f"{days}d {hours}h" if days else f"{hours}h {minutes}m"
    return f"{minutes}m {seconds}s" if minutes else f"{seconds}s"


def parse_zone(text: str) -> tzinfo:
    from zoneinfo import ZoneInfo

    try:
        return ZoneInfo(text.upper() if text.lower() == "utc" else text)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{text!r} is not a time zone. Write it like Europe/Berlin or UTC") from None
