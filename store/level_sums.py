"""Add up the samples of queues, nodes and the cluster over stretches of time, each weighted by how long it held."""

from bisect import bisect_right
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby, pairwise
from operator import add, itemgetter
from typing import Final

from msgspec import Struct

from store.database import AnyRow
from store.reading import samples
from store.reading.columns import Record
from store.reading.reader import Reader
from store.reading.topology import rows_of
from store.schema import topology
from yarnmodel.ids import Kind
from yarnmodel.records import LONGEST_SAMPLE_PERIOD_MS
from yarnmodel.states import in_queue

# The table level_summaries holds sums in the order of these names. A migration that changes them must empty it.
_AVERAGED: Final = (
    *("capacity_mb", "max_mb", "allocated_mb", "reserved_mb", "pending_mb"),
    *("capacity_vcores", "allocated_vcores", "pending_vcores"),
)
_TIMED: Final = (
    *("seen", "hosts_seen", "borrowing", "pending"),
    *("memory_bound", "vcore_bound", "am_bound", "otherwise_bound"),
)
_PHYSICAL: Final = ("physical_mb", "container_physical_mb", "physical_millicores")
_LIMITS: Final = ("max_vcores", "pending_apps", "am_used_mb", "am_limit_mb", "limited_users")
_NEARLY: Final = 0.95  # A queue is full when no further container fits, which is a little below its limit.
_UNKNOWN: Final = -1

Stretch = tuple[int, int, "Sums"]
"""From when and until when the cluster was seen, and the sums that this time counts in."""


class _QueueSums(Struct, array_like=True, gc=False):
    totals: list[float]
    """The milliseconds of each of _TIMED; for each of _AVERAGED, how long it was known; then their integrals."""
    peak_allocated_mb: int
    peak_pending_mb: int
    idle: float | None = None
    """The integral of the guarantee that was not allocated. Summaries of revision 0008 lack it."""
    user_bound: float = 0
    """The part of otherwise_bound in which a user had reached the user limit."""
    starved: float = 0
    """The part in which none had, and the queue was below its guarantee."""

    @property
    def idle_mb_ms(self) -> float:
        """Without the integral, time spent borrowing offsets idle time in the same summary."""
        integrals = dict(zip(_AVERAGED, self.totals[-len(_AVERAGED) :], strict=True))
        return max(integrals["capacity_mb"] - integrals["allocated_mb"], 0) if self.idle is None else self.idle


class Sums(Struct, array_like=True):
    queues: dict[tuple[str | None, str | None], _QueueSums] = {}
    """By queue and label partition. The whole cluster has neither."""
    hosts: dict[tuple[str, str], float] = {}
    """The integrals of the nodes' physical use, by label partition and figure."""

    def add_queue(self, key: tuple[str | None, str | None], more: _QueueSums) -> None:
        if own := self.queues.get(key):
            more = _QueueSums(
                list(map(add, own.totals, more.totals)),
                max(own.peak_allocated_mb, more.peak_allocated_mb),
                max(own.peak_pending_mb, more.peak_pending_mb),
                own.idle_mb_ms + more.idle_mb_ms,
                own.user_bound + more.user_bound,
                own.starved + more.starved,
            )
        self.queues[key] = more

    def add(self, other: "Sums", top: str = "root") -> None:
        """Add the other's sums for the queue `top` and those below it."""
        for key, more in other.queues.items():
            if top == "root" or (key[0] and in_queue(key[0], top)):
                self.add_queue(key, more)
        for figure, integral in other.hosts.items():
            self.hosts[figure] = self.hosts.get(figure, 0) + integral

    def figures(self) -> Iterator[tuple[str | None, str | None, Record]]:
        """Each queue and label partition, with its averages, peaks and times."""
        for (queue, label), sums in self.queues.items():
            timed, rest = sums.totals[: len(_TIMED)], sums.totals[len(_TIMED) :]
            times = dict(zip(_TIMED, timed, strict=True)) | {"user_bound": sums.user_bound, "starved": sums.starved}
            times["otherwise_bound"] -= sums.user_bound + sums.starved
            found: Record = {f"{name}_seconds": round(ms / 1000) for name, ms in times.items()}
            for name, known_ms, integral in zip(_AVERAGED, rest, rest[len(_AVERAGED) :], strict=False):
                found[name] = round(integral / known_ms) if known_ms else None
            found["idle_mb_seconds"] = None if found["capacity_mb"] is None else round(sums.idle_mb_ms / 1000)
            for name in ("peak_allocated_mb", "peak_pending_mb"):
                found[name] = None if getattr(sums, name) == _UNKNOWN else getattr(sums, name)
            for name in _PHYSICAL if queue in (None, "root") else ():
                used = [each for key, each in self.hosts.items() if key[1] == name and label in (None, key[0])]
                found[name] = round(sum(used) / timed[1]) if used and timed[1] else None
            yield queue, label, found


def add_samples(reader: Reader, stretches: Sequence[Stretch], top: str, pruned_until: int) -> None:
    """Add to each stretch's sums. The stretches are in order, and all that lies between them is read too."""
    queues = reader.connection.execute(rows_of(reader, Kind.QUEUE)).all()
    names: dict[int, str | None] = {row.aggregate: row.name for row in queues if in_queue(row.name, top)}
    if top == "root":
        names |= {row.aggregate: None for row in reader.connection.execute(rows_of(reader, Kind.CLUSTER))}
    text = reader.words.text
    for sample, sums, since, until in _held(reader, names, (*_AVERAGED, *_LIMITS), stretches):
        levels = sample[3 : 3 + len(_AVERAGED)]
        if levels.count(None) < len(levels):
            queue, ms = names[sample[0]], until - since
            totals: list[float] = [ms, max(until - max(since, pruned_until), 0)]
            states = _states(sample)
            totals += [ms * flag for flag in (*states, *(level is not None for level in levels))]
            totals += [float(ms * (level or 0)) for level in levels]
            peaks = (_UNKNOWN if level is None else level for level in (sample.allocated_mb, sample.pending_mb))
            idle = float(ms * max((sample.capacity_mb or 0) - (sample.allocated_mb or 0), 0))
            own = _QueueSums(totals, next(peaks), next(peaks), idle)
            if states[-1] and sample.limited_users:
                own.user_bound = ms
            elif states[-1] and queue not in (None, "root") and idle > (1 - _NEARLY) * ms * (sample.capacity_mb or 0):
                own.starved = ms
            sums.add_queue((queue, queue and text(sample[2])), own)
    if top == "root":
        nodes = rows_of(reader, Kind.NODE).with_only_columns(topology.c.aggregate)
        # A node's last sample can be a little later than its ending.
        present = nodes.where(topology.c.live | (topology.c.since >= stretches[0][0] - LONGEST_SAMPLE_PERIOD_MS))
        for sample, sums, since, until in _held(
            reader, reader.connection.scalars(present).all(), _PHYSICAL, stretches, of_nodes=True
        ):
            label, ms = text(sample[2]), max(until - max(since, pruned_until), 0)
            for name, level in zip(_PHYSICAL, sample[3:], strict=True):
                if level is not None:
                    sums.hosts[label, name] = sums.hosts.get((label, name), 0.0) + level * ms


def _held(
    reader: Reader,
    members: Collection[int],
    figures: Sequence[str],
    stretches: Sequence[Stretch],
    of_nodes: bool = False,
) -> Iterator[tuple[AnyRow, Sums, int, int]]:
    """Each sample, as its aggregate, time, label and figures, with from when until when it held in each stretch."""
    since, until = stretches[0][0], stretches[-1][1]
    found = samples.between(reader, members, since, until - 1, figures, of_nodes)
    ends = [end for _, end, _ in stretches]
    for _, own in groupby(found, itemgetter(0)):
        sets = [(at, list(rows)) for at, rows in groupby(sorted(own, key=itemgetter(1)), itemgetter(1))]
        for (start, held), (end, _) in pairwise([*sets, (until, [])]):
            index = bisect_right(ends, start)
            while index < len(ends) and stretches[index][0] < end:
                low, high, sums = stretches[index]
                for sample in held:
                    yield sample, sums, max(low, start), min(high, end)
                index += 1


def _states(sample: AnyRow) -> tuple[bool, ...]:
    """Whether each of _TIMED holds, but for the first two. Unmet demand is put down to one limit."""
    allocated, guarantee = sample.allocated_mb or 0, sample.capacity_mb
    borrowing = guarantee is not None and allocated > guarantee
    if not (sample.pending_mb or sample.pending_apps):
        return borrowing, False, False, False, False, False
    limit = sample.max_mb or guarantee
    memory = bool(
        limit and allocated + (sample.reserved_mb or 0) >= _NEARLY * limit
    )  # Nobody can have what is reserved.
    am_limit = sample.pending_apps and sample.am_limit_mb
    masters = not memory and bool(am_limit and (sample.am_used_mb or 0) >= _NEARLY * am_limit)
    # Vcores beyond the limit show that the scheduler does not count them.
    vcores = not (memory or masters) and bool(sample.max_vcores and sample.allocated_vcores == sample.max_vcores)
    return borrowing, True, memory, vcores, masters, not (memory or masters or vcores)
