"""Time the archive: `python -m benchmarks.archive FOLDER [MILLIONS]`.

An hour of the workload is recorded and archived. Its file is then written again for each earlier hour, with other
times and ids, until there are that many million containers. A folder that has been filled is only asked.
"""

import sys
import time
import urllib.request
from contextlib import closing
from pathlib import Path

import duckdb
import pyarrow as arrow
from pyarrow import compute
from sqlalchemy import func, insert, literal, select

from benchmarks import history
from benchmarks.answers import HOST, timed
from benchmarks.processes import memory_mb
from benchmarks.workload import HOUR_MS, START, Workload
from migrations import open_store
from store.archive import catalog, layout
from store.archive.files import File
from store.archive.place import Place
from store.schema import aggregates, archive_files, archived_apps
from tests.pipeline import command, running, status_of
from tests.real.services import eventually, free_ports


def earlier(table, hours):
    def moved(name, values):
        if values.type == layout.TIME:
            return compute.subtract(values, arrow.scalar(hours * HOUR_MS, arrow.duration("ms")))
        if name in ("id", "app_id"):
            return compute.replace_substring(values, str(START), str(START - hours * HOUR_MS))
        if name == "events":
            inner = [moved(field.name, values.values.field(field.name)) for field in layout.EVENT]
            return arrow.ListArray.from_arrays(
                values.offsets, arrow.StructArray.from_arrays(inner, fields=list(layout.EVENT))
            )
        return compute.add(values, hours * 1_000_000) if name == "app_key" else values

    return arrow.table([moved(name, table[name].combine_chunks()) for name in table.column_names], table.schema)


def fill(db, to, containers):
    with closing(open_store(db, create=True)) as database:
        history.record(database, Workload())
        began = time.monotonic()
        print(command("archive", "--db", db, "--to", to, check=True).stdout, end="")
        took, place = time.monotonic() - began, Place(to)
        with database.reading() as connection:
            (first,) = catalog.listed(connection, archive_files.c.dataset == catalog.CONTAINERS)
            table = arrow.concat_tables(File(place, first).tables(connection))
            last = connection.scalar(select(func.max(aggregates.c.id)))
        print(f"{first.rows / took:,.0f} containers a second, with their hour's node samples")
        for hours in range(1, -(-containers // first.rows)):
            history.copy(database, START, last, hours, with_containers=False)
            draft, path = (
                layout.Draft(first.dataset),
                layout.new_path(first.dataset, "default", first.since - hours * HOUR_MS),
            )
            draft.add(earlier(table, hours))
            content, entry = draft.finish()
            place.put(path, content)
            with database.writing() as connection:
                row = {name: value for name, value in first._asdict().items() if name != "id"} | entry | {"path": path}
                file = connection.scalar(insert(archive_files).values(row).returning(archive_files.c.id))
                app, _, *rest = archived_apps.c
                held = select(app + hours * 1_000_000, literal(file), *rest).where(archived_apps.c.file == first.id)
                connection.execute(insert(archived_apps).from_select(archived_apps.c.keys(), held))


def sizes(db):
    with closing(open_store(db, create=False)) as database, database.reading() as connection:
        for dataset in (catalog.CONTAINERS, catalog.SAMPLES):
            files = catalog.listed(connection, archive_files.c.dataset == dataset)
            rows, size = sum(file.rows for file in files), sum(file.bytes for file in files)
            print(f"{dataset}: {rows:,} in {len(files)} files, {size / rows:.1f} bytes each")
        listing = connection.exec_driver_sql("SELECT sum(pgsize) FROM dbstat WHERE name LIKE '%archive%'").scalar()
        print(f"The store's list of them: {listing / 2**20:.0f} MB")
        return min(file.since for file in catalog.listed(connection)) // HOUR_MS * HOUR_MS


def ask(db, log, oldest):
    apps, hour = sorted(Workload().apps, key=lambda app: app.containers), (oldest + START) // 2 // HOUR_MS * HOUR_MS
    usual, large, largest = (apps[place].id.replace(str(START), str(hour)) for place in (500, 990, -1))
    at, url = hour + HOUR_MS // 2, f"http://127.0.0.1:{free_ports(1)}"

    def get(path):
        with urllib.request.urlopen(url + path) as reply:
            reply.read()

    with running("serve", "--db", db, "--listen", url[7:], log=log) as server:
        eventually(lambda: status_of(f"{url}/healthz") == 200)
        get(f"/apps/{usual}")  # The first use imports pyarrow and DuckDB.
        for path in (
            *(f"/api/v1/apps/{usual}", f"/apps/{usual}", f"/apps/{large}", f"/apps/{largest}"),
            *(f"/api/v1/{name}?app={app}" for name in ("containers", "events") for app in (usual, largest)),
            *(
                f"/api/v1/containers?{more}"
                for more in (f"node={HOST}&at={at}", f"at={at}", f"until={at}", f"node={HOST}")
            ),
            *(f"/api/v1/events?since={at}", f"/api/v1/nodes?at={START + HOUR_MS // 2}"),
            *(
                "/api/v1/containers?exit_code=42",
                f"/api/v1/containers?node={HOST}&exit_code=-104",
                f"/api/v1/apps?node={HOST}",
            ),
        ):
            print(f"{timed(get, path):>10} ms  {path}", flush=True)
        print(f"`serve` took at most {memory_mb(server.pid, peak=True):.0f} MB")


def main(folder, millions="100"):
    db, to = f"{folder}/store.db", str(Path(folder, "archive").resolve())
    if not Path(db).exists():
        fill(db, to, int(millions) * 10**6)
    ask(db, Path(folder, "log"), sizes(db))
    by_node = f"SELECT node, count(*) FROM '{to}/v1/containers/*/*/*.parquet' WHERE ending = 'failed' GROUP BY node"
    print(f"{timed(lambda: duckdb.sql(by_node).fetchall()):>10} ms  failures by node, in DuckDB alone")


if __name__ == "__main__":
    main(*sys.argv[1:])
