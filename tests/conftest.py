import os
import time
from collections import Counter
from contextlib import closing

import pytest
from hypothesis import settings

from tests.pipeline import Pipeline
from tests.real.kafka import start_kafka
from tests.real.postgres import start_postgres
from tests.simulator import Hook, Livy, Yarn

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

START = 1_772_366_400_000  # 2026-03-01T12:00:00Z


def pytest_addoption(parser):
    parser.addoption("--archived", action="store_true", help="archive all that has ended after each commit")


@pytest.fixture(autouse=True)
def no_settings_of_the_user(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith("YARNLINE_") or name in ("HADOOP_CONF_DIR", "COLUMNS", "FORCE_COLOR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("TZ", "UTC")
    time.tzset()


@pytest.fixture
def db(tmp_path):
    return str(tmp_path / "store.db")


@pytest.fixture(scope="session")
def postgres():
    with start_postgres() as server:
        yield server


@pytest.fixture(scope="session")
def kafka():
    with start_kafka() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.real)])
def either_db(request):
    return request.getfixturevalue("db") if request.param == "sqlite" else request.getfixturevalue("postgres").new()


@pytest.fixture
def yarn():
    with closing(Yarn(START)) as simulated:
        yield simulated


@pytest.fixture
def live_yarn():
    """For tests that run yarnline as a process, on the real clock."""
    with closing(Yarn()) as simulated:
        yield simulated


@pytest.fixture
def pipeline(yarn, either_db, tmp_path, request):
    """Whatever a test did, the store must be sound afterwards, and give the same answers from an archive."""
    with closing(Pipeline(yarn, either_db)) as built:
        built.archiving_to = tmp_path / "archive" if request.config.getoption("archived") else None
        yield built
        built.assert_archiving_changes_no_answer(tmp_path / "archive")
        built.verify()


@pytest.fixture
def livy():
    with closing(Livy()) as simulated:
        yield simulated


@pytest.fixture
def hook():
    with closing(Hook()) as receiver:
        yield receiver


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_terminal_summary(terminalreporter):
    yield
    reasons = Counter(each.longrepr[2].removeprefix("Skipped: ") for each in terminalreporter.stats.get("skipped", ()))
    for reason, count in reasons.most_common():
        terminalreporter.write_line(f"Skipped {count}: {reason}", yellow=True)
