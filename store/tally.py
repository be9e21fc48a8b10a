"""Add up usage and its cost by period and by any keys. `usage`, `bill` and `charges` are all this one sum."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import pairwise, product
from operator import attrgetter
from typing import Any, Final

from sqlalchemy import ColumnElement, or_, select, true

from store import app_summaries, app_sums, level_summaries
from store.app_sums import Detail, Group, Share, is_keyed
from store.queries import apps as app_query
from store.queries.leaks import list_leaks
from store.reading.columns import Record
from store.reading.filters import Filters
from store.reading.periods import bounds
from store.reading.reader import Reader, contains
from store.schema import aggregates, apps, usage_samples
from store.spans import overlapping
from store.words import ids_of
from yarnmodel.billing import Price, listed
from yarnmodel.errors import FilterError, UsageError
from yarnmodel.jobs import tag_with
from yarnmodel.states import in_queue

KEYS: Final = ("user", "queue", "type", "tag", "job", "team")
"""What usage can be grouped by, besides tag:KEY."""
OWN: Final = ".(own)"
"""After a queue's path, this names what ran in that queue itself, if it has children in another cluster or period."""
Keys = tuple[Any, ...]
Sums = defaultdict[str | tuple[str], float]
"""Each figure by its name, and the seconds of a further resource by (name,)."""

_MOST_APPS: Final = 200_000
_DECIDED_BY: Final = {"tag": ("tags",), "team": ("queue", "user", "tags")}


def read_keys(text: str) -> tuple[str, ...]:
    keys = tuple(text.lower().replace(",", " ").split())
    for key in keys:
        if column_of(key) not in KEYS or (":" in key and not (key.startswith("tag:") and key[4:])):
            raise ValueError(f"{key!r} is not one of: {', '.join(KEYS)}, or tag:KEY")
    if not 0 < len({*map(column_of, keys)}) == len(keys) <= 2:
        raise ValueError("give one key, or two different ones like team,queue")
    return keys


def column_of(key: str) -> str:
    return key.partition(":")[0]


class Tally:
    """An app first counts whole in the period of its start. One that outlasts that period is then shared out.

    With `parents`, it counts in each queue above its own too, and under OWN. The key "app" gives its aggregate.
    """

    def __init__(
        self, reader: Reader, filters: Filters, by: Sequence[str], parents: bool = False, price: Price | None = None
    ) -> None:
        self.bounds = bounds(reader, filters)
        self.sums: defaultdict[tuple[int, Keys], Sums] = defaultdict(lambda: defaultdict(int))
        self._reader, self._filters, self._by, self._parents = reader, filters, by, parents
        self._billing = reader.billing._replace(prices=(price,)) if price else reader.billing
        self.priced = bool(self._billing.prices)
        if "team" in by and not self._billing.teams:
            raise FilterError("by", "there are no teams. Add [[teams]] to the settings, and give those to yarnline")
        self._queue = reader.full_queue(filters.queue)
        self._whose = Filters(now=filters.now, user=filters.user, type=filters.type, tag=filters.tag, job=filters.job)
        self._wanted = list(app_query.matching(reader, self._whose))
        tags = [filters.tag or ":", *(tag for team in self._billing.teams if "team" in by for tag in listed(team.tags))]
        all_tags = "tag" in by or not all(map(is_keyed, tags))
        self._detail: Detail = "apps" if "app" in by else "tags" if all_tags else "keyed tags"
        self._path, self._price = cache(self._full_path), cache(self._price_of)

    def only_behind(self, row: Mapping[str, str | None]) -> "Tally":
        """Read no app that cannot count in this row. Counting app by app takes memory, so it has a limit."""
        self._wanted += [self._ever_in([self._queue])] if self._queue != "root" else []
        if teams := [team for team in self._billing.teams if team.name == row.get("team")]:
            queues, users, tags = (
                [each for team in teams for each in listed(getattr(team, name))] for name in ("queues", "users", "tags")
            )
            tagged = (contains(apps.c.tags, f",{tag},") for tag in tags)
            in_one = self._ever_in([self._reader.full_queue(queue) for queue in queues])
            self._wanted.append(or_(in_one, self._reader.one_of(apps.c.user, users), *tagged))
        for key, value in row.items():
            self._wanted += [contains(apps.c.tags, value[len(key) - 3 :])] if key.startswith("tag:") and value else []
        chosen = select(apps.c.aggregate).where(overlapping(apps, self.bounds[0], self.bounds[-1]), *self._wanted)
        if self._reader.connection.scalar(chosen.where(*self._reader.apps_in_cluster()).offset(_MOST_APPS).limit(1)):
            raise UsageError(
                f"That is over {_MOST_APPS:,} apps. Ask for a shorter window, or read the view yarn_usage."
            )
        return self

    def _ever_in(self, queues: Sequence[str]) -> ColumnElement[bool]:
        """A log may name a queue by the end of its path alone."""
        reader = self._reader
        found = (
            word
            for queue in queues
            for word in reader.matching_words(queue.removeprefix("root."), partial(in_queue, queue=queue))
        )
        paths = map(reader.words.text, found)
        words = ids_of(*(path.split(".", cut)[-1] for path in paths for cut in range(path.count(".") + 1)))
        moved_out = select(usage_samples.c.aggregate).where(usage_samples.c.queue.in_(words))
        return apps.c.queue.in_(words) | apps.c.aggregate.in_(moved_out) if "root" not in queues else true()

    def count(self) -> "Tally":
        """A change of price cuts a period in two. The apps are then counted apart, so that none counts twice."""
        changes = {
            price.since_ms for price in self._billing.prices if self.bounds[0] < price.since_ms < self.bounds[-1]
        }
        edges = sorted({*self.bounds, *changes}) if changes else self.bounds
        cut = len(edges) > len(self.bounds)
        for number, shares in self._shares(edges).items():
            self._add(bisect_right(self.bounds, edges[number]) - 1, edges[number], shares, apps=not cut)
        for period, shares in self._shares(self.bounds).items() if cut else ():
            self._add(period, self.bounds[period], shares, amounts=False)
        self._count_leaks()
        return self

    def count_idle(self) -> "Tally":
        """The guarantee that each leaf queue left unallocated. It belongs to no user, job or tag."""
        edges = sorted(
            {*self.bounds, *(min(max(each.since_ms, self.bounds[0]), self.bounds[-1]) for each in self._billing.prices)}
        )
        for reader in map(self._reader.of, self._reader.names if self._whose == Filters(now=self._filters.now) else ()):
            for at, sums in zip(
                edges, level_summaries.by_period(reader, edges, self._filters.now, self._queue), strict=False
            ):
                found = [each for each in sums.figures() if each[0]]
                parents = {(queue or "").rpartition(".")[0] for queue, _, _ in found}
                for queue, label, figures in found:
                    if queue not in parents and (idle := figures["idle_mb_seconds"]):
                        price = self._price(queue, label, at)
                        for keys in self._keys(Group(), queue):
                            own = self.sums[bisect_right(self.bounds, at) - 1, keys]
                            own["idle_mb_seconds"] += idle
                            own["idle_cost"] += price.of(idle) if price else 0
        return self

    def figures(self, sums: Sums) -> Record:
        """A row's figures, as queries give them."""
        found: Record = defaultdict(int, {name: value for name, value in sums.items() if isinstance(name, str)})
        measured, used = found["measured_mb_seconds"], found["used_mb_seconds"]
        found |= app_query.real_use(found["memory_mb_seconds"], measured, used, found["cpu_ms"])
        found["unused_mb_seconds"] = measured - used if measured else None
        found["resource_seconds"] = {
            name[0]: value for name, value in sums.items() if isinstance(name, tuple) and value
        }
        for name in ("cost", "unused_cost", "failed_cost", "idle_cost"):
            found[name] = round(found[name], 6) if self.priced and (measured or name != "unused_cost") else None
        found["unpriced_mb_seconds"] = found["unpriced_mb_seconds"] if self.priced else None
        return found

    def _shares(self, edges: Sequence[int]) -> dict[int, list[Share]]:
        reader, before = self._reader, overlapping(apps, edges[0], edges[0])
        spread = set(
            reader.connection.scalars(select(apps.c.aggregate).where(before, *reader.apps_in_cluster(), *self._wanted))
        )
        shares: defaultdict[int, list[Share]] = defaultdict(list)
        for period, part in app_summaries.used(reader, edges, self._wanted, self._detail):
            shares[period] += part.shares
            spread.update(number for number, end in part.outlasting if end > edges[period + 1])
        for app in app_sums.usage_of(reader, sorted(spread), self._detail):
            first = bisect_right(edges, app.since) - 1
            if first >= 0 and app.ended:
                shares[first] += ((group, [-each for each in figures]) for group, figures in app.shares())
            for period in range(max(first, 0), min(bisect_right(edges, app.until), len(edges) - 1)):
                shares[period] += app.shares(edges[period], edges[period + 1])
        chosen = app_query.chosen_words(reader, self._whose)
        if tag := self._filters.tag:
            seen = {group.tags for found in shares.values() for group, _ in found}
            chosen["tags"] = [tags for tags in seen if tags and f",{tag.lower()}," in f",{tags.lower()},"]
        return {period: app_sums.with_words(found, chosen) for period, found in shares.items()}

    def _add(self, period: int, at: int, shares: list[Share], apps: bool = True, amounts: bool = True) -> None:
        """The shares are first added up by what decides their rows, which leaves far fewer."""
        names = {"outcome", "earlier_queues", "resource"}
        names.update(name for key in map(column_of, self._by) for name in _DECIDED_BY.get(key, (key,)))
        names.update(("queue", "label") if self.priced else ("queue",) if self._queue != "root" else ())
        deciding, text = attrgetter(*names), self._reader.words.text
        for values, figures in app_sums.added_up((deciding(group), figures) for group, figures in shares):
            if not any(figures):  # These apps started in the period, but came to this queue later.
                continue
            group = Group(**dict(zip(names, values, strict=True)))
            queue = self._path(group.queue)
            price = self._price(queue, group.label and text(group.label), at) if self.priced else None
            found = _amounts(group, figures, group.outcome and text(group.outcome), price) if amounts else {}
            counted = {keys for each in group.earlier_queues for keys in self._keys(group, self._path(each))}
            for keys in self._keys(group, queue):
                own = self.sums[period, keys]
                own["apps"] += figures[0] if apps and not group.resource and keys not in counted else 0
                for name, amount in found.items():
                    own[name] += amount

    def _count_leaks(self) -> None:
        reader, by_app = self._reader, defaultdict(list)
        for leak in list_leaks(
            reader, Filters(now=self._filters.now, since=self.bounds[0], until=self.bounds[-1])
        ).rows(None):
            by_app[leak["cluster"], leak["app_id"]].append(leak)
        for (cluster, app_id), leaks in by_app.items():
            for row in reader.connection.execute(
                app_query.everything().where(aggregates.c.name == app_id, *self._wanted)
            ).all():
                group = Group(
                    row.user, row.type, row.queue, row.job, tags=(row.tags or "").strip(","), app=row.aggregate
                )
                for leak in (
                    leaks if row.cluster in reader.clusters and reader.clusters[row.cluster].name == cluster else ()
                ):
                    since, until = leak["since"], leak["last_seen_at"]
                    ends = [
                        (leak["memory_mb"] or 0) * (min(max(at, since), until) - since) // 1000 for at in self.bounds
                    ]
                    for period, (before, after) in enumerate(pairwise(ends)):
                        for keys in self._keys(group, self._path(row.queue)) if after > before else ():
                            self.sums[period, keys]["leaked_mb_seconds"] += after - before

    def _keys(self, group: Group, queue: str | None) -> Iterable[Keys]:
        """The rows that an app counts in, while it is in this queue."""
        return product(*(self._values(key, group, queue) for key in self._by)) if in_queue(queue, self._queue) else ()

    def _values(self, key: str, group: Group, queue: str | None) -> Sequence[object]:
        text, tags = self._reader.words.text, group.tags.split(",") if group.tags else []
        match key.partition(":"):
            case "queue", _, _ if queue and self._parents:
                return [queue + OWN, *(queue.rsplit(".", cut)[0] for cut in range(queue.count(".") + 1))]
            case "queue", _, _:
                return [queue]
            case "tag", "", _:
                return tags or [None]
            case "tag", _, name:
                tag = tag_with(filter(is_keyed, tags), name)
                return [tag and f"{tag[: len(name)]}:{tag[len(name) + 1 :]}"]  # So team=ads is team:ads.
            case "team", _, _:
                return [
                    self._billing.team_of(queue, text(group.user) if group.user else None, tags, self._reader.queues)
                ]
            case "user" | "type", _, _:
                return [text(word) if (word := getattr(group, key)) else None]
        return [getattr(group, key)]

    def _full_path(self, queue: int | None) -> str | None:
        """A log may name a queue by the end of its path alone."""
        name = self._reader.words.text(queue) if queue else None
        if name is None or name.startswith("root."):
            return name
        found = self._reader.matching_words(
            f".{name}", lambda path: path.startswith("root.") and path.endswith(f".{name}")
        )
        return self._reader.words.text(found[0]) if len(found) == 1 else name

    def _price_of(self, queue: str | None, label: str | None, at: int) -> Price | None:
        return self._billing.price_of(queue, label, at, self._reader.queues)


def _amounts(
    group: Group, figures: Sequence[int], outcome: object, price: Price | None
) -> dict[str | tuple[str], float]:
    found: dict[str | tuple[str], float]
    if group.resource:
        cost = price.of(0, others={group.resource: figures[0]}) if price else 0
        found = {(group.resource,): figures[0], "cost": cost}
    else:
        found = dict(zip(app_sums.FIGURES[1:], figures[1:], strict=True))
        memory = found["memory_mb_seconds"]
        found |= {f"{outcome}_mb_seconds": memory} if outcome in ("failed", "killed") else {}
        if price:
            found["cost"] = price.of(memory, found["vcore_seconds"])
            found["unused_cost"] = price.of(found["measured_mb_seconds"] - found["used_mb_seconds"])
        else:
            found["unpriced_mb_seconds"] = memory
    return found | ({"failed_cost": found.get("cost", 0)} if outcome == "failed" else {})
