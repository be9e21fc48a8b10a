"""One app's containers, of which there can be hundreds of thousands."""

from collections.abc import Iterator, Sequence
from typing import Final, NamedTuple

from sqlalchemy import ColumnElement, Double, case, func, select

from store import journal
from store.archive.scope import Scope
from store.database import AnyRow
from store.queries.containers import ended_badly, key_of, records_of
from store.reading import lookups
from store.reading.answers import Archived, By, selected
from store.reading.columns import Record
from store.reading.reader import Reader
from store.schema import containers
from yarnmodel.ids import Entity, Kind
from yarnmodel.states import COMPLETE, ENDINGS

_SLACK_MS: Final = 250


class Summary(NamedTuple):
    endings: dict[str, int]
    """How many had each ending, or are live, commonest first."""
    total: int
    started: int
    """How many have a known start."""
    complete: int
    troubled: int
    """How many ended badly."""
    last_end: int
    most_mb_seconds: float
    """What they held, with some slack for each, since the RM counts from a moment earlier."""


class AppContainers:
    def __init__(self, reader: Reader, app: AnyRow, user: str | None) -> None:
        self._reader, self._user = reader, user
        self._own = containers.c.aggregate == app.aggregate
        self._scope = Scope(containers, aggregates=[app.aggregate])
        self._scheme = (
            "https" if any(rm.startswith("https:") for rm in reader.clusters[app.cluster].rms[-1:]) else "http"
        )
        self._addresses: dict[int, str | None] = {}
        self._troubled = ended_badly(reader)

    def summary(self) -> Summary:
        row, count = containers.c, func.count()
        held = row.memory_mb.cast(Double) * (row.live_until - row.live_from + _SLACK_MS)
        figures = select(
            count,
            count.filter(row.seen_start),
            count.filter(self._reader.one_of(row.state, [COMPLETE])),
            count.filter(self._troubled),
            func.coalesce(func.sum(held), 0) / 1000,
            *(count.filter(self._ended(ending)) for ending in ENDINGS),
            func.coalesce(func.max(row.live_until), 0),
        )
        *sums, ends = zip(*self._reader.containers(figures.where(self._own), self._scope), strict=True)
        total, started, complete, troubled, most, *ended = map(sum, sums)
        counts = sorted([*zip(ENDINGS, ended, strict=True), ("live", total - sum(ended))], key=lambda pair: -pair[1])
        endings = {ending: number for ending, number in counts if number}
        return Summary(endings, total, started, complete, troubled, max(ends), most)

    def every(self) -> Iterator[Record]:
        order, statement = [By(column) for column in containers.primary_key], select(containers).where(self._own)
        archived = Archived(statement, order, self._scope, by_time=False)
        return selected(self._reader, statement, order, self._records, archived=archived).rows(None)

    def most_telling(self, most: int) -> list[Record]:
        """Failed containers come first, and those that succeeded last."""
        key = list(containers.primary_key)
        rank = case((self._ended("failed"), 0), (self._troubled, 1), (self._ended("succeeded"), 3), else_=2)
        first = select(rank, *key).where(self._own).order_by(rank, *key).limit(most)
        chosen = {tuple(row[1:]) for row in sorted(map(tuple, self._reader.containers(first, self._scope)))[:most]}
        statement = select(containers).where(
            self._own, key[1].in_({each[1] for each in chosen}), key[2].in_({each[2] for each in chosen})
        )
        rows = (row for row in self._reader.containers(statement, self._scope) if row[:3] in chosen)
        return list(self._records(sorted(rows, key=key_of)))

    def _ended(self, *endings: str) -> ColumnElement[bool]:
        return self._reader.one_of(containers.c.ending, endings)

    def _records(self, rows: Sequence[AnyRow]) -> Iterator[Record]:
        reader, text = self._reader, self._reader.words.text
        troubled = [key_of(row) for row in rows if row.live_until and 0 not in (row.nm_exit_code, row.rm_exit_code)]
        histories = journal.histories(reader.words, troubled)
        unlisted = {row.node for row in rows if row.node and not row.address} - self._addresses.keys()
        nodes = lookups.histories(reader, [Entity(Kind.NODE, text(word)) for word in unlisted])
        for word in unlisted:
            node = nodes.get(Entity(Kind.NODE, text(word)))
            self._addresses[word] = node.fields.get("address") if node else None
        for row, record in zip(rows, records_of(reader, rows), strict=True):
            history = histories.get(key_of(row))
            address = text(row.address) if row.address else self._addresses.get(row.node)
            record["diagnostics"] = history.fields.get("diagnostics") if history else None
            logs = f"{self._scheme}://{address}/node/containerlogs/{record['id']}/{self._user}"
            record["log_url"] = logs if address and self._user else None
            yield record
