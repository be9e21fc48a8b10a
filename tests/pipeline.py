"""The real collectors, derivation and store, moved one poll at a time and asked through the command line."""

import asyncio
import contextlib
import io
import json
import ssl
import subprocess
import sys
import tempfile
import urllib.error
import urllib.request
from dataclasses import replace
from datetime import datetime
from unittest import mock

from collectors.clock import CLOCK, Clock
from collectors.http import Client, Login
from collectors.push import entities
from migrations import open_store
from yarnline.alerts.alerter import Alerter
from yarnline.alerts.channels import channels
from yarnline.alerts.notifier import Notifier
from yarnline.cli.main import run
from yarnline.config.settings import Settings, load
from yarnline.operations.reaper import Reaper
from yarnline.roles.writing import writer_for
from yarnline.sources import Collectors
from yarnmodel.observations import Answered, ReportsRead

YARNLINE = [sys.executable, "-m", "yarnline"]
_MOST_REPEATED = 12


def cli(*words):
    """Run a command in this process."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        try:
            status = run([str(word) for word in words])
        except SystemExit as stop:
            status = stop.code
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def command(*words, **options):
    """Run a command as a user does."""
    return subprocess.run([*YARNLINE, *map(str, words)], capture_output=True, text=True, timeout=120, **options)


def ms(text):
    return round(datetime.fromisoformat(text).timestamp() * 1000)


class Store:
    def __init__(self, db):
        self.db = str(db)

    def cli(self, *words):
        return cli(*words, "--db", self.db)

    def ask(self, *words):
        done = self.cli(*words, "--format", "json")
        if done.returncode:
            raise LookupError(done.stderr)
        return json.loads(done.stdout)

    def ids(self, *words):
        return [row.get("path") or row["id"] for row in self.ask(*words)]

    def app(self, app):
        return self.ask("app", _id(app))

    def container(self, container):
        return next(row for row in self.ask("containers", "--app", _id(container)) if row["id"] == _id(container))

    def states(self, entity):
        return [event["to"] for event in self.ask("events", "--entity", _id(entity)) if event["to"]]

    def verify(self):
        done = self.cli("verify")
        assert done.returncode == 0, done.stdout + done.stderr


class Pipeline(Store):
    def __init__(self, yarn, db, cluster="default"):
        super().__init__(db)
        self.asked, self.archiving_to = {}, None
        """`asked` has the questions so far. With `archiving_to`, all that has ended is archived after each commit."""
        self.yarn, self.cluster, self.settings, self.alerter = yarn, cluster, Settings(), None
        self.clock_error = 0
        self.database = open_store(self.db, create=True)
        self._runner = asyncio.Runner()
        self._client = self._runner.run(self._connect())
        self.restart()

    async def _connect(self):
        return Client(Login("tester"), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT))

    def close(self):
        self._runner.run(self._client.close())
        self._runner.close()
        self.database.close()

    def collector(self, rms=None, skew=0, machine=None):
        settings = replace(self.settings, cluster=self.cluster, rm=tuple(rms or [self.yarn.url]))
        made = Collectors(
            settings, self._client, Clock(lambda: self.yarn.now() + skew + self.clock_error, self.yarn.now)
        )
        made.name = made.name if machine is None else f"{machine}/1"
        return made

    def configure(self, text):
        """Start again with this file of settings."""
        with tempfile.NamedTemporaryFile("w") as file:
            print(text, file=file, flush=True)
            self.settings = load({"config": file.name}, {})
        self.restart()

    def restart(self):
        """Forget all that is not in the store."""
        settings = self.settings
        self.collectors = self.collector()
        self.writer = writer_for(self.database, settings)
        if self.alerter:
            self.alerter.resign()
        own = channels(settings.receivers, "")
        self.alerter = Alerter(self.database, self.cluster, settings.rules, own)
        self._notifiers = [Notifier(self.database, self.alerter, each, settings.group_wait) for each in own]
        self._reaper = Reaper(self.database, self.cluster, settings, lambda: True)

    def alert(self):
        clock = self.collectors.clock
        with mock.patch("time.thread_time", lambda: 0):  # Or on a slow machine it would skip some checks.
            self.alerter.step(clock.now(), len(clock.jumps))
        for notifier in self._notifiers:
            notifier.deliver(clock.now())
        if self.settings.kill_leaked_apps:
            with mock.patch.object(CLOCK, "now", self.yarn.now):
                self._reaper.reap(clock.now())

    def read(self, collectors=None):
        collectors = collectors or self.collectors
        return collectors.observation(collectors.in_time(self._runner.run(collectors.once())))

    def apply(self, *observations):
        changes = self.writer.apply(observations)
        if self.archiving_to:
            self.archive(self.archiving_to)
        return changes

    def archive(self, to, older_than="1ms"):
        done = self.cli("archive", "--to", to, "--older-than", older_than)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def ask(self, *words):
        self.asked[words] = None
        return super().ask(*words)

    def assert_archiving_changes_no_answer(self, to):
        """Ask the test's own questions again, before and after."""
        questions = [*self.asked, ("containers",), ("events", "--kind", "container")][-_MOST_REPEATED:]
        with self.database.reading() as connection:
            if not connection.exec_driver_sql("SELECT 1 FROM containers WHERE live_until > 0 LIMIT 1").all():
                return

        def answers():
            return [(words, (done := self.cli(*words, "--format", "json")).stdout, done.stderr) for words in questions]

        self.yarn.time += 2
        before = answers()
        self.archive(to)
        assert answers() == before

    def pushed(self, *posted):
        """The observation that the receiver makes of one post."""
        rows, rejected = entities.reports(list(posted))
        stamp = {"source": "push", "began": self.yarn.now(), "at": self.yarn.now(), "interval": 1500}
        return self.collectors.observation([Answered(**stamp), ReportsRead(**stamp, rows=rows, rejected=rejected)])

    def push(self, *posted):
        self.apply(self.pushed(*posted))

    def poll(self, after=2, times=1):
        """Let some seconds pass, and read everything."""
        for _ in range(times):
            self.yarn.time += int(after * 1000)
            self.apply(self.read())
            self.alert()

    def cli(self, *words):
        with mock.patch.object(CLOCK, "now", self.yarn.now):
            return super().cli(*words)


@contextlib.contextmanager
def running(*words, log, **options):
    """A long-running command, which is stopped afterwards if it still runs."""
    with log.open("a") as errors:
        process = subprocess.Popen([*YARNLINE, *map(str, words)], stderr=errors, **options)
    try:
        yield process
    finally:
        process.terminate()
        try:
            process.wait(30)
        finally:
            process.kill()


def _id(entity):
    return entity if isinstance(entity, str) else entity["id"]


def status_of(url, **headers):
    try:
        with urllib.request.urlopen(urllib.request.Request(url, headers=headers), timeout=10) as reply:
            return reply.status
    except urllib.error.HTTPError as error:
        return error.code


def assert_whole_and_single(store, yarn):
    store.verify()
    transitions = [(event["entity"], event["to"]) for event in store.ask("events") if event["to"]]
    assert len(transitions) == len(set(transitions))
    assert {row["id"]: row["outcome"] for row in store.ask("apps")} == dict.fromkeys(yarn.apps, "succeeded")
    assert [row["exit_code"] for row in store.ask("containers")] == [0] * len(yarn.apps)
