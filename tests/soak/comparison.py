"""Compare the disturbed store with the undisturbed one, before what they hold is pruned."""

import time
from collections import Counter, defaultdict

import duckdb

from tests.pipeline import ms
from tests.soak.cluster import SETTLED_MS, STATE_MS
from tests.soak.deployment import KEPT_S

_OF_APPS = ("user", "queue", "state", "outcome", "started_at", "finished_at")
_OF_CONTAINERS = ("node", "state", "memory_mb", "ending", "exit_code")
_CLOCK_HOLD_MS = 80_000  # A process follows a jump of its clock only after this long, at the most.


class Comparison:
    def __init__(self, disturbed, undisturbed):
        self.stores, self.counts, self.faults = (disturbed, undisturbed), Counter(), []
        self.done, self._seen = 0, {}

    def compare(self, apps, shifts, until):
        """Those that had settled by `until`, and have not been compared yet."""
        apps = [app for app in apps[self.done :] if app["startedTime"] + SETTLED_MS < until]
        if not apps:
            return
        self.done += len(apps)
        since = apps[0]["startedTime"]
        (ours, theirs), now = [self._stories(store, since - 60_000) for store in self.stores], time.time() * 1000
        gaps = [
            (ms(gap["since"]), ms(gap["until"]) if gap["until"] else now)
            for store in self.stores
            for gap in store.ask("gaps", "--since", since - 60_000)
            if gap["source"] != "push" and not gap["source"].startswith("pruned")
        ]
        for app in apps:
            began = app["startedTime"]
            if began < now - KEPT_S * 1000 + 45_000:
                self.counts["apps that were pruned before they could be compared"] += 1
                continue
            slack = max(
                (by for start, end, by in shifts if start - 2 * STATE_MS < began < end + _CLOCK_HOLD_MS), default=0
            )
            blind = any(start - slack < began + 2 * STATE_MS and began < end + slack for start, end in gaps)
            for name in ours[app["id"]].keys() | theirs[app["id"]].keys():
                one, other = ours[app["id"]].get(name), theirs[app["id"]].get(name)
                if one == other:
                    self.counts["equal"] += 1
                elif blind and not _pushed(
                    name
                ):  # Pushes are repeated until they are answered, so no gap excuses them.
                    self.counts["different, within a gap"] += 1
                else:
                    self.faults.append(f"{name}, begun at {began}, is {one} and should be {other}")

    def check_listing(self):
        """No container is listed twice, and none that was listed has gone before its time."""
        oldest = time.time() * 1000 - 120_000
        listed = Counter(self.stores[0].ids("containers", "--since", int(oldest) - 60_000))
        self._seen = {name: at for name, at in self._seen.items() if at > oldest + 60_000}
        self.faults += (
            f"{name} is listed {listed[name]} times" for name in {*listed, *self._seen} if listed[name] != 1
        )
        recent = self.stores[0].ids("containers", "--since", int(oldest) + 100_000)
        self._seen = dict.fromkeys(recent, oldest + 100_000) | self._seen

    def check_at_rest(self, archive):
        disturbed = self.stores[0]
        for words in (["archive", "--older-than", "1ms"], ["verify"]):
            if (done := disturbed.cli(*words)).returncode:
                self.faults.append(done.stdout + done.stderr)
        self.faults += (f"set aside: {row}" for row in disturbed.ask("dead-letters"))
        in_files = [
            name for (name,) in duckdb.sql(f"SELECT id FROM '{archive}/v1/containers/*/*/*.parquet'").fetchall()
        ]
        if sorted(in_files) != sorted(row["id"] for row in disturbed.ask("containers") if row["finished_at"]):
            self.faults.append("the files do not have just the containers that have ended")

    def _stories(self, store, since):
        """By app, the facts and the states of it and of each of its containers."""
        states, found = defaultdict(list), defaultdict(dict)
        for event in store.ask("events", "--since", since, "--kind", "app,container"):
            states[event["entity"]] += filter(None, [event["to"]])
        for row in store.ask("apps", "--since", since):
            found[row["id"]][row["id"]] = [*map(row.get, _OF_APPS), states[row["id"]]]
        for row in store.ask("containers", "--since", since):
            times = [row["started_at"], row["finished_at"]] if _pushed(row["id"]) else []
            found[row["app_id"]][row["id"]] = [*map(row.get, _OF_CONTAINERS), *times, states[row["id"]]]
        return found


def _pushed(name):
    return name.startswith("container") and not name.endswith("2")
