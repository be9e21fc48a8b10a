"""Repeated words are stored once. Their ids never leave this package."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Final, cast

import msgspec
from sqlalchemy import Connection, Select, Table, bindparam, insert, select

from store.database import AnyRow, take_turns
from store.schema import words
from yarnmodel.events import Fields

_FIND: Final = select(words.c.id).where(words.c.text == bindparam("text"))
_ADD: Final = insert(words).returning(words.c.id)
_AT_ONCE: Final = 128
_NEAR: Final = select(words).where(words.c.id >= bindparam("first"), words.c.id < bindparam("first") + _AT_ONCE)
_PACKED: Final = msgspec.msgpack.Decoder(dict[int, Any])
_WORD_FIELDS: Final = frozenset(
    {
        "user",
        "queue",
        "type",
        "final_status",
        "outcome",
        "cause",
        "blame",
        "node",
        "address",
        "ending",
        "rack",
        "version",
    }
)


class Words:
    """A cache, good until a transaction that added to it is rolled back."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self._texts: dict[int, str] = {}
        self.id = cache(self._find_or_add)

    def _find_or_add(self, text: str) -> int:
        run, given = self.connection.scalar, {"text": text}
        if (found := run(_FIND, given)) is None:
            take_turns(self.connection)  # Otherwise two writers could each hold a word that the other is adding.
            found = run(_FIND, given) or run(_ADD, given)
        return cast(int, found)

    def ids(self, texts: Sequence[str]) -> dict[str, int]:
        """Look up many at once, and add none."""
        chunks = (texts[start : start + 5_000] for start in range(0, len(texts), 5_000))
        found = (self.connection.execute(select(words).where(words.c.text.in_(chunk))).all() for chunk in chunks)
        return {text: word for rows in found for word, text in rows}

    def text(self, word: int) -> str:
        if word not in self._texts:
            first = word - word % _AT_ONCE  # A list of nodes needs thousands, which were added together.
            self._texts.update((row[0], row[1]) for row in self.connection.execute(_NEAR, {"first": first}).all())
        return self._texts[word]

    def pack(self, fields: Fields) -> bytes | None:
        """MessagePack, keyed by word. Under a negative key the value is a word too."""
        packed = {}
        for name, value in fields.items():
            if name in _WORD_FIELDS and isinstance(value, str):
                packed[-self.id(name)] = self.id(value)
            else:
                packed[self.id(name)] = value
        return msgspec.msgpack.encode(packed) if packed else None

    def unpack(self, packed: bytes | None) -> Fields:
        found = _PACKED.decode(packed) if packed else {}
        return {self.text(abs(key)): self.text(value) if key < 0 else value for key, value in found.items()}

    def encode(self, table: Table, rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
        """Turn rows, in place, into what the table holds."""
        return _convert(table, rows, self.id, self.pack)

    def decode(self, table: Table, rows: Sequence[AnyRow]) -> list[dict[str, Any]]:
        names = rows[0]._fields if rows else ()
        return _convert(table, [dict(zip(names, row, strict=True)) for row in rows], self.text, self.unpack)


def ids_of(*texts: str) -> Select[int]:
    return select(words.c.id).where(words.c.text.in_(texts))


def _convert(
    table: Table, rows: list[dict[str, Any]], word: Callable[[Any], Any], fields: Callable[[Any], Any]
) -> list[dict[str, Any]]:
    names = _word_columns(table)
    for row in rows:
        for name in names:
            if row[name] is not None:
                row[name] = word(row[name])
        if "fields" in row:
            row["fields"] = fields(row["fields"])
    return rows


@cache
def _word_columns(table: Table) -> list[str]:
    return [column.name for column in table.c if "word" in column.info]
