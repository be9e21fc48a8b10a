"""The filters that several queries share, and how each is read from text."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from datetime import tzinfo
from typing import Any, Final, NamedTuple

from yarnmodel.causes import BLAMES
from yarnmodel.errors import FilterError
from yarnmodel.ids import Kind, app_id_in
from yarnmodel.states import OUTCOMES
from yarnmodel.times import is_time_of_day, parse_duration, parse_time, parse_zone

END_OF_TIME: Final = 2**60
"""A window that begins here holds only what is live."""
_LONGEST_VALUE: Final = 2_000


class Filter(NamedTuple):
    name: str
    metavar: str
    """The placeholder for its value in --help. A switch has none."""
    help: str
    parse: Callable[[str], Any] = str
    """Raises ValueError with what is wrong."""


def switch(name: str, help: str) -> Filter:
    def parse(text: str) -> bool:
        if text.lower() not in ("true", "false", "1", "0"):
            raise ValueError("it must be true or false")
        return text.lower() in ("true", "1")

    return Filter(name, "", help, parse)


def any_of(name: str, help: str, choices: Sequence[str] = ()) -> Filter:
    def parse(text: str) -> tuple[str, ...]:
        words = tuple(text.lower().replace(",", " ").split())
        for word in words:
            if choices and word not in choices:
                raise ValueError(f"{word!r} is not one of: {', '.join(choices)}")
        return words

    return Filter(name, name.upper(), f"{help}; separate several with commas", parse)


def _period(text: str) -> str | int:
    if text.lower() in ("hour", "day", "month"):
        return text.lower()
    try:
        return max(parse_duration(text), 1000)
    except ValueError:
        raise ValueError("it must be hour, day, month, or a duration like 5m") from None


def _app(text: str) -> str:
    try:
        return app_id_in(text)
    except ValueError as error:
        raise ValueError(f"{error}. To find an app by name, search the list of apps") from None


def _shared(declared: Filter, default: Any = None) -> Any:
    return field(default=default, metadata={"filter": declared})


@dataclass(frozen=True, kw_only=True)
class Filters:
    now: int
    at: int | None = _shared(Filter("at", "TIME", "what was live at this time, in the state it had then"))
    since: int | None = _shared(Filter("since", "TIME", "from this time, like '2h ago' or '2026-12-31 14:00'"))
    until: int | None = _shared(Filter("until", "TIME", "up to, and not including, this time"))
    user: str | None = _shared(Filter("user", "USER", "of this user"))
    queue: str | None = _shared(Filter("queue", "QUEUE", "this queue and those below it"))
    type: str | None = _shared(Filter("type", "TYPE", "of this type, like SPARK"))
    tag: str | None = _shared(Filter("tag", "TAG", "with this tag"))
    job: str | None = _shared(Filter("job", "JOB", "that are runs of this job"))
    name: str | None = _shared(Filter("name", "TEXT", "with this text in the name"))
    search: str | None = _shared(
        Filter(
            "search", "TEXT", "with this text in the id, name, user, queue, tags, diagnostics, cause line or kept logs"
        )
    )
    node: str | None = _shared(Filter("node", "HOST", "on this host"))
    app: str | None = _shared(Filter("app", "ID", "belonging to this app", _app))
    state: tuple[str, ...] = _shared(any_of("state", "in this state, like RUNNING"), ())
    outcome: tuple[str, ...] = _shared(any_of("outcome", ", ".join(OUTCOMES), OUTCOMES), ())
    cause: tuple[str, ...] = _shared(any_of("cause", "failed or killed for this cause, like physical_memory"), ())
    blame: tuple[str, ...] = _shared(any_of("blame", f"whose fault it was: {', '.join(BLAMES)}", BLAMES), ())
    signature: str | None = _shared(Filter("signature", "TEXT", "with this text in the failure's signature"))
    exact_signature: str | None = _shared(Filter("exact_signature", "TEXT", "with this whole signature, or (none)"))
    cause_line: str | None = _shared(Filter("cause_line", "TEXT", "with this text in the line that decided the cause"))
    kind: tuple[str, ...] = _shared(any_of("kind", ", ".join(Kind), [*Kind]), ())
    per: str | int | None = _shared(
        Filter("per", "PERIOD", "a row for each hour, day, month, or duration like 5m", _period)
    )
    tz: tzinfo | None = _shared(
        Filter("tz", "ZONE", "the time zone of the periods and of typed times, like Europe/Berlin", parse_zone)
    )
    all: bool = _shared(switch("all", "also those that are over"), False)
    own: Mapping[str, Any] = field(default_factory=dict)
    """The values of the filters that one query alone has. It gets them as keyword arguments."""

    def set(self, **values: Any) -> "Filters":
        """A copy with these filters set, whether they are shared or a query's own."""
        own = {name: values.pop(name) for name in values.keys() - SHARED.keys()}
        return replace(self, own={**self.own, **own}, **values)

    @property
    def window(self) -> tuple[int | None, int | None]:
        return (self.since, self.until) if self.at is None else (self.at, self.at + 1)


SHARED: Final[dict[str, Filter]] = {each.name: each.metadata["filter"] for each in fields(Filters) if each.metadata}
WHEN: Final = ("since", "until", "at")
PERIODS: Final = ("since", "until", "per", "tz")
WHY: Final = ("cause", "blame", "signature", "cause_line")
WHOSE: Final = ("user", "queue", "type", "tag", "job")


def read_filters(wanted: Sequence[Filter | str], given: Mapping[str, Any], now: int) -> Filters:
    """Parse the text that was `given` for these filters. A shared one can be wanted by its name."""
    values: dict[str, Any] = {}
    declared = [SHARED[each] if isinstance(each, str) else each for each in wanted]
    for name, _, _, parse in sorted(declared, key=lambda each: each.name != "tz"):  # The times need the zone.
        if (text := given.get(name)) is not None:
            try:
                if not text.strip() or len(text) > _LONGEST_VALUE:
                    raise ValueError(f"it is empty, or over {_LONGEST_VALUE:,} characters. Change it, or leave it out")
                text = text.encode(errors="replace").decode().replace("\0", "?").strip()
                after = values.get("since") if name == "until" and is_time_of_day(given.get("since") or "") else None
                values[name] = parse_time(text, now, values.get("tz"), after) if name in WHEN else parse(text)
            except ValueError as error:
                raise FilterError(name, str(error)) from error
    filters = Filters(now=now).set(**values)
    if filters.at is not None and (filters.since is not None or filters.until is not None):
        raise FilterError("at", "it asks for an instant, and so cannot go with a window. Use one or the other")
    if filters.since is not None and filters.until is not None and filters.since > filters.until:
        raise FilterError("since", "it is later than the window's end. Swap them")
    return filters
