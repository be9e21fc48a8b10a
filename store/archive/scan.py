"""Show the archive's files to a statement as the store's tables `containers`, `events` and `gauge_samples`.

A statement runs in two steps. The first reads only the columns that choose and order the rows. The second reads the
rest, of just those row groups in which something was found.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, Final

import msgspec
import pyarrow as arrow
from pyarrow import compute
from sqlalchemy import column

from store.archive import catalog, layout
from store.archive.duck import Statement
from store.archive.files import File
from store.archive.place import Place
from store.archive.scope import Scope
from store.database import AnyRow, AnySelect
from store.schema import KIND_CODES, archive_files, containers, events, gauge_samples
from store.words import Words
from yarnmodel.ids import Kind

Columns = dict[str, Any]
"""Arrow arrays of one length, by name."""

_FIRST_SLICE: Final = 2_048
_LARGEST_SLICE: Final = 131_072
_READ_AHEAD: Final = 2
_READERS: Final = ThreadPoolExecutor(_READ_AHEAD, "archive")
_PLACES: Final = arrow.arange(0, 4 * layout.ROW_GROUP).cast(arrow.int32())
_WORDS: Final = frozenset({"node", "address", "state", "ending", "label", "source", "state_before"})
_TIMES: Final = ("started_at", "first_seen_at", "finished_at")
# For each table, the file's columns that each of its own is made from.
_SOURCES: Final[dict[str, dict[str, Sequence[str]]]] = {
    containers.name: {each.name: [each.name] for each in containers.c}
    | {"aggregate": ["app_key"], "seen_start": _TIMES[:1], "live_from": _TIMES[:2], "live_until": _TIMES[2:]}
    | {"magnitude": _TIMES},
    events.name: {field.name: [layout.IN_EVENTS + field.name] for field in layout.EVENT}
    | {"recorded_after": [f"{layout.IN_EVENTS}recorded_after_ms"], "kind": [], "aggregate": ["app_key"]}
    | {name: [name] for name in ("attempt", "number", "app_id")},
    gauge_samples.name: {name: [name] for name in (*gauge_samples.c.keys(), "until")} | {"aggregate": ["node_key"]},
}


class Source:
    """What the scans of one snapshot share: the archive's place, and the store's numbers for its words."""

    def __init__(self, words: Words, location: str) -> None:
        self.words, self.place = words, Place(location)
        self.packed = lru_cache(2**14)(lambda fields: words.pack(msgspec.json.decode(fields)))
        self._texts, self._ids = arrow.array([], arrow.string()), arrow.array([], arrow.int32())

    def word_ids(self, values: Any) -> Any:
        if len(values) < len(values.dictionary):
            values = values.dictionary_decode().dictionary_encode()
        if (places := compute.index_in(values.dictionary, self._texts)).null_count:
            new = self.words.ids(values.dictionary.filter(places.is_null()).to_pylist())
            self._texts = arrow.concat_arrays([self._texts, arrow.array(new, arrow.string())])
            self._ids = arrow.concat_arrays([self._ids, arrow.array(new.values(), arrow.int32())])
            places = compute.index_in(values.dictionary, self._texts)
        return self._ids.take(places).take(values.indices)


class Scan:
    """One statement, on files that are asked for in the order given."""

    def __init__(self, source: Source, statement: AnySelect, scope: Scope, files: Sequence[int]) -> None:
        self._source, self._scope, self._files = source, scope, files
        name, self._sources = scope.table.name, _SOURCES[scope.table.name]
        choosing: AnySelect = statement.with_only_columns(
            column("row_group"), column("place"), maintain_column_froms=True
        )
        self._choosing = Statement(choosing.group_by(None), name, self._sources)
        self._statement = Statement(statement, name, self._sources)
        self._fetches: dict[int, Future[tuple[File, dict[int, Columns]]]] = {}

    def rows(self, number: int) -> Iterator[AnyRow]:
        """Those of the file with this place in the order."""
        file, found = self._choose(number)
        start, size = 0, _FIRST_SLICE if self._scope.paged else _LARGEST_SLICE
        while found and len(chosen := found.slice(start, size)):
            tables, names = [], self._statement.columns
            for index in compute.unique(chosen["row_group"]).to_pylist():
                places = chosen["place"].filter(compute.equal(chosen["row_group"], index)).combine_chunks()
                tables.append(arrow.table(self._in_store_form(self._read(file, index, names), names, places)))
            rows = self._statement.rows(arrow.concat_tables(tables))
            del tables
            file.close()
            for row in rows:
                yield row._replace(fields=self._source.packed(row.fields)) if "fields" in row._fields else row
            start, size = start + len(chosen), min(size * 8, _LARGEST_SLICE)

    def _choose(self, number: int) -> tuple[File, Any]:
        """The first step. It gives the row group and the place of each row that is wanted, in order."""
        connection, tables = self._source.words.connection, []
        # Once a scan has shown itself to be long, other threads read the next files meanwhile.
        for each in range(number, min(number + 1 + _READ_AHEAD * (number > _READ_AHEAD), len(self._files))):
            if each not in self._fetches:  # Asking the database for each file also keeps a query within its time limit.
                (entry,) = catalog.listed(connection, archive_files.c.id == self._files[each])
                self._fetches[each] = _READERS.submit(self._fetch, entry)
        file, groups = self._fetches.pop(number).result()
        for index, found in groups.items():
            places, count = file.counting(connection, index), len(found["row"])
            if places is not None:
                places = compute.indices_nonzero(compute.is_in(found["row"], places)).cast(arrow.int32())
            columns = self._in_store_form(found, self._choosing.columns, places)
            columns["place"] = _first(count) if places is None else places
            columns["row_group"] = arrow.repeat(arrow.scalar(index, arrow.int16()), len(columns["place"]))
            tables.append(arrow.table(columns))
        return file, self._choosing.arrow(arrow.concat_tables(tables)) if tables else None

    def _fetch(self, entry: AnyRow) -> tuple[File, dict[int, Columns]]:
        file, scope = File(self._source.place, entry, dictionaries=True), self._scope
        return file, {
            index: self._read(file, index, self._choosing.columns)
            for index, group in enumerate(file.row_groups)
            if scope.overlaps(group.since, group.until)
            and scope.has_aggregate_between(group.first_aggregate, group.last_aggregate)
        }

    def _read(self, file: File, index: int, names: Sequence[str]) -> Columns:
        """What these columns are made from. `row` gives the file's row that each of the table's comes from."""
        wanted = {source for name in names or ["aggregate"] for source in self._sources[name]}
        if self._scope.table is events and not any(name.startswith(layout.IN_EVENTS) for name in wanted):
            wanted.add(f"{layout.IN_EVENTS}replaced")  # Any one shows how many events each container has.
        table = file.read(index, sorted(wanted))
        found = {
            name: each.chunk(0) if each.num_chunks == 1 else each.combine_chunks()
            for name, each in zip(table.column_names, table.columns, strict=True)
        }
        if (lists := found.pop("events", None)) is None:
            return found | {"row": _first(len(table))}
        rows, inner = compute.list_parent_indices(lists), lists.flatten()
        found = {name: values.take(rows) for name, values in found.items()}
        return found | {layout.IN_EVENTS + field.name: inner.field(field.name) for field in inner.type} | {"row": rows}

    def _in_store_form(self, found: Columns, names: Sequence[str], places: Any) -> Columns:
        found = found if places is None else {name: values.take(places) for name, values in found.items()}
        found = {name: each.view(arrow.int64()) if each.type == layout.TIME else each for name, each in found.items()}
        return {
            name: self._column(name, [found[each] for each in self._sources[name]], len(found["row"])) for name in names
        }

    def _column(self, name: str, sources: list[Any], length: int) -> Any:
        match name:
            case "kind":
                return arrow.repeat(KIND_CODES[Kind.CONTAINER], length)
            case "seen_start":
                return sources[0].is_valid()
            case "live_from":
                return compute.coalesce(*sources) if sources[0].null_count else sources[0]
            case "magnitude":  # As in store/spans.py.
                lasted = compute.max_element_wise(compute.subtract(sources[2], compute.coalesce(*sources[:2])), 1)
                return compute.divide(compute.floor(compute.log2(lasted.cast(arrow.float64()))).cast(arrow.int8()), 2)
            case "app_id":
                return sources[0].dictionary_decode()
        return self._source.word_ids(sources[0]) if name in _WORDS else sources[0]


def _first(count: int) -> Any:
    """The numbers from 0."""
    return _PLACES[:count] if count <= len(_PLACES) else arrow.arange(0, count).cast(arrow.int32())
