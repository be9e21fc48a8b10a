"""`make test-livy`."""

import json
import os
import subprocess
import sys

import pytest

from tests.pipeline import Store, ms, running
from tests.real import spark
from tests.real.hadoop import Hadoop
from tests.real.services import eventually
from tests.scenarios.test_archive import filled

pytestmark = [pytest.mark.real, pytest.mark.livy]


def test_a_job_succeeds_on_less_when_it_takes_the_advice_and_its_failures_are_explained(tmp_path, db):
    hadoop, store = Hadoop(tmp_path / "hadoop", nodes=1), Store(db)
    hadoop.settings = {
        "yarn.nodemanager.resource.memory.enforced": "false",  # Without cgroups, only then is a limit enforced.
        "yarn.log-aggregation-enable": "true",
        "yarn.nodemanager.remote-app-log-dir": f"file://{tmp_path}/aggregated",
        "yarn.log.server.web-service.url": f"{hadoop.url('ts3')}/ws/v1/applicationhistory",
    }
    with hadoop, running("run", "--rm", hadoop.url(), "--db", db, log=tmp_path / "log"):
        hadoop.start("ts3")
        environment = spark.configure(hadoop, tmp_path / "spark", "ann")
        for day in range(1, 6):
            spark.submit(
                environment, f"count_2026-03-0{day}", "count", "spark.executor.memory=3g", "spark.driver.memory=2g"
            )
        advice = eventually(lambda: len(rows := store.ask("sizing")) == 2 and rows)
        print(store.cli("sizing").stdout)
        assert [(row["job"], row["role"], row["requested_mb"]) for row in advice] == [
            ("count", "worker", 3456),
            ("count", "master", 2432),
        ]
        app = spark.submit(environment, "count_2026-03-06", "count", *(row["setting"].split()[0] for row in advice))
        eventually(lambda: store.app(app)["outcome"] == "succeeded")
        sizes = [row["memory_mb"] for row in store.ask("containers", "--app", app)]
        assert sizes == [row["suggested_mb"] for row in advice]
        assert sum(sizes) < 2500

        failed = [spark.submit(environment, mode, mode) for mode in ("raise", "task")]
        lines = ["ValueError: no partition for today", "ZeroDivisionError: division by zero"]
        eventually(lambda: [store.app(app)["cause_line"] for app in failed] == lines)


def test_spark_reads_the_archive_without_yarnline(db, tmp_path):
    store = filled(db, tmp_path)
    assert store.cli("archive", "--to", store.to).returncode == 0
    (tmp_path / "read.py").write_text(
        """import json, sys, pyspark.sql
spark = pyspark.sql.SparkSession.builder.config("spark.sql.session.timeZone", "UTC").getOrCreate()
for name in ("containers", "node_samples"):
    spark.read.parquet(f"{sys.argv[1]}/v1/{name}").createTempView(name)
print(json.dumps([spark.sql(query).collect() for query in sys.argv[2:]]))
"""
    )
    questions = [
        "SELECT id, node, exit_code, unix_millis(finished_at) FROM containers WHERE cluster = 'default' ORDER BY id",
        "SELECT count(*) FROM containers LATERAL VIEW explode(events) AS event WHERE NOT event.replaced",
        "SELECT count(*) FROM containers WHERE day != to_date(finished_at)",
        "SELECT count(DISTINCT node) FROM node_samples WHERE at < until AND capacity_mb = 65536",
    ]
    home = spark.spark_home()
    words = ["--master", "local[1]", "--conf", "spark.ui.enabled=false", tmp_path / "read.py", store.to, *questions]
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    done = subprocess.run(
        [home / "bin/spark-submit", *words], env=environment, cwd=tmp_path, capture_output=True, text=True
    )
    rows = sorted([row["id"], row["node"], row["exit_code"], ms(row["finished_at"])] for row in store.ask("containers"))
    answers = next((json.loads(line) for line in done.stdout.splitlines() if line.startswith("[[[")), done.stderr)
    assert answers == [rows, [[len(store.ask("events", "--kind", "container"))]], [[0]], [[4]]]
