"""What a long-lived app's containers show of whether it is in use."""

from collections import Counter
from typing import Final, NamedTuple

from sqlalchemy import case, func, select

from store.archive.scope import Scope
from store.reading import samples
from store.reading.reader import Reader
from store.schema import containers
from yarnmodel.ids import serial_of

_IDLE_MILLICORES: Final = 50


class Holding(NamedTuple):
    """An app's live containers at an instant."""

    since: int
    """When one last began or ended."""
    until: int | None
    """When the next did."""
    nodes: list[str]
    """The node of each."""
    memory_mb: int
    has_master: bool


def holding(reader: Reader, app_id: str, at: int) -> Holding:
    row = containers.c
    scope = Scope(containers, aggregates=reader.aggregates_named(app_id))
    own = row.aggregate.in_(scope.aggregates or [])
    last = func.max(case((row.live_until <= at, row.live_until), (row.live_from <= at, row.live_from)))
    following = func.min(case((row.live_from > at, row.live_from), (row.live_until > at, row.live_until)))
    lasts, followings = zip(*reader.containers(select(last, following).where(own), scope), strict=True)
    since, until = max(filter(None, lasts), default=None), min(filter(None, followings), default=None)
    query = select(row.node, row.memory_mb, row.number).where(own, row.live_from <= at)
    live = list(
        reader.containers(query.where(func.coalesce(row.live_until, at + 1) > at), scope._replace(since=at, until=at))
    )
    nodes = [reader.words.text(each.node) if each.node else "" for each in live]
    has_master = any(serial_of(each.number) == 1 for each in live)
    return Holding(since or at, until, nodes, sum(each.memory_mb or 0 for each in live), has_master)


def were_idle(reader: Reader, nodes: list[str], since: int, until: int) -> bool:
    """Whether all containers on these nodes together used next to no CPU.

    It goes by node because YARN gives a container's own CPU only after it has ended.
    """
    count = Counter(nodes)
    names = {number: name for number, (_, name) in reader.named(reader.aggregates_named(*count)).items()}
    measured, most = set(), dict[str, int]()
    figures = ("container_physical_mb", "container_physical_millicores")
    for node, _, _, memory, cpu in samples.between(reader, names, since, until, figures, of_nodes=True):
        if memory:  # A node that measures nothing reports zeros.
            measured.add(names[node])
        if cpu is not None:
            most[names[node]] = max(most.get(names[node], 0), cpu)
    return all(
        node in measured and node in most and most[node] <= _IDLE_MILLICORES * own for node, own in count.items()
    )
