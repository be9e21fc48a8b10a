"""The archive. Every test that uses the fixture `pipeline` also asks its questions again after archiving."""

import json
import random
import shutil
import stat
from contextlib import closing
from itertools import count
from pathlib import Path
from unittest import mock

import duckdb
import pytest
from pyarrow import parquet

from benchmarks.history import record
from benchmarks.workload import HOUR_MS, Workload
from collectors.clock import CLOCK
from migrations import open_store
from store.archive import archiver, care, datasets, layout
from store.archive.place import Place
from store.database import Database
from store.reading.filters import Filters
from store.reading.query import queries
from store.reading.reader import Reader
from store.timeline.happenings import happenings
from store.timeline.tree import Tree, View
from tests import pushes
from tests.pipeline import Store, command
from tests.real.s3 import start_s3

MIDNIGHT = 1_767_312_000_000  # 2026-01-02
BEGAN = MIDNIGHT - 150_000
WORKLOAD = Workload(30, 300_000, start=BEGAN, nodes=4, most=60)
LARGEST = max(WORKLOAD.apps, key=lambda app: app.containers).id
QUESTIONS = [
    *(["containers", *more] for more in ([], ["--limit", 7], ["--app", LARGEST], ["--at", MIDNIGHT])),
    *(
        ["containers", "--node", "worker0001", *more]
        for more in ([], ["--at", MIDNIGHT + 9_000, "--state", "ALLOCATED"])
    ),
    *(
        ["containers", *more]
        for more in (["--ending", "failed,preempted"], ["--exit-code", 143], ["--state", "COMPLETE"])
    ),
    ["containers", "--since", MIDNIGHT - 20_000, "--until", MIDNIGHT + 20_000],
    *(
        ["events", *more]
        for more in ([], ["--limit", 9], ["--app", LARGEST], ["--since", MIDNIGHT, "--kind", "container"])
    ),
    ["events", "--entity", pushes.container_id(LARGEST, 2)],
    ["changes", "--since", MIDNIGHT - 30_000, "--until", MIDNIGHT, "--kind", "app,container"],
    *(["apps", "--node", "worker0002", *more] for more in ([], ["--until", MIDNIGHT - 100_000])),
    *(
        ["app", LARGEST],
        ["nodes", "--at", MIDNIGHT],
        ["cluster", "--at", BEGAN + 50_000],
        ["levels", "--node", "worker0003"],
    ),
    *(["capacity", "--per", "1m", "--until", MIDNIGHT + 200_000], ["usage"], ["backtest"]),
]


@pytest.fixture(autouse=True)
def small_files():
    """A few hundred containers then fill several files, row groups and batches."""
    with (
        mock.patch.object(layout, "ROW_GROUP", 64),
        mock.patch.object(datasets, "MOST_ROWS", 150),
        mock.patch.dict(archiver._MOVED_AT_ONCE, containers=50, node_samples=10),
        mock.patch.object(CLOCK, "now", lambda: MIDNIGHT + HOUR_MS),
    ):
        yield


def filled(db, folder):
    store = Store(db)
    store.to = folder / "archive"
    with closing(open_store(store.db, create=True)) as database:
        record(database, WORKLOAD)
    return store


@pytest.fixture
def store(db, tmp_path):
    return filled(db, tmp_path)


def archive(store, older_than="1ms"):
    done = store.cli("archive", "--to", store.to, "--older-than", older_than)
    assert done.returncode == 0, done.stderr
    return done.stdout


def files(store, dataset="containers"):
    return sorted(Path(store.to).glob(f"v1/{dataset}/*/*/*.parquet"))


def in_files(store):
    return sorted(name for file in files(store) for name in parquet.read_table(file)["id"].to_pylist())


def in_database(store, table="containers"):
    with closing(open_store(store.db, create=False)) as database, database.reading() as connection:
        return connection.exec_driver_sql(f"SELECT count(*) FROM {table}").scalar()


def through_pages(reader, name, **given):
    query, cursor = queries()[name], None
    answer = query.answer(reader, Filters(now=CLOCK.now()).set(**given))
    while True:
        rows, cursor = answer.page(cursor, 97)
        yield rows, cursor
        if not cursor:
            return


def everything(store, tmp_path, numbers=count()):  # noqa: B008
    found = [store.ask(*words) for words in QUESTIONS]
    assert all(found[:-1])
    with closing(open_store(store.db, create=False)) as database, database.reading() as connection:
        reader, window = Reader(connection, None), Filters(now=CLOCK.now(), since=BEGAN, until=MIDNIGHT + 600_000)
        found += (list(through_pages(reader, name)) for name in ("containers", "events"))
        for filters, view in (
            (window, View(by_node=True)),
            (window.set(user=WORKLOAD.apps[0].user), View(by_node=True)),
            (window, View(ending=("failed", "killed"))),
            (window.set(app=LARGEST), View()),
        ):
            found.append(list(Tree(reader, filters, view, window.until).rows()))
        found.append(happenings(reader, BEGAN, window.until, True, 20))
    bundle = Store(tmp_path / f"bundle{next(numbers)}.db")
    assert store.cli("bundle", "--app", LARGEST, "--output", bundle.db).returncode == 0
    bundle.verify()
    return [*found, store.cli("app", LARGEST).stdout, *map(bundle.ask, ["containers", "events", "capacity"])]


def test_every_answer_is_the_same_with_some_and_with_all_archived(either_db, tmp_path):
    store = filled(either_db, tmp_path)
    before, ids = everything(store, tmp_path), sorted(store.ids("containers"))
    assert "Archived" in archive(store, "3570s")
    assert 0 < in_database(store) < len(ids)
    assert everything(store, tmp_path) == before

    archive(store)
    assert (in_database(store), in_files(store), in_database(store, "yarn_levels WHERE kind = 'node'")) == (0, ids, 4)
    assert {file.parent.name for file in files(store)} == {"day=2026-01-01", "day=2026-01-02"}
    assert store.cli("rebuild").returncode == 0
    assert everything(store, tmp_path) == before
    assert "The archive is whole" in store.cli("verify").stdout
    assert "Nothing" in archive(store)


def test_the_small_files_of_a_day_that_is_over_are_merged(store):
    before = store.ask("events")
    for older_than in ("3660s", "3630s"):
        archive(store, older_than)
    assert len(files(store)) > 1
    archive(store, "1h")
    assert (len(files(store)), len(files(store, "node_samples")), store.ask("events")) == (1, 1, before)
    store.verify()


class Crash(BaseException):
    pass


def test_a_crash_at_any_step_loses_and_doubles_nothing(store, tmp_path):
    """Each run is cut short one step later than the last, and starts from what that one left."""
    before, writing, put = (store.ask("containers"), store.ask("nodes", "--at", MIDNIGHT)), Database.writing, Place.put
    for last in count():
        steps = count()

        def failing(real):
            def step(*arguments):
                if next(steps) == last:  # noqa: B023
                    raise Crash
                return real(*arguments)

            return step

        try:
            with (
                mock.patch.object(Database, "writing", failing(writing)),
                mock.patch.object(Place, "put", failing(put)),
            ):
                archive(store)
            break
        except Crash:
            assert (store.ask("containers"), store.ask("nodes", "--at", MIDNIGHT)) == before
    assert (last > 5, in_files(store)) == (True, sorted(row["id"] for row in before[0]))
    store.verify()


@pytest.mark.parametrize("step", [(Place, "put"), (datasets.Containers, "keys")])
def test_of_two_archivers_the_later_takes_over(either_db, tmp_path, step):
    store = filled(either_db, tmp_path)
    before, real, calls = store.ids("containers"), getattr(*step), count()

    def interrupted(*arguments):
        if next(calls) == 1:
            archive(store)
        return real(*arguments)

    with mock.patch.object(*step, interrupted):
        assert "Another archiver has taken over" in store.cli("archive", "--to", store.to, "--older-than", "1ms").stderr
    assert (store.ids("containers"), in_files(store)) == (before, sorted(before))
    store.verify()


def test_a_query_that_began_before_its_files_were_rewritten_still_ends_whole(store):
    archive(store, "3630s")
    before = store.ids("containers")
    with closing(open_store(store.db, create=False)) as database, database.reading() as connection:
        reader = Reader(connection, None)
        archive(store)
        assert [row["id"] for rows, _ in through_pages(reader, "containers") for row in rows] == before


def app_with_two_containers(pipeline):
    app, now = f"application_{pipeline.yarn.id}_0001", pipeline.yarn.now()
    names = [pushes.container_id(app, number) for number in (1, 2)]
    pipeline.push(*(pushes.completed(name, now - 5_000, 1, "it said hush-hush") for name in names))
    return names, now


@pytest.mark.parametrize("restart", [False, True])
def test_late_evidence_corrects_an_archived_container(pipeline, tmp_path, restart):
    (late, other), now = app_with_two_containers(pipeline)
    pipeline.to = tmp_path / "archive"
    archive(pipeline)
    if restart:
        pipeline.restart()
    pipeline.push(pushes.completed(other, now - 5_000, 1), pushes.allocated(late, now - 9_000, memory=4096))
    assert (in_database(pipeline), sorted(pipeline.ids("containers"))) == (1, [late, other])
    assert (pipeline.states(late), pipeline.container(late)["memory_mb"]) == (["ALLOCATED", "COMPLETE"], 4096)
    pipeline.verify()
    archive(pipeline)
    assert (in_database(pipeline), in_files(pipeline)) == (0, [late, other])


def test_evidence_that_comes_while_its_file_is_written_is_kept(pipeline, tmp_path):
    (late, other), now = app_with_two_containers(pipeline)
    pipeline.to, put = tmp_path / "archive", Place.put

    def with_news(place, path, content):
        if path.endswith(".parquet"):
            pipeline.writer.apply([pipeline.pushed(pushes.allocated(late, now - 9_000))])
        put(place, path, content)

    with mock.patch.object(Place, "put", with_news):
        archive(pipeline)
    assert (pipeline.states(late), in_files(pipeline)) == (["ALLOCATED", "COMPLETE"], [late, other])


def test_recording_goes_on_without_the_archive(pipeline, tmp_path):
    (late, _), now = app_with_two_containers(pipeline)
    pipeline.archive(to := tmp_path / "archive")
    pipeline.restart()
    to.rename(tmp_path / "away")
    new = late[:-1] + "3"
    for name in (late, new):
        pipeline.writer.apply_or_set_aside(pipeline.pushed(pushes.allocated(name, now - 9_000)))
    (tmp_path / "away").rename(to)
    assert (pipeline.states(new), "is missing" in pipeline.ask("dead-letters")[0]["reason"]) == (["ALLOCATED"], True)


def test_a_query_opens_only_its_files_and_names_one_that_is_missing(store):
    archive(store)
    later = ["containers", "--since", MIDNIGHT + 60_000]
    before, (lost,) = store.ask(*later), (file for file in files(store) if "01-01" in file.parent.name)
    lost.unlink()
    assert store.ask(*later) == before
    for words in (["containers", "--format", "json"], ["verify"]):
        done = store.cli(*words)
        assert (done.returncode, f"{lost.name} in {store.to} is missing" in done.stdout + done.stderr) == (1, True)


def test_no_damage_gives_a_wrong_answer(store):
    archive(store)
    file, chance, outcomes = files(store)[0], random.Random(1), set()
    sound, words = file.read_bytes(), ("events", "--until", MIDNIGHT - 100_000, "--format", "json")
    before = store.cli(*words).stdout
    for place in chance.sample(range(len(sound)), 40):
        file.write_bytes(sound[:place] + bytes([sound[place] ^ 1 << chance.randrange(8)]) + sound[place + 1 :])
        done = store.cli(*words)
        outcomes.add("refused" if "restore it from a backup" in done.stderr else done.stdout == before)
    assert outcomes == {"refused", True}
    assert "The archive is not whole" in store.cli("verify").stderr


def test_keep_deletes_whole_files_and_their_containers_do_not_come_back(store):
    archive(store)
    ids, old = set(store.ids("containers")), {*parquet.read_table(files(store)[0])["id"].to_pylist()}
    words = ("prune", "--keep-containers", "3590s")
    assert f"Would remove {len(old)} containers" in store.cli(*words, "--dry-run").stdout
    assert f"Removed {len(old)} containers" in store.cli(*words).stdout
    assert {*store.ids("containers")} == {*in_files(store)} == ids - old
    with closing(open_store(store.db, create=False)) as database:
        record(database, WORKLOAD)
    assert {*store.ids("containers")} == ids - old
    store.cli("prune", "--keep-apps", "1ms")
    assert (store.ids("apps"), [file.name for file in store.to.rglob("*") if file.is_file()]) == (
        [],
        ["_yarnline.json"],
    )
    store.verify()


def test_a_container_that_comes_to_leak_returns_to_the_database(pipeline, yarn, tmp_path):
    pipeline.configure('[leaks]\ncontainer_after = "3s"')
    container = yarn.nodes[0].launch(app := yarn.submit(), 2)
    pipeline.poll()
    pipeline.push(pushes.completed(container["id"], yarn.now()))
    yarn.finish(app)
    pipeline.poll()
    pipeline.archive(tmp_path / "archive")
    assert in_database(pipeline) == 0
    pipeline.poll(times=3)
    pipeline.archive(tmp_path / "archive")
    assert (len(pipeline.ask("leaks")), in_database(pipeline)) == (1, 1)


def test_a_file_that_is_lost_before_its_rows_have_moved_is_written_again(store):
    with mock.patch.object(datasets.Containers, "keys", side_effect=Crash), pytest.raises(Crash):
        archive(store)
    files(store)[0].unlink()
    archive(store)
    assert in_files(store) == sorted(store.ids("containers"))


def test_a_backup_is_restored_though_its_files_have_been_merged_since(store, tmp_path):
    archive(store, "3630s")
    before, kept, restored = store.ask("containers"), in_files(store), Store(tmp_path / "backup.db")
    store.cli("backup", restored.db)
    archive(store)
    assert "that the store does not list" in restored.cli("archive", "--moved").stdout
    assert (restored.ask("containers"), in_files(store)) == (before, kept)
    restored.verify()


def test_scrub_reaches_the_files_and_what_leaves_them_meanwhile(pipeline, tmp_path):
    (name, _), now = app_with_two_containers(pipeline)
    pipeline.to = tmp_path / "archive"
    archive(pipeline)
    (tmp_path / "settings.toml").write_text("[scrub]\npatterns = ['hush-hush']")
    real = care.scrub

    def after_late_evidence(*arguments):
        pipeline.writer.apply([pipeline.pushed(pushes.allocated(name, now - 9_000))])
        return real(*arguments)

    with mock.patch.object(care, "scrub", after_late_evidence):
        assert "Removed secrets" in pipeline.cli("scrub", "--config", tmp_path / "settings.toml").stdout
    (file,) = (file for file in pipeline.to.rglob("*") if file.is_file() and file.suffix != ".json")
    assert "hush" not in str(parquet.read_table(file).to_pylist()) + json.dumps(
        pipeline.ask("events", "--entity", name)
    )
    assert parquet.read_table(file)["diagnostics"].to_pylist() == ["it said [redacted]"]


def test_files_are_private_unless_their_folder_is_shared_with_a_group(store):
    def modes(paths):
        return {stat.S_IMODE(path.stat().st_mode) & 0o777 for path in paths}

    archive(store, "3630s")
    assert modes([store.to, *store.to.rglob("*")]) == {0o700, 0o600}
    store.to.chmod(0o2750)
    archive(store)
    assert modes(files(store)) == {0o640}


def test_a_backup_reads_the_archive_and_changes_it_only_once_it_has_taken_over(store, tmp_path):
    archive(store)
    before, copy = store.ask("containers"), Store(tmp_path / "copy.db")
    assert f"Copy {store.to} now" in store.cli("backup", copy.db).stdout
    assert copy.ask("containers") == before
    assert "this store is a copy" in copy.cli("prune", "--keep-containers", "1ms").stderr
    assert store.ask("containers") == copy.ask("containers") == before

    elsewhere = tmp_path / "new place"
    assert "To move it" in store.cli("archive", "--to", elsewhere).stderr
    assert "lacks the archive's file" in store.cli("archive", "--to", elsewhere, "--moved").stderr
    shutil.move(store.to, elsewhere)
    shutil.move(store.db, tmp_path / "moved.db")
    moved = Store(tmp_path / "moved.db")
    assert moved.cli("archive", "--to", elsewhere, "--moved").returncode == 0
    assert (moved.ask("containers"), moved.cli("archive").returncode) == (before, 0)
    assert (
        "the archive of another store"
        in filled(tmp_path / "other.db", tmp_path).cli("archive", "--to", elsewhere).stderr
    )


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ([], "no archive yet"),
        (["--to", "ftp://host/path"], "--to: it must be a folder"),
        (["--to", "s3://key:secret@bucket/path"], "AWS_ACCESS_KEY_ID"),
        (["--to", "/dev/null/archive"], "Check its address, rights and free space"),
        (["--older-than", "7"], "--older-than: '7' is not a duration"),
    ],
)
def test_a_wrong_option_is_explained(pipeline, words, said):
    done = pipeline.cli("archive", *words)
    assert (said in done.stderr, "secret@" in done.stderr) == (True, False)


def test_the_manual_has_the_layout_and_a_query_that_works(store):
    manual = Path(__file__).parents[2].joinpath("docs", "archive.md").read_text()
    names = [
        *layout.SCHEMAS["containers"].names,
        *layout.SCHEMAS["node_samples"].names,
        *(each.name for each in layout.EVENT),
    ]
    assert [name for name in names if f"`{name}`" not in manual] == []
    archive(store, "3570s")
    with closing(open_store(store.db, create=False)) as database, database.reading() as connection:
        rows = connection.exec_driver_sql("SELECT cluster, id, node, ending FROM yarn_containers").all()
    duck = duckdb.connect()
    duck.execute(
        "CREATE SCHEMA store; CREATE TABLE store.yarn_containers (cluster TEXT, id TEXT, node TEXT, ending TEXT)"
    )
    duck.executemany("INSERT INTO store.yarn_containers VALUES (?, ?, ?, ?)", list(map(tuple, rows)))
    over_both = manual.partition("-- Over both\n")[2].partition("```")[0].replace("/data/yarnline", str(store.to))
    assert (
        sum(row[-1] for row in duck.execute(over_both).fetchall())
        == len(store.ask("containers", "--ending", "failed"))
        > 0
    )


@pytest.mark.real
def test_the_archive_can_be_in_s3(store):
    """The commands are processes, since Amazon's client reads its environment only once."""

    def ask(*words):
        return command(*words, "--db", store.db)

    before = ask("events", "--format", "json").stdout
    with start_s3() as (server, address):
        assert "Archived" in ask("archive", "--to", address).stdout
        assert (in_database(store), ask("events", "--format", "json").stdout) == (0, before)
        assert "The archive is whole: 4 files" in ask("verify").stdout
        server.kill()
        assert "cannot be read" in ask("containers").stderr
        server.start()
        assert ask("prune", "--keep-containers", "1ms").returncode == 0
        objects = [file.parent.name for file in Path(server.folder, "data", "history").rglob("xl.meta")]
        assert [name for name in objects if not name.endswith("__XLDIR__")] == ["_yarnline.json"]
