"""What the ordinary charts show. static/charts.js hands these to Plotly."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Final

from store.reading.columns import Record
from yarnmodel.times import duration

_MOST_SERIES: Final = 7


def levels(rows: list[Record], wholes: Collection[str], parts: Collection[str], window: Record) -> Record:
    """Allocation stacked by `parts`, under the capacity and the pending demand of the `wholes` together."""
    of_entity = defaultdict(list)
    for row in rows:
        of_entity[row["entity"]].append(row)
    stacked = _largest({name: [(row["at"], row["allocated_mb"]) for row in of_entity[name]] for name in parts})
    lines = {"capacity_mb": "capacity", "pending_mb": "pending", "container_physical_mb": "physical"}
    series = [_series(name, "area", points, 1024) for name, points in stacked.items()]
    for figure, form in lines.items():
        points: dict[int, int | None] = {}
        for row in (row for name in wholes for row in of_entity[name]):
            so_far = points.get(row["at"])
            points[row["at"]] = so_far if row[figure] is None else (so_far or 0) + row[figure]
        series += [_series(form, form, [*points.items()], 1024)] if {*points.values()} - {None} else []
    return {"unit": "GB", "series": series, "range": [window["since"], window["until"]]}


def counts(points: list[tuple[int, int]], unit: str) -> Record:
    """Counts for each minute, gathered into periods that a chart can show."""
    times, found = [at for at, _ in points], Counter[int]()
    step = next(
        (each for each in (60_000, 600_000, 3_600_000) if max(times, default=0) - min(times, default=0) < 120 * each),
        6 * 3_600_000,
    )
    for at, count in points:
        found[at - at % step] += count
    series = (
        [_series(f"{unit} in {duration(step)}", "bar", sorted(found.items()), 1) | {"width": step}] if found else []
    )
    return {"unit": "", "series": series}


def durations(runs: list[Record], now: int) -> Record:
    """How long each run of a job took from its launch, by outcome."""
    points = defaultdict(list)
    for run in (run for run in runs if run["started_at"]):
        took = (run["finished_at"] or now) - (run["launched_at"] or run["started_at"])
        points[run["outcome"] or "live"].append((run["started_at"], max(took, 0)))
    return {"unit": "min", "series": [_series(name, "dot", found, 60_000) for name, found in sorted(points.items())]}


def real_use(runs: list[Record]) -> Record:
    """For each run, what its measured containers used, and on top of that what they held and did not use."""
    measured = [run for run in runs if run["measured_mb_seconds"] and run["started_at"]]
    used = [(run["started_at"], run["used_mb_seconds"]) for run in measured]
    unused = [(run["started_at"], max(run["measured_mb_seconds"] - run["used_mb_seconds"], 0)) for run in measured]
    series = [
        _series(name, "bar", points, 1024 * 3600)
        for name, points in (("used", used), ("requested, and not used", unused))
    ]
    return {"unit": "GB-hours", "series": series if measured else []}


def usage(rows: list[Record], by: str) -> Record:
    points, widths = defaultdict(list), {row["since"]: 0.9 * (row["until"] - row["since"]) for row in rows}
    for row in rows:
        if row.get("leaf", True):
            points[row[by] or "(none)"].append((row["since"], row["memory_mb_seconds"]))
    series = [
        _series(name, "bar", found, 1024 * 3600) | {"width": [widths[at] for at, _ in found]}
        for name, found in _largest(points).items()
    ]
    return {"unit": "GB-hours", "series": series, "range": rows and [min(widths), max(row["until"] for row in rows)]}


def _largest(series: dict[str, list[tuple[int, int | None]]]) -> dict[str, list[tuple[int, int | None]]]:
    """More colours than this cannot be told apart."""
    ranked = sorted(series, key=lambda name: -sum(value or 0 for _, value in series[name]))
    rest: Counter[int] = Counter()
    for name in ranked[_MOST_SERIES:]:
        rest.update({at: value for at, value in series[name] if value is not None})
    return {name: series[name] for name in sorted(ranked[:_MOST_SERIES])} | (
        {"all others": sorted(rest.items())} if rest else {}
    )


def _series(name: str, form: str, points: Sequence[tuple[int, int | None]], unit: int) -> Record:
    return {
        "name": name,
        "form": form,
        "x": [at for at, _ in points],
        "y": [value and round(value / unit, 4) for _, value in points],
    }
