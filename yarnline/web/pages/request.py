"""One request for a page. Its address is the whole view, from which the page, its links and its exports all follow."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Final

from collectors.clock import CLOCK
from store.reading import lookups
from store.reading.columns import Record
from store.reading.filters import WHEN, Filters, read_filters
from store.reading.query import queries
from store.reading.reader import Reader
from yarnline.answers.notes import notes
from yarnline.config.settings import Settings
from yarnline.web.api import read_cursor, write_cursor
from yarnmodel.errors import FilterError
from yarnmodel.observations import PUSH, RM

ROWS: Final = 50


@dataclass
class Listing:
    """The part of a list that a page shows, and the ways to the rest."""

    rows: list[Record]
    key: str
    """The parameter of the address that says which part it is."""
    start: int = 0
    """How many rows come before these."""
    total: int | None = None
    previous: str | None = None
    following: str | None = None
    query: str | None = None
    export: dict[str, str] = field(default_factory=dict)
    """The parameters with which the API gives all its rows."""


class PageRequest:
    def __init__(self, every: Reader, given: dict[str, str], settings: Settings) -> None:
        """A page is about one cluster: that of its address, or else that of the settings, or else the first."""
        self.every, self.given, self.settings, self.now = every, given, settings, CLOCK.now()
        known = [name for name in (given.get("cluster"), settings.cluster, *every.names) if name in every.names]
        self.cluster = known[0] if known else None
        self.reader = every.of(self.cluster) if self.cluster else every
        sources = lookups.source_states(self.reader, RM, PUSH)
        rm = sources.get(RM) or sources.get(PUSH)
        self.stale = bool(rm and self.now - (rm.covered_until or rm.at) > rm.patience)
        self.last_read = rm.at if rm and rm.at else None
        pinned = given.get("asof", "")
        self.asof = (
            min(int(pinned), self.now) if pinned.isascii() and pinned.isdecimal() and len(pinned) < 16 else self.now
        )
        """What "2h ago" counts from. An address holds it, so that it opens the same window later."""
        self.end = min(self.asof, (self.stale and self.last_read) or self.asof)
        """Where a window ends unless it is told otherwise: a stopped recording is shown up to its last read."""
        self.notes: list[str] = []

    def in_address(self, query: str) -> dict[str, str]:
        """Those of the address's parameters that the query takes."""
        return {each.name: self.given[each.name] for each in queries()[query].filters if each.name in self.given}

    def filters(self, query: str, given: Mapping[str, object]) -> Filters:
        """Values are read as the API would read them, so that an export has just the rows of its page."""
        return replace(read_filters([*queries()[query].filters, "tz"], self._held(given), self.asof), now=self.now)

    def rows(self, query: str, limit: int | None = None, /, **given: object) -> list[Record]:
        return list(queries()[query].answer(self.reader, self.filters(query, given)).rows(limit))

    def listing(
        self, query: str, key: str, size: int = ROWS, order: Callable[[Record], Any] | None = None, /, **given: object
    ) -> Listing:
        """Newest first, or in the `order` given."""
        declared, filters = queries()[query], self.filters(query, given)
        answer, place = declared.answer(self.reader, filters), self.given.get(key)
        if answer.total is None and not (answer.newest_last or order):  # Rows that arrive must shift nothing.
            passed, _, after = (place or "0").partition(".")
            start = _place(key, passed)
            rows, cursor = answer.page(read_cursor(after)[1] if after else None, size)
            following = f"{start + size}.{write_cursor(self.asof, cursor)}" if cursor else None
            found = Listing(rows, key, start, None if cursor else start + len(rows), place and "", following)
        else:
            most = None if order or answer.total is not None else self.start_of(key) + size + 1
            rows = list(answer.rows(most))[:: -1 if answer.newest_last and not order else 1]
            found = self.part_of(sorted(rows, key=order) if order else rows, key, size, whole=len(rows) != most)
        return replace(found, query=query, export=self.export(query, given))

    def part_of(self, rows: Sequence[Record], key: str, size: int = ROWS, whole: bool = True) -> Listing:
        """If the rows are not `whole`, there are more after them."""
        start = min(self.start_of(key), max(len(rows) - 1, 0) // size * size)
        previous, following = (
            str(max(start - size, 0)) if start else None,
            str(start + size) if start + size < len(rows) else None,
        )
        return Listing(list(rows[start : start + size]), key, start, len(rows) if whole else None, previous, following)

    def export(self, query: str, given: Mapping[str, object]) -> dict[str, str]:
        filters, taken = self.filters(query, given), {each.name for each in queries()[query].filters}
        return {
            name: str(getattr(filters, name)) if name in WHEN else value
            for name, value in self._held(given).items()
            if name in taken
        }

    def note(self, query: str, given: Mapping[str, object]) -> None:
        """Every page says at its top if the present is stale, so that is left out here."""
        self.notes += notes(self.reader, queries()[query], self.filters(query, given), about_now=False)

    def times(self) -> Filters:
        """The address's `since` and `until`."""
        return read_filters(("since", "until", "tz"), self._as_text(self.given), self.asof)

    def instant(self, name: str) -> int | None:
        return read_filters(("at", "tz"), self._as_text({"at": self.given.get(name)}), self.asof).at

    def window(self, usual_ms: int, from_first_run: bool = True) -> dict[str, int]:
        """The address's `since` and `until`. By default it is the last `usual_ms`, or all since recording began."""
        asked = self.times()
        if asked.since is not None and asked.since == asked.until:
            raise FilterError("until", "it is not itself part of the window, which would be empty. Give a later time")
        until = max(self.end + 1, (asked.since or 0) + 1000) if asked.until is None else asked.until
        first = (from_first_run and lookups.first_run(self.reader)) or 0
        since = max(until - usual_ms, min(first, until - 60_000), 0) if asked.since is None else asked.since
        return {"since": max(min(since, until - 1), 0), "until": max(until, 1)}

    def _held(self, given: Mapping[str, object]) -> dict[str, str]:
        """A window that is open towards the present ends at the time that the address holds, if it holds one."""
        text = self._as_text(given)
        return {"until": str(self.asof + 1)} | text if "since" in text and self.asof < self.now else text

    def _as_text(self, given: Mapping[str, object]) -> dict[str, str]:
        """The zone is the reader's, and never the server's."""
        text = {name: str(value) for name, value in given.items() if value is not None and str(value).strip()}
        return {"tz": self.given.get("tz", "UTC")} | text

    def start_of(self, key: str) -> int:
        return _place(key, self.given.get(key, "0"))


def _place(key: str, text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 8):
        raise FilterError(key, "it is not a place in this list. Leave it out")
    return int(text)
