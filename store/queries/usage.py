"""Who was allocated what, and what it cost: by key, as a bill, or app by app. None of these reads a container."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Final

from store.queries import apps as app_query
from store.reading.answers import Answer, listed, tree_order
from store.reading.columns import BOOLEAN, CLUSTER, INTEGER, MB_SECONDS, MONEY, TEXT, TIME, Cell, Column, Record
from store.reading.filters import PERIODS, WHOSE, Filter, Filters
from store.reading.query import query
from store.reading.reader import Reader
from store.tally import KEYS, OWN, Keys, Sums, Tally, column_of, read_keys
from yarnmodel.billing import Price
from yarnmodel.errors import FilterError
from yarnmodel.text import amount

_KEYS: Final = (TEXT("user", "Only the columns that are grouped by are given"), *(TEXT(name) for name in KEYS[1:]))
_PERIOD: Final = (TIME("since"), TIME("until"))
_FIGURES: Final = (
    MB_SECONDS("memory_mb_seconds", "Allocated, not consumed"),
    INTEGER("vcore_seconds"),
    MB_SECONDS("failed_mb_seconds", "The part that went to failed apps"),
    MB_SECONDS("killed_mb_seconds"),
    MB_SECONDS("retried_mb_seconds", "The part before an app's last attempt"),
    MB_SECONDS("preempted_mb_seconds"),
    MB_SECONDS("leaked_mb_seconds", "What leaks held. For containers it is on top of the total"),
    MONEY("cost", "At the prices given, or else at those of the settings"),
    *app_query.USED,
    MB_SECONDS(
        "unused_mb_seconds", "The waste: what the measured containers held and did not use. Below 0 they used more"
    ),
    MB_SECONDS("unpriced_mb_seconds", "The part that no price covers"),
)
_OF_USAGE: Final = (*_PERIOD, INTEGER("apps"), *_FIGURES)
_OF_BILLS: Final = (
    BOOLEAN("total", "Whether this is the total of its period's rows"),
    *_OF_USAGE,
    MONEY("unused_cost", "The part of the cost that was waste"),
    MONEY("failed_cost"),
    MB_SECONDS("idle_mb_seconds", "What leaf queues were guaranteed and did not allocate. It is on top of the rest"),
    MONEY("idle_cost"),
)
_PARTS: Final = ("unused", "failed", "killed", "retried", "preempted", "leaked")
_LEAF: Final = BOOLEAN("leaf", "By queue, a parent includes its children: add up only the leaves")
_KEY_CELLS: Final = (Cell("FROM", "since", 1), *(Cell(name.upper(), name, if_null="(none)") for name in KEYS))
_ALLOCATED: Final = Cell("GB-HOURS ALLOCATED", "memory_mb_seconds")
_VCORES: Final = Cell("VCORE-HOURS", "vcore_seconds", 4, show=lambda seconds: amount(seconds / 3600))
_USE: Final = (Cell("USED", app_query.used_of_measured, 2), Cell("MEASURED", "measured_share", 2, if_zero=""))


def _amount(text: str) -> float:
    if not re.fullmatch(r"[0-9]{0,9}\.?[0-9]{1,12}", text.strip()):
        raise ValueError(f"{text!r} is not a price. Write a plain number with a point, like 0.005")
    return float(text)


def _part(text: str) -> str:
    if text.lower() not in _PARTS:
        raise ValueError(f"it must be one of: {', '.join(_PARTS)}")
    return text.lower()


def _row(text: str) -> dict[str, str | None]:
    pairs = [pair.partition("=") for pair in re.split(rf",(?=(?:{'|'.join(KEYS)})(?::[^=,]+)?=)", text)]
    if not all(equals for _, equals, _ in pairs):
        raise ValueError(
            "write it like team=finance, like tag:team=team:ads,user=ann, or like team= for the unassigned"
        )
    return dict(
        zip(read_keys(",".join(key for key, _, _ in pairs)), (value or None for _, _, value in pairs), strict=True)
    )


_BY: Final = Filter("by", "KEY", f"what to group by, or two of them: {', '.join(KEYS)}, tag:KEY", read_keys)
_PRICES: Final = (
    Filter("gb_hour_price", "PRICE", "of a GB allocated for an hour, in place of the settings' prices", _amount),
    Filter("vcore_hour_price", "PRICE", "of a vcore allocated for an hour", _amount),
)


def _shown_key(name: str, row: Record) -> object:
    return None if row["total"] or name not in row else row[name] or "(none)"


def _usage_columns(by: Sequence[str] = ("user",), **_: object) -> list[str]:
    return [*map(column_of, by), *(["leaf"] if "queue" in by else []), *(column.name for column in _OF_USAGE)]


@query(
    "usage",
    "add up what was allocated and used, by user, queue, type, tag, job or team, largest first",
    filters=(_BY, *WHOSE, *PERIODS, *_PRICES),
    columns=(*_KEYS, _LEAF, *_OF_USAGE),
    table=(
        *_KEY_CELLS,
        Cell("APPS", "apps"),
        _ALLOCATED,
        *_USE,
        _VCORES,
        *(
            Cell(name.upper(), f"{name}_mb_seconds", spare, if_zero="")
            for spare, name in enumerate(("failed", "killed", "leaked", "retried", "preempted"), 3)
        ),
        Cell("COST", "cost"),
        Cell("UNPRICED", "unpriced_mb_seconds", if_zero=""),
    ),
    chosen_columns=_usage_columns,
)
def list_usage(reader: Reader, filters: Filters, by: Sequence[str] = ("user",), **prices: float) -> Answer:
    """Rows come by period, and then the largest first. Queues come as a tree."""
    tally = Tally(reader, filters, by, parents=True, price=_price(**prices)).count()
    parents = _parents(tally, by)
    for period, keys in list(tally.sums) if "queue" in by else ():
        if (queue := keys[by.index("queue")] or "").endswith(OWN) and queue.removesuffix(OWN) not in parents:
            del tally.sums[period, keys]
    records = list(_records(tally, by, _OF_USAGE))
    for record in records if "queue" in by else ():
        record["leaf"] = record["queue"] not in parents
    return listed(
        records,
        key=lambda row: [row["since"], *(tree_order(row[column_of(key)]) for key in by)],
        rank=lambda row: [row["since"], 0 if "queue" in by else -row["memory_mb_seconds"]],
        newest_last=bool(filters.per),
    )


@query(
    "bill",
    "say what each team or queue owes, with a total, and with waste, failed work and idle guarantees apart",
    filters=(_BY, *WHOSE, *PERIODS, *_PRICES),
    columns=(*_KEYS, *_OF_BILLS),
    table=(
        Cell("", lambda row: "TOTAL" if row["total"] else None),
        *(Cell(name.upper(), partial(_shown_key, name)) for name in KEYS),
        _KEY_CELLS[0],
        Cell("APPS", "apps", 5),
        _ALLOCATED,
        Cell("COST", "cost"),
        Cell("UNPRICED", "unpriced_mb_seconds", if_zero=""),
        *(Cell(name.upper(), f"{name}_mb_seconds", 3, if_zero="") for name in ("unused", "failed", "idle")),
        *(Cell(f"{name.upper()} COST", f"{name}_cost", 2, if_zero="") for name in ("unused", "failed", "idle")),
        _USE[1],
    ),
    chosen_columns=lambda by=("team", "queue"), **_: [*map(column_of, by), *(column.name for column in _OF_BILLS)],
)
def list_bill(reader: Reader, filters: Filters, by: Sequence[str] = (), **prices: float) -> Answer:
    """By default it is by team and queue. All that was used is in exactly one row."""
    if "tag" in by:
        raise FilterError("by", "an app would count under each of its tags. Name the tag's key, like tag:team")
    keys = by or (("team", "queue") if reader.billing.teams else ("queue",))
    tally = Tally(reader, filters, keys, price=_price(**prices)).count().count_idle()
    # An app that was moved is in two rows, so the total's apps are counted anew.
    apps = Tally(reader, filters, ()).count().sums
    totals: defaultdict[int, Sums] = defaultdict(lambda: defaultdict(int))
    for (period, _), sums in tally.sums.items():
        for name, value in sums.items():
            totals[period][name] += value
    records = [record | {"total": False} for record in _records(tally, keys, _OF_BILLS)]
    parents = _parents(tally, keys)
    for record in (record for record in records if record.get("queue") in parents):
        record["queue"] = f"{record['queue']}{OWN}"
    for period, sums in totals.items():
        sums["apps"] = apps[period, ()]["apps"]
        records.append(_record(tally, keys, _OF_BILLS, period, (None,) * len(keys), sums) | {"total": True})
    return listed(
        (record if by else {"team": None} | record for record in records),
        key=lambda row: [row["since"], int(row["total"]), *(str(row[column_of(key)]) for key in keys)],
        rank=lambda row: [
            row["since"],
            int(row["total"]),
            *(row[column_of(key)] or "~" for key in keys[:-1]),
            -row["memory_mb_seconds"],
        ],
        newest_last=True,
    )


_OF_CHARGES: Final = (CLUSTER, TEXT("id"), *(TEXT(name) for name in ("name", "user", "job", "outcome")))


@query(
    "charges",
    "list the apps behind a figure of usage or bill, each with its share in that window and queue",
    filters=(
        Filter(
            "row", "KEY=VALUE", "those behind this row, like team=finance,queue=root.etl; team= is the unassigned", _row
        ),
        Filter("part", "FIGURE", f"only those with a share of this figure, by its size: {', '.join(_PARTS)}", _part),
        *WHOSE,
        "since",
        "until",
        "tz",
        *_PRICES,
    ),
    columns=(*_OF_CHARGES, TEXT("queue", "An app that was moved has a row for each"), *_PERIOD, *_FIGURES),
    table=(
        Cell("ID", "id"),
        Cell("NAME", "name", 1, elastic=True),
        Cell("USER", "user", 3, elastic=True),
        Cell("QUEUE", "queue", elastic=True),
        Cell("STATUS", "outcome", 3, status=True),
        Cell("GB-HOURS", "memory_mb_seconds"),
        *_USE,
        _VCORES,
        Cell("COST", "cost"),
    ),
)
def list_charges(
    reader: Reader, filters: Filters, row: dict[str, str | None] | None = None, part: str | None = None, **prices: float
) -> Answer:
    """The largest share comes first."""
    row = dict(row or {})
    narrowing = {key: value for key, value in row.items() if value and key in WHOSE and not getattr(filters, key)}
    if (queue := row.get("queue") or "").endswith(OWN):
        row["queue"] = queue.removesuffix(OWN)
        narrowing.pop("queue", None)
    elif "queue" in narrowing:  # As in `usage`, a parent includes its children.
        del row["queue"]
    by = ("app", "queue", *row)
    tally = Tally(reader, filters.set(**narrowing), by, price=_price(**prices)).only_behind(row).count()
    chosen = {keys[:2]: sums for (_, keys), sums in tally.sums.items() if keys[2:] == (*row.values(),)}
    apps = app_query.with_aggregates(reader, sorted({app for app, _ in chosen}))
    records = (
        {column.name: apps[app][column.name] for column in _OF_CHARGES}
        | _record(tally, ("queue",), (*_PERIOD, *_FIGURES), 0, (queue,), sums)
        for (app, queue), sums in chosen.items()
    )
    return listed(
        (record for record in records if not part or record[f"{part}_mb_seconds"]),
        key=lambda each: [each["cluster"], each["id"], each["queue"] or ""],
        rank=lambda each: [-each[f"{part or 'memory'}_mb_seconds"]],
    )


def _parents(tally: Tally, by: Sequence[str]) -> set[str]:
    """The queues that have a child among the rows."""
    paths = {(keys[by.index("queue")] or "").removesuffix(OWN) for _, keys in tally.sums} if "queue" in by else set()
    return {path.rsplit(".", cut)[0] for path in paths for cut in range(1, path.count(".") + 1)}


def _price(gb_hour_price: float | None = None, vcore_hour_price: float | None = None) -> Price | None:
    given = gb_hour_price is not None or vcore_hour_price is not None
    return Price(gb_hour_price or 0, vcore_hour_price or 0) if given else None


def _records(tally: Tally, by: Sequence[str], columns: Sequence[Column]) -> Iterator[Record]:
    return (_record(tally, by, columns, period, keys, sums) for (period, keys), sums in tally.sums.items())


def _record(tally: Tally, by: Sequence[str], columns: Sequence[Column], period: int, keys: Keys, sums: Sums) -> Record:
    found = tally.figures(sums) | {"since": tally.bounds[period], "until": tally.bounds[period + 1]}
    return dict(zip(map(column_of, by), keys, strict=True)) | {column.name: found[column.name] for column in columns}
