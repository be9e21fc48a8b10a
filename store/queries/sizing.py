"""Say what each job's containers should ask for."""

import math
from collections.abc import Iterator
from statistics import median_high
from typing import Final

from store.database import AnyRow
from store.reading import lookups
from store.reading.answers import Answer, listed
from store.reading.columns import CLUSTER, INTEGER, MB, MB_SECONDS, MONEY, TEXT, Cell, Record
from store.reading.filters import WHOSE, Filters
from store.reading.jobs import Job, jobs
from store.reading.query import query
from store.reading.reader import Reader
from store.records import SIZES
from store.schema import apps, readings
from yarnmodel import ids, sizing
from yarnmodel.records import Size
from yarnmodel.units import DAY_MS

_MONTH_MS: Final = 30 * DAY_MS
_HADOOPS_MINIMUM_MB: Final = 1024
_AT_THE_MAXIMUM: Final = "Give it smaller tasks, or raise yarn.scheduler.maximum-allocation-mb"
_CAVEATS: Final = {
    "oversized": "The peaks show that this much was enough. A JVM fills the heap that it is given, so less may do too; "
    "and a smaller heap can spill or collect more. Peaks are sampled, and larger input is not foreseen.",
    "near_limit": "A JVM fills the heap that it is given, so a high peak does not prove that it needs it. "
    "If most is heap, a smaller heap in the same container is as safe.",
    "out_of_memory": "A run lacked memory, so its peak shows only what was too little.",
}
COLUMNS: Final = (
    CLUSTER,
    TEXT("job"),
    TEXT("user"),
    TEXT("role", "master or worker. Workers of different sizes have a row each"),
    MB("requested_mb", "By the latest run"),
    MB("peak_mb", "The highest of these runs"),
    MB("suggested_mb", "For the whole container"),
    TEXT("reason", "oversized, near_limit, out_of_memory or fits"),
    INTEGER("runs", "How many of the last 20 succeeded and were measured"),
    MB_SECONDS(
        "saving_mb_seconds", "An estimate for 30 days, from the measured containers alone. Below 0 it costs more"
    ),
    MONEY("saving", "That, at the settings' price"),
    TEXT("setting", "What to change, for Spark with its default overhead, MapReduce, Tez and Flink"),
    TEXT("caveat", "What the peaks do and do not prove"),
)


@query(
    "sizing",
    "say how much memory each job should ask for, the largest saving first",
    filters=(*WHOSE, "since", "until"),
    columns=COLUMNS,
    table=(
        Cell("JOB", "job", elastic=True),
        Cell("USER", "user", 5, elastic=True),
        Cell("ROLE", "role"),
        Cell("REQUESTED", "requested_mb"),
        Cell("PEAK", "peak_mb"),
        Cell("SUGGESTED", "suggested_mb"),
        Cell("REASON", "reason", 4),
        Cell("RUNS", "runs", 3),
        Cell("GB-HOURS A MONTH", "saving_mb_seconds", 2),
        Cell("SAVING", "saving", 2),
        Cell("SETTING", "setting", 1, elastic=True),
    ),
    footnote="A peak shows what was enough, not what is needed: a JVM fills the heap that it is given.",
)
def list_sizing(reader: Reader, filters: Filters) -> Answer:
    found = list(jobs(reader, filters, sizing.RUNS, readings.c.sizes, apps.c.short_of_memory))
    runs = {job[:3]: [(run, _sizes(reader, run)) for run in job.latest if run.sizes] for job in found}
    seen = {size.requested_mb for each in runs.values() for _, sizes in each for size in sizes}
    schedulers = {name: _scheduler(reader.of(name), seen) for name in reader.names}
    return listed(
        (row for job in found for row in _rows(reader, job, runs[job[:3]], schedulers[job.cluster])),
        key=lambda row: [row["cluster"], row["job"], row["user"] or "", row["role"], row["requested_mb"]],
        rank=lambda row: [-row["saving_mb_seconds"]],
    )


def _scheduler(reader: Reader, sizes: set[int]) -> sizing.Scheduler:
    """If the RM's settings are closed to us, every size that was given out is a multiple of the step."""
    cluster = lookups.histories(reader, [ids.CLUSTER]).get(ids.CLUSTER)
    said, guess = cluster.fields if cluster else {}, math.gcd(_HADOOPS_MINIMUM_MB, *sizes)
    return sizing.Scheduler(
        said.get("min_allocation_mb", guess), said.get("allocation_step_mb", guess), said.get("max_allocation_mb")
    )


def _sizes(reader: Reader, run: AnyRow) -> list[Size]:
    """The master, and then the workers in the order in which they began. A failure for memory is put down to some."""
    sizes = sorted(SIZES.decode(run.sizes), key=lambda size: (not size.master, size.first))
    if run.short_of_memory and not any(size.killed_for_memory for size in sizes):
        part = reader.words.text(run.short_of_memory)
        own = [size for size in sizes if size.master == (part == "master")]
        own.sort(key=lambda size: (size.peak_mb or 0) / size.requested_mb if part == "worker" else 0)
        for size in own[:1] if part == "map" else own[-1:]:
            size.killed_for_memory = True
    return sizes


def _rows(
    reader: Reader, job: Job, runs: list[tuple[AnyRow, list[Size]]], scheduler: sizing.Scheduler
) -> Iterator[Record]:
    text, starts = reader.words.text, [run.live_from for run in job.latest]
    # Runs that all fall within one day are taken for one day's.
    a_month = _MONTH_MS / max((starts[0] - starts[-1]) * len(starts) / max(len(starts) - 1, 1), DAY_MS) * len(starts)
    for master in (True, False):
        of_role = [(run, own) for run, sizes in runs if (own := [size for size in sizes if size.master == master])]
        if not of_role:
            continue
        # A run that failed early, or is still live, may not have got to all its sizes.
        usual = median_high(len(own) for _, own in of_role)
        latest, sizes = next(each for each in of_role if len(each[1]) >= usual)
        app_type = text(latest.type).upper() if latest.type else ""
        price = reader.billing.price_of(
            latest.queue and text(latest.queue), latest.label and text(latest.label), starts[0], reader.queues
        )
        for place, size in enumerate(sizes):
            same = [(run, each) for run, own in of_role if (each := _counterpart(own, sizes, place))]
            ended = [(run, each.peak_mb) for run, each in same if each.peak_mb is not None and run.live_until]
            highest = max((peak for _, peak in ended), default=None)
            # A run that did not succeed may have stopped early, so it counts only if it had the highest peak.
            peaks = [peak for run, peak in ended if run.outcome and text(run.outcome) == "succeeded"]
            short_at = max((each.requested_mb for _, each in same if each.killed_for_memory), default=0)
            if not (advice := sizing.suggest(size.requested_mb, peaks, highest or 0, short_at, app_type, scheduler)):
                continue
            (suggested, reason), seconds = advice, sum(each.measured_ms for _, each in same) / 1000 / len(starts)
            saving, more = round((size.requested_mb - suggested) * seconds * a_month), suggested - size.requested_mb
            yield {
                "cluster": job.cluster,
                "job": job.name,
                "user": job.user,
                "role": "master" if master else "worker",
                "requested_mb": size.requested_mb,
                "peak_mb": highest,
                "suggested_mb": suggested,
                "reason": reason,
                "runs": len(peaks),
                "saving_mb_seconds": saving,
                "saving": price and round(price.of(saving), 6),
                "setting": sizing.setting_for(app_type, 0 if master else place + 1, len(sizes), suggested, more)
                if more
                else _AT_THE_MAXIMUM
                if reason == "out_of_memory"
                else None,
                "caveat": _CAVEATS.get(reason),
            }


def _counterpart(own: list[Size], latest: list[Size], place: int) -> Size | None:
    """In an earlier run, the containers that stand for these of the latest, though they may have been resized."""
    if len(own) == len(latest):
        return own[place]
    return next((size for size in own if size.requested_mb == latest[place].requested_mb), None)
