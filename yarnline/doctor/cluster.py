"""The checks of the store, the RM, Livy and the nodes."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import closing
from typing import Final

from collectors.addresses import is_knox
from collectors.clock import CLOCK
from collectors.http import SourceError
from collectors.nm.collector import DEFAULT_INTERVAL_MS, SWEEP_PER_SECOND
from collectors.nm.measuring import WINDOW_SETTING
from collectors.rm.rights import POLLS, configuration
from migrations import NoStore, open_store
from store import clusters
from store.database import Database
from store.queries.dead_letters import list_dead_letters
from store.reading import lookups
from store.reading.filters import Filters
from store.reading.reader import Reader
from yarnline.answers.notes import delivery_troubles, held_kills
from yarnline.config.settings import Settings
from yarnline.doctor import Check
from yarnline.doctor.logs import logs
from yarnline.doctor.pushes import pushes
from yarnline.operations import archiving
from yarnline.sources import Collectors
from yarnmodel.errors import Problem
from yarnmodel.livy import tags_of
from yarnmodel.observations import AnyRead, AppsRead, Failure, Listing, NodesRead, QueuesRead
from yarnmodel.text import plural
from yarnmodel.times import duration

_MOST_SKEW_MS: Final = 3_000
_MANY_AN_HOUR: Final = 30_000  # That is about 100 GB a year.
_COMFORTABLE_DOWNTIME_MS: Final = 900_000
_RETENTION: Final = "yarn.resourcemanager.max-completed-applications"
_LIVY_CLEAN_UP_MS: Final = 780_000
_EXPIRIES: Final = (
    "yarn.am.liveness-monitor.expiry-interval-ms",
    "yarn.nm.liveness-monitor.expiry-interval-ms",
    "yarn.resourcemanager.rm.container-allocation.expiry-interval-ms",
    "yarn.nodemanager.sleep-delay-before-sigkill.ms",
)


async def examine(collectors: Collectors, settings: Settings) -> AsyncIterator[Check]:
    for check in _store(collectors, settings):
        yield check
    if not collectors.rms:
        yield Check("warn", "RM", "none is given, so there will be no queues, nodes or leaks", "Give it with --rm.")
        yield pushes(settings, [], {})
        return
    reads = await collectors.rm.poll(attempts_for_s=0.2)
    for url in collectors.rms:
        for check in await _rm(collectors, url, has_active=not isinstance(reads[0], Failure)):
            yield check
    for check in _reads(reads):
        yield check
    if apps := next((read for read in reads if isinstance(read, AppsRead)), None):
        try:
            conf = await configuration(collectors.http, collectors.rm.url)
        except SourceError as error:
            conf = {}
            yield Check(
                "warn", "Settings", f"cannot read {error}", "Retention and recovery were not checked against them."
            )
        collectors.nm.expect_masters(apps, filtered=False)
        for nodes in (read for read in reads if isinstance(read, NodesRead)):
            for check in await _node_managers(collectors, nodes):
                yield check
            if settings.measure and collectors.nm.targets:
                yield await _measuring(collectors, conf)
        if is_knox(collectors.rm.url):
            fact = "Knox hides the nodes, so they, their containers and container leaks are not recorded"
            yield Check("warn", "Gateway", fact, "Give the RM's own address, or take its pushes for the containers.")
        for _ in range(POLLS - 1 if collectors.rm.rights.filtered else 0):
            await collectors.rm.poll(attempts_for_s=0)
        yield _rights(collectors, apps, conf, settings)
        yield pushes(settings, collectors.rms, conf)
        for read in reads:
            collectors.logs.notice(read, collectors.rm)
        yield await logs(collectors, settings, apps, conf)
        for check in _configuration(apps, conf, len(collectors.rms)):
            yield check
        yield _graces(conf, settings)
        for check in _livy(apps, await collectors.livy.once()):
            yield check


def _store(collectors: Collectors, settings: Settings) -> list[Check]:
    try:
        with closing(open_store(settings.store, create=False)) as database, database.reading() as connection:
            clusters.check_same(clusters.find(connection, collectors.cluster), collectors.rms)
            reader, found = Reader(connection, None), [Check("ok", "Store", database.name)]
            if letters := list_dead_letters(reader, Filters(now=CLOCK.now())).total:
                advice = "See why with: yarnline dead-letters. Then remove them with: yarnline dead-letters --clear"
                found = [Check("warn", "Store", f"{plural(letters, 'row')} set aside", advice)]
            advice = "Check the receiver with: yarnline test-alert. See which with: yarnline alerts --all"
            found += (Check("warn", "Alerts", fact, advice) for fact in delivery_troubles(reader, CLOCK.now()))
            found += _archive(database, reader, settings)
            return found + [Check("warn", "Kills", fact) for fact in held_kills(reader)]
    except NoStore as missing:
        return [Check("ok", "Store", f"{missing.name} will be made by the first run")]
    except Problem as problem:
        return [Check("fail", "Store", str(problem))]


def _archive(database: Database, reader: Reader, settings: Settings) -> Iterator[Check]:
    if settings.archive_to or reader.archive.exists:
        try:
            yield Check("ok", "Archive", archiving.check(database, settings))
        except Problem as problem:
            yield Check("fail", "Archive", str(problem))
    if (
        not settings.archive_to
        and (count := lookups.containers_since(reader, CLOCK.now() - 3_600_000)) >= _MANY_AN_HOUR
    ):
        fact = f"{count:,} containers in the last hour add about {count * 24 * 400 / 10**9:,.1f} GB a day to the store"
        yield Check(
            "warn", "Growth", fact, 'An archive keeps them in a tenth of the space. Set to = "FOLDER" under [archive].'
        )


async def _rm(collectors: Collectors, url: str, has_active: bool) -> list[Check]:
    try:
        info, server_time = await collectors.rm.greet(url)
    except SourceError as error:
        # With no active RM, the failed poll reports this.
        return [Check("warn", "RM", str(error), "A failover to it would leave a gap.")] if has_active else []
    found = [Check("ok", "RM", f"{url} is {info.ha_state}, Hadoop {info.resource_manager_version}")]
    if server_time and abs(skew := server_time + 500 - collectors.clock.now()) > _MOST_SKEW_MS:
        fact = f"that of {url} is {duration(abs(skew))} {'ahead of' if skew > 0 else 'behind'} this machine's"
        found.append(Check("warn", "Clock", fact, "Run NTP on both: the timeline mixes their times."))
    return found


def _reads(reads: Sequence[AnyRead]) -> Iterator[Check]:
    for read in reads:
        if isinstance(read, Failure):
            yield Check("fail", "RM", f"cannot read {read.error}")
        elif isinstance(read, QueuesRead):
            yield Check("ok", "Queues", f"{len(read.rows)}, read every {duration(read.interval)}")
        if isinstance(read, Listing) and read.rejected:
            fact = f"{plural(len(read.rejected), 'row')} of {read.source} cannot be read: {read.rejected[0].reason}"
            yield Check("warn", "Replies", fact, "They will be set aside, and the rest recorded.")


def _rights(collectors: Collectors, apps: AppsRead, conf: dict[str, str], settings: Settings) -> Check:
    named = settings.auth != "kerberos"
    user = settings.hadoop_user if named else settings.principal or "our Kerberos principal"
    advice = f"Add {user} to yarn.admin.acl, or set [yarn] {'user' if named else 'keytab'} to one who is in it."
    if lack := collectors.rm.rights.lack(collectors.nm.hiding):
        return Check("fail", "Rights", lack.replace("our user", user), "Then run: yarn rmadmin -refreshAdminAcls")
    if conf.get("yarn.acl.enable") == "true" and all(app.user == user for app in apps.rows):
        admins = conf.get("yarn.admin.acl", "*")
        if admins.strip() != "*" and user not in admins.partition(" ")[0].split(","):
            return Check(
                "warn", "Rights", f"ACLs are on, and no other user's app shows whether {user} may view it", advice
            )
    return Check("ok", "Rights", f"{user} can view all {plural(len(apps.rows), 'app')}")


def _configuration(apps: AppsRead, conf: dict[str, str], rms_given: int) -> Iterator[Check]:
    if conf.get(_RETENTION, "").isdecimal():
        yield _retention(apps, int(conf[_RETENTION]))
    if conf.get("yarn.resourcemanager.recovery.enabled") == "false":
        advice = "Set yarn.resourcemanager.recovery.enabled, with a state store."
        yield Check("warn", "Recovery", "it is off, so an RM restart leaves live apps with an unknown outcome", advice)
    if conf.get("yarn.apps.cache.enable") == "true":
        yield Check(
            "warn", "App list", "the RM caches it, so changes can show 30 s late", "Turn off yarn.apps.cache.enable."
        )
    rms = len(conf.get("yarn.resourcemanager.ha.rm-ids", "").split(","))
    if conf.get("yarn.resourcemanager.ha.enabled") == "true" and rms > rms_given:
        yield Check(
            "warn", "HA", f"the cluster has {rms} RMs, and a failover would leave a gap", "Give each with --rm."
        )


def _graces(conf: dict[str, str], settings: Settings) -> Check:
    """Until its own expiries have passed, what looks like a leak is YARN or Livy at work."""
    expiries = {name: int(conf[name]) for name in _EXPIRIES if conf.get(name, "").isdecimal()}
    needs = [(name, *expiry) for name in ("container", "queue") for expiry in expiries.items()]
    for name, expiry, lasts in [
        *needs,
        *([("app", "Livy's own clean-up", _LIVY_CLEAN_UP_MS)] if settings.livy else []),
    ]:
        if (grace := getattr(settings.graces, name)) <= lasts:
            fact = f"{name}_after is {duration(grace)}, and {expiry} is {duration(lasts)}"
            return Check("warn", "Graces", fact, f"Normal clean-up may be called a leak. Raise [leaks] {name}_after.")
    return Check("ok", "Graces", f"they are longer than the {len(expiries)} expiries that the RM shows")


def _livy(apps: AppsRead, reads: Sequence[AnyRead]) -> Iterator[Check]:
    if not reads and (tagged := sum(bool(tags_of(app.tags)) for app in apps.rows)):
        yield Check(
            "warn", "Livy", f"it launched {plural(tagged, 'app')}", "To find its leaks, give every server with --livy."
        )
    for read in reads[:-1]:
        failed = isinstance(read, Failure) and f"cannot read {read.error}"
        yield Check("fail" if failed else "ok", "Livy", failed or f"{read.source.partition(':')[2]} answers in full")


def _retention(apps: AppsRead, kept: int) -> Check:
    """The RM forgets by count, so how long it remembers depends on how fast apps end."""
    fact = f"the RM keeps {plural(kept, 'ended app')}"
    ends = sorted(app.finished_at for app in apps.rows if app.finished_at)
    if kept and len(ends) < min(kept, 20):
        return Check("ok", "Retention", f"{fact}; too few have ended to tell how long that lasts")
    lasts = (max(apps.at, ends[-1]) - ends[0]) * kept // len(ends) if kept else 0
    fact += f", which lately is {duration(lasts)} of them; it is read every {duration(apps.interval)}"
    if lasts < 3 * apps.interval:
        return Check("fail", "Retention", fact, f"Apps will be missed. Raise {_RETENTION}, or lower --interval.")
    if lasts < _COMFORTABLE_DOWNTIME_MS:
        return Check("warn", "Retention", fact, f"A longer stop of yarnline loses apps. Raise {_RETENTION}.")
    return Check("ok", "Retention", fact)


async def _node_managers(collectors: Collectors, nodes: NodesRead) -> list[Check]:
    nm = collectors.nm
    nm.track(nodes, collectors.rm.url)
    if not nm.targets:
        why = "gives no node's address" if nodes.active else "lists no active node"
        return [Check("warn", "Nodes", f"the RM {why}", "Containers are recorded only from NodeManagers.")]
    reads = await nm.once()
    found = [Check("ok", "Nodes", f"{len(reads)} answer, and are read every {duration(nm.interval)}")]
    if failures := [read for read in reads if isinstance(read, Failure)]:
        fact = f"{len(failures)} of {len(reads)} do not answer, such as {failures[0].error}"
        found = [
            Check("fail", "Nodes", fact, "Their containers will be missing. Let this machine reach their web ports.")
        ]
    if nm.interval > DEFAULT_INTERVAL_MS:
        fact = f"a finished container is listed for about 2 s, and each node is read every {duration(nm.interval)}"
        advice = f"Many will be missed. By default the sweep stays under {SWEEP_PER_SECOND} requests a second."
        found.append(Check("warn", "Exit codes", fact, advice))
    return found


async def _measuring(collectors: Collectors, conf: dict[str, str]) -> Check:
    """The nodes are taken to have the RM's settings."""
    nm = collectors.nm
    try:
        await collectors.measuring.probe(min(nm.targets, key=lambda address: nm.targets[address].failures))
    except SourceError as error:
        advice = "What containers use will not be measured. Let our user read /jmx, or set [yarn] measure = false."
        return Check("warn", "Real use", f"cannot read {error}", advice)
    if conf.get("yarn.nodemanager.container-metrics.enable") == "false":
        return Check(
            "warn", "Real use", "the NodeManagers do not publish it", "Set yarn.nodemanager.container-metrics.enable."
        )
    window = int(conf[WINDOW_SETTING]) if conf.get(WINDOW_SETTING, "").isdecimal() else 10_000
    if window < 2 * nm.interval:
        fact = f"a container's figures stay for {duration(window)}, and each node is read every {duration(nm.interval)}"
        return Check(
            "warn", "Real use", fact, f"Many will be missed. Raise {WINDOW_SETTING} to {2 * nm.interval + 20_000}."
        )
    return Check("ok", "Real use", "each container is measured as it ends")
