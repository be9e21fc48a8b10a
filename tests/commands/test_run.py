"""`yarnline run` as a process, on the real clock."""

import fcntl
import os
import random
import resource
import threading
import time
from contextlib import closing
from subprocess import PIPE, Popen

import apsw
import pytest

from tests.commands.test_api import call
from tests.pipeline import YARNLINE, Store, assert_whole_and_single, command, running, status_of
from tests.real.services import eventually, free_ports
from tests.simulator import Hook, Yarn, busy


def test_run_says_what_it_finds_and_reports_trouble_once(tmp_path, db, live_yarn):
    log, store, listen = tmp_path / "log", Store(db), f"127.0.0.1:{free_ports(1)}"
    app = live_yarn.submit(name="a\x1b[2Jb")
    with running(
        "run", "--rm", live_yarn.url, "--db", db, "--interval", "0.1s", "--listen", listen, log=log
    ) as process:
        eventually(lambda: store.ask("apps") and status_of(f"http://{listen}/readyz") == 200)
        live_yarn.fault, asked = lambda path: (500, b""), len(live_yarn.requests)
        eventually(lambda: len(live_yarn.requests) > asked + 4)
        assert [status_of(f"http://{listen}/{probe}") for probe in ("healthz", "readyz")] == [200, 503]
        live_yarn.fault = None
        live_yarn.finish(app, "FAILED")
        eventually(lambda: store.app(app)["outcome"])
    said = log.read_text()
    assert process.returncode == 0
    assert "2 nodes, 4 queues, 1 live app" in said
    assert said.count("Cannot read") == said.count("Reading the ResourceManager again") == 1
    assert f"{app['id']} (alice: a\\x1b[2Jb) failed" in said


@pytest.mark.parametrize(
    ("answer", "cause"),
    [((200, b"<html>Sign in"), "a web page"), ((502, b""), "HTTP 502"), ("STANDBY", "standby"), (None, "refused")],
)
def test_once_exits_1_naming_the_url_and_the_cause(db, live_yarn, answer, cause):
    url = live_yarn.url if answer else f"http://127.0.0.1:{free_ports(1)}"
    live_yarn.ha_state, live_yarn.fault = "STANDBY", lambda path: answer if isinstance(answer, tuple) else None
    done = command("run", "--once", "--rm", url, "--db", db)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1)
    assert url in done.stderr
    assert cause in done.stderr


def test_the_store_refuses_a_wholly_different_rm_but_not_a_corrected_typo(db, live_yarn):
    store = Store(db)
    assert store.cli("run", "--once", "--rm", f"127.0.0.1:{free_ports(1)}").returncode == 1
    assert store.cli("run", "--once", "--rm", f"{live_yarn.url}/cluster/apps").returncode == 0
    with closing(Yarn()) as other:
        done = store.cli("run", "--once", "--rm", other.url)
        assert (done.returncode, "--cluster NAME" in done.stderr, "--moved" in done.stderr) == (1, True, True)
        assert other.requests == []
        assert store.cli("run", "--once", "--rm", other.url, "--moved").returncode == 0


def test_listening_beyond_loopback_is_refused(db, live_yarn):
    done = command("run", "--rm", live_yarn.url, "--db", db, "--listen", "0.0.0.0:0")
    assert (done.returncode, "needs authentication" in done.stderr) == (2, True)


def test_kill_9_at_any_moment_doubles_no_event(tmp_path, either_db, live_yarn):
    db = either_db
    words, chance = ("run", "--rm", live_yarn.url, "--db", db, "--interval", "0.05s"), random.Random(1)
    with busy(live_yarn):
        for _ in range(6):
            with running(*words, log=tmp_path / "log") as one, running(*words, log=tmp_path / "log") as other:
                before = len(live_yarn.apps)  # Only these two can have written any further app.
                eventually(lambda before=before: len(Store(db).ask("apps")) > before)
                time.sleep(chance.uniform(0, 1))
                one.kill()
                time.sleep(chance.uniform(0, 0.3))
                other.kill()
    assert command(*words, "--once").returncode == 0
    assert "Traceback" not in (tmp_path / "log").read_text()
    assert_whole_and_single(Store(db), live_yarn)


def test_a_full_disk_loses_nothing_that_was_read(tmp_path, live_yarn):
    """A limit on file size fails writes as a full disk does, and needs no special rights."""
    store, log = Store(tmp_path / "store.db"), tmp_path / "log"
    with running("run", "--rm", live_yarn.url, "--db", store.db, "--interval", "0.1s", log=log) as process:
        eventually(lambda: store.ask("nodes"))
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, resource.RLIM_INFINITY))
        with busy(live_yarn):
            eventually(lambda: "Free some space" in log.read_text() and len(live_yarn.apps) > 30)
        store.verify()
        asked = len(live_yarn.requests)
        eventually(lambda: sum("finishedTimeBegin" in path for path in live_yarn.requests[asked:]) > 3)
        ran, live_yarn.apps = live_yarn.apps, {}
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
        eventually(lambda: "Recording again" in log.read_text())
    live_yarn.apps = ran
    assert log.read_text().count("Free some space") in (1, 2)  # The recorder says it once, and the alerter may.
    assert_whole_and_single(store, live_yarn)


def test_once_does_not_give_up_an_app_that_only_the_list_lacks(db, live_yarn):
    store, app = Store(db), live_yarn.submit()
    store.cli("run", "--once", "--rm", live_yarn.url)
    live_yarn.fault = lambda path: (200, {"apps": None}) if "/apps?" in path else None
    store.cli("run", "--once", "--rm", live_yarn.url)
    assert store.states(app) == ["RUNNING"]


def test_once_reports_attempts_that_it_could_not_read(db, live_yarn):
    app = live_yarn.submit()
    live_yarn.fault = lambda path: (500, b"") if "/appattempts" in path else None
    done = command("run", "--once", "--rm", live_yarn.url, "--db", db)
    assert (done.returncode, "/appattempts: HTTP 500" in done.stderr) == (1, True)
    assert Store(db).states(app) == ["RUNNING"]


def test_two_active_rms_are_not_taken_for_one_cluster(db, live_yarn):
    with closing(Yarn(live_yarn.now() + 1000)) as other:
        done = Store(db).cli("run", "--once", "--rm", live_yarn.url, "--rm", other.url)
    assert (done.returncode, "two clusters" in done.stderr, Store(db).ask("events")) == (1, True, [])


def test_a_reader_that_leaves_early_causes_no_complaint(db, live_yarn):
    for _ in range(1500):
        live_yarn.submit()
    live_yarn.fault = lambda path: (404, b"") if "/appattempts" in path else None
    Store(db).cli("run", "--once", "--rm", live_yarn.url)
    with Popen([*YARNLINE, "apps", "--db", db, "--format", "csv"], stdout=PIPE, stderr=PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_a_token_guards_all_but_the_probes_and_a_foreign_host_is_refused(tmp_path, db):
    token, (open_port, guarded_port) = "t" * 16, range(first := free_ports(2), first + 2)
    (tmp_path / "token").write_text(f"{token}\n")
    environment = os.environ | {"YARNLINE_TOKEN_FILE": str(tmp_path / "token")}
    with (
        running("serve", "--db", db, "--listen", open_port, log=tmp_path / "log"),
        running("serve", "--db", db, "--listen", guarded_port, log=tmp_path / "log", env=environment),
    ):
        plain, guarded = (f"http://127.0.0.1:{port}" for port in (open_port, guarded_port))
        eventually(lambda: status_of(f"{plain}/readyz") == status_of(f"{guarded}/readyz") == 200)
        assert [status_of(f"{plain}/metrics", Host=host) for host in ("localhost:1", "evil.example")] == [200, 403]
        answers = [status_of(f"{guarded}/metrics", Authorization=f"Bearer {given}") for given in (token, "wrong", "")]
        assert answers == [200, 401, 401]


def test_a_paused_reader_keeps_no_snapshot_open(db, live_yarn):
    def checkpoint():
        with closing(apsw.Connection(db)) as connection:
            connection.execute("UPDATE slots SET version = version + 1")
            return connection.wal_checkpoint(mode=apsw.SQLITE_CHECKPOINT_TRUNCATE) == (0, 0)

    for _ in range(1500):
        live_yarn.submit()
    live_yarn.fault = lambda path: (404, b"") if "/appattempts" in path else None
    Store(db).cli("run", "--once", "--rm", live_yarn.url)
    with Popen([*YARNLINE, "events", "--db", db, "--format", "csv"], stdout=PIPE) as process:
        first = process.stdout.readline()
        eventually(checkpoint, ignoring=apsw.BusyError)
        assert process.poll() is None
        assert (first + process.stdout.read()).decode() == Store(db).cli("events", "--format", "csv").stdout


def test_a_log_that_nobody_reads_stops_neither_recording_nor_the_exit(db, live_yarn):
    unread, log = os.pipe()
    os.write(log, bytes(fcntl.fcntl(log, fcntl.F_GETPIPE_SZ)))
    with Popen([*YARNLINE, "run", "--rm", live_yarn.url, "--db", db, "--interval", "0.1s"], stderr=log) as process:
        try:
            eventually(lambda: Store(db).ask("nodes"))
            app = live_yarn.finish(live_yarn.submit(), "FAILED")
            eventually(lambda: Store(db).app(app)["outcome"])
            process.terminate()
            assert process.wait(20) == 0
        finally:
            process.kill()
            os.close(unread)
            os.close(log)


def test_hung_receivers_hold_up_neither_recording_nor_another_receiver(tmp_path, db, live_yarn, hook):
    listen, release = f"127.0.0.1:{free_ports(1)}", threading.Event()
    with closing(Hook()) as hung:
        hung.fault = lambda path: release.wait() and None
        receivers = [f'apprise = "json://{hung.address}/{number}?rto=600"' for number in range(40)]
        (tmp_path / "settings.toml").write_text("\n[[receivers]]\n".join(["", *receivers, f'webhook = "{hook.url}"']))
        words = ("--rm", live_yarn.url, "--db", db, "--interval", "0.1s", "--listen", listen)
        with running("run", *words, "--config", tmp_path / "settings.toml", log=tmp_path / "log"):
            eventually(lambda: Store(db).ask("nodes"))
            live_yarn.nodes[0].become("LOST")
            eventually(lambda: len(hung.requests) == 40)
            hook.fault, app = lambda path: (503, b""), live_yarn.submit()
            live_yarn.nodes[1].become("LOST")
            eventually(lambda: Store(db).app(app))
            eventually(lambda: "yarnline_deliveries_failing{" in call(f"http://{listen}/metrics")[1])
            hook.fault = None
            eventually(lambda: len(hook.subjects()) == 2)
            release.set()


def test_run_archives_by_itself(tmp_path, db, live_yarn):
    log, store, settings = tmp_path / "log", Store(db), tmp_path / "settings.toml"
    settings.write_text('[archive]\nto = "old"\nafter = "1ms"')
    container = live_yarn.nodes[0].launch(live_yarn.submit(), 2, "DONE", exitCode=3)
    assert command("run", "--once", "--rm", live_yarn.url, "--db", db).returncode == 0
    with running("run", "--rm", live_yarn.url, "--db", db, "--config", settings, log=log):
        eventually(lambda: "Archived 1 container" in log.read_text())
    assert (store.container(container)["exit_code"], len(list(tmp_path.glob("old/v1/containers/*/*/*")))) == (3, 1)
