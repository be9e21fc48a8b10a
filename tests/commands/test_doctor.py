import pytest

from tests.pipeline import Store, command

RETENTION = "yarn.resourcemanager.max-completed-applications"


def fast_turnover(yarn):
    yarn.conf[RETENTION] = "30"
    for _ in range(30):
        yarn.finish(yarn.submit())


def test_a_sound_cluster_passes(db, live_yarn):
    live_yarn.conf[RETENTION] = "1000"
    done = Store(db).cli("doctor", "--rm", live_yarn.url)
    assert (done.returncode, {line.split()[0] for line in done.stdout.splitlines()}) == (0, {"ok"})


@pytest.mark.parametrize(
    ("harm", "status", "advice"),
    [
        (lambda yarn: yarn.submit(startedTime=0), 1, "yarn.admin.acl"),
        (fast_turnover, 1, f"Raise {RETENTION}"),
        (lambda yarn: setattr(yarn.nodes[0], "fault", lambda path: (403, b"")), 1, "1 of 2 do not answer"),
        (lambda yarn: setattr(yarn, "ha_state", "STANDBY"), 1, "give every ResourceManager"),
        (lambda yarn: setattr(yarn, "time", yarn.now() + 60_000), 0, "Run NTP"),
        (lambda yarn: yarn.conf.update({"yarn.resourcemanager.recovery.enabled": "false"}), 0, "with a state store"),
    ],
)
def test_doctor_says_what_to_change(db, live_yarn, harm, status, advice):
    harm(live_yarn)
    done = Store(db).cli("doctor", "--rm", live_yarn.url, "--interval", "30s")
    assert (done.returncode, advice in done.stdout) == (status, True)


@pytest.mark.parametrize(
    ("changed", "said"),
    [
        ({"version": "1.0f"}, "the RM sends them"),
        ({"version": "2.0f", "versions": "1.5f, 2.0f"}, "the RM sends them"),
        ({"webapp.address": "192.0.2.1:8188"}, "would no longer get"),
        ({"client.max-retries": "30"}, "heap grows"),
        ({"version": "2.0f"}, "versions = 1.0,2.0f"),
        ({"version": "1.0f", "versions": "2.0"}, "only version 2.0"),
    ],
)
def test_the_rms_settings_for_pushes_are_checked(db, live_yarn, monkeypatch, changed, said):
    monkeypatch.setenv("YARNLINE_TIMELINE_LISTEN", "127.0.0.1:8188")
    timeline = {"enabled": "true", "webapp.address": "localhost:8188", "client.max-retries": "0"} | changed
    live_yarn.conf = {f"yarn.timeline-service.{name}": value for name, value in timeline.items()}
    live_yarn.conf["yarn.system-metrics-publisher.enabled"] = "true"
    assert said in Store(db).cli("doctor", "--rm", live_yarn.url).stdout


def test_a_store_that_grows_fast_is_told_of_the_archive(db, live_yarn, tmp_path, monkeypatch):
    monkeypatch.setattr("yarnline.doctor.cluster._MANY_AN_HOUR", 1)
    live_yarn.nodes[0].launch(live_yarn.submit(), 2)
    store, words = Store(db), ("doctor", "--rm", live_yarn.url)
    assert command("run", "--once", "--rm", live_yarn.url, "--db", db).returncode == 0
    assert "under [archive]" in store.cli(*words).stdout
    monkeypatch.setenv("YARNLINE_ARCHIVE_TO", str(tmp_path / "archive"))
    assert ("under [archive]" in (said := store.cli(*words).stdout), str(tmp_path / "archive") in said) == (False, True)
