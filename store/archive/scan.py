"""Show the archive's files to a statement as the store's tables `containers`, `events` and `gauge_samples`.

A statement runs in two steps. The first reads only the columns that choose and order the rows. The second reads the
rest, of just those row groups in which something was found.
"""

from collections.abc import Iterator, Sequence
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
from store.schema import KIND_CODES, containers, events, gauge_samples
from store.words import Words
from yarnmodel.ids import Kind

_FIRST_SLICE, _LARGEST_SLICE = 2_048, 65_536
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


class Scanner:
    def __init__(self, words: Words, location: str) -> None:
        self._words, self._place = words, Place(location)
        self._texts, self._ids = arrow.array([], arrow.string()), arrow.array([], arrow.int32())
        self._packed = lru_cache(2**14)(lambda text: words.pack(msgspec.json.decode(text)))

    def prepare(self, statement: AnySelect, scope: Scope) -> tuple[Statement, Statement]:
        """The two steps. The first gives the row group and the place of each row that is wanted."""
        choosing: AnySelect = statement.with_only_columns(
            column("row_group"), column("place"), maintain_column_froms=True
        )
        name = scope.table.name
        return Statement(choosing.group_by(None), name, _SOURCES[name]), Statement(statement, name, _SOURCES[name])

    def rows(self, entry: AnyRow, steps: tuple[Statement, Statement], scope: Scope) -> Iterator[AnyRow]:
        file, (choosing, statement) = File(self._place, entry, dictionaries=True), steps
        tables = []
        for index in (index for index, group in enumerate(file.row_groups) if _may_have(group, scope)):
            counting = file.counting(self._words.connection, index)
            if counting is None or len(counting):
                table, places = self._read(file, index, scope, choosing.columns, counting=counting)
                table["row_group"], table["place"] = (
                    arrow.repeat(arrow.scalar(index, arrow.int16()), len(places)),
                    places,
                )
                tables.append(arrow.table(table))
        if not tables:
            return
        found, start, size = choosing.arrow(arrow.concat_tables(tables)), 0, _FIRST_SLICE
        del tables, table
        while len(chosen := found.slice(start, size if scope.paged else _LARGEST_SLICE * 16)):
            parts = (
                self._read(file, index, scope, statement.columns, chosen["place"].filter(in_group).combine_chunks())[0]
                for index in compute.unique(chosen["row_group"]).to_pylist()
                for in_group in [compute.equal(chosen["row_group"], index)]
            )
            rows = statement.rows(arrow.concat_tables(map(arrow.table, parts)))
            if "fields" in rows[0]._fields:
                rows = [row._replace(fields=self._packed(row.fields)) for row in rows]
            yield from rows
            start, size = start + len(chosen), min(size * 8, _LARGEST_SLICE)

    def _read(
        self, file: File, index: int, scope: Scope, names: Sequence[str], places: Any = None, counting: Any = None
    ) -> tuple[dict[str, Any], Any]:
        """These columns of a row group in the store's form, and their rows' places in it.

        `places` narrows it to some rows of the table, and `counting` to some rows of the file.
        """
        sources, nested = _SOURCES[scope.table.name], scope.table is events
        names = names or ["aggregate"]
        wanted = {source for name in names for source in sources[name]}
        if nested and not any(name.startswith(layout.IN_EVENTS) for name in wanted):
            wanted.add(f"{layout.IN_EVENTS}replaced")  # Any one shows how many events each container has.
        table = file.read(index, sorted(wanted))
        found = {name: table[name].combine_chunks() for name in table.column_names}
        lists = found.pop("events", None)
        rows: Any = compute.list_parent_indices(lists) if nested else None
        if counting is not None:
            places = compute.indices_nonzero(compute.is_in(rows, counting)).cast(arrow.int32()) if nested else counting
        if nested:
            rows = rows if places is None else rows.take(places)
            inner = lists.flatten() if places is None else lists.flatten().take(places)
            found = {name: values.take(rows) for name, values in found.items()}
            found |= {layout.IN_EVENTS + field.name: inner.field(field.name) for field in inner.type}
        elif places is not None:
            found = {name: values.take(places) for name, values in found.items()}
        if places is None:
            places = arrow.arange(0, len(rows if nested else table)).cast(arrow.int32())
        found = {name: each.view(arrow.int64()) if each.type == layout.TIME else each for name, each in found.items()}
        return {
            name: self._column(name, [found[each] for each in sources[name]], len(places)) for name in names
        }, places

    def _column(self, name: str, sources: list[Any], length: int) -> Any:
        match name:
            case "kind":
                return arrow.repeat(KIND_CODES[Kind.CONTAINER], length)
            case "seen_start":
                return sources[0].is_valid()
            case "live_from":
                return compute.coalesce(*sources)
            case "magnitude":  # As in store/spans.py.
                lasted = compute.max_element_wise(compute.subtract(sources[2], compute.coalesce(*sources[:2])), 1)
                return compute.divide(compute.floor(compute.log2(lasted.cast(arrow.float64()))).cast(arrow.int8()), 2)
            case "app_id":
                return sources[0].dictionary_decode()
        return self._word_ids(sources[0]) if name in _WORDS else sources[0]

    def _word_ids(self, values: Any) -> Any:
        if len(values) < len(values.dictionary):
            values = values.dictionary_decode().dictionary_encode()
        if (places := compute.index_in(values.dictionary, self._texts)).null_count:
            new = self._words.ids(values.dictionary.filter(places.is_null()).to_pylist())
            self._texts = arrow.concat_arrays([self._texts, arrow.array(new, arrow.string())])
            self._ids = arrow.concat_arrays([self._ids, arrow.array(new.values(), arrow.int32())])
            places = compute.index_in(values.dictionary, self._texts)
        return self._ids.take(places).take(values.indices)


def _may_have(group: catalog.RowGroup, scope: Scope) -> bool:
    return scope.overlaps(group.since, group.until) and scope.has_aggregate_between(
        group.first_aggregate, group.last_aggregate
    )
