"""Make the recording that `yarnline demo` replays: `make recording`."""

import asyncio
import lzma
import re
import socket
import ssl
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from platformdirs import user_cache_path

import yarnline.demo
from collectors.clock import Clock
from collectors.http import JSON, Client, Login, SourceError
from tests.real import spark
from tests.real.hadoop import Hadoop
from tests.real.services import eventually
from yarnline.config.settings import Settings
from yarnline.sources import Collectors

INTERVAL_MS = 2000
JOB = """import socket, sys, time, pyspark

seconds, port = map(int, sys.argv[1].split(","))
context = pyspark.SparkContext()


def total(rows):
    time.sleep(seconds / 2)
    yield sum(rows)


revenue = context.range(10**6, numSlices=2).mapPartitions(total).sum()
with socket.create_connection(("127.0.0.1", port)) as warehouse:
    warehouse.sendall(str(revenue).encode())
"""
SETTINGS = """[leaks]
container_after = "8s"  # The grace is short, so that the recording can be short too.

[[teams]]
name = "data-platform"
queues = ["root.etl"]

[[teams]]
name = "analytics"
users = ["alice", "bob"]

[[prices]]
gb_hour = 5.0

[[rules]]
name = "ledger_by_the_close"
use = "job_deadline"
job = "export_ledger"
by = "{deadline:%M %H} * * *"
"""


def play(hadoop, recording):
    """Six runs of a job that asks for too much, the last of them slow; an outage; and a lost node that leaks."""

    def run(user, name, queue, seconds=6, *more):
        environment = spark_environment | {"HADOOP_USER_NAME": user}
        spark.submit(environment, name, f"{seconds},{port}", f"spark.yarn.queue={queue}", *more)

    def revenue(day, seconds=6):
        large = ("spark.executor.memory=3g", "spark.driver.memory=2g")
        run("etl", f"daily_revenue_2026-03-0{day}", "daily", seconds, *large)

    spark_environment = spark.configure(hadoop, hadoop.home / "spark", "etl")
    (hadoop.home / "spark" / "job.py").write_text(JOB)
    warehouse = socket.create_server(("127.0.0.1", 0), backlog=100)
    port = warehouse.getsockname()[1]
    stuck = hadoop.submit("carol", name="explore-clicks", queue="adhoc", task_mb=768, tasks="600:0,600:0")
    for day in (1, 2, 3):
        revenue(day)
        run("alice", f"load_orders_2026-03-0{day}", "default")
    hadoop.change_queues({"root.etl.daily.capacity": "55", "root.etl.adhoc.capacity": "45"})
    hadoop.submit("alice", name="train-model", task_mb=2048, tasks="6:0,8:1", crash=1, crashes=1, attempts=2, linger=10)
    revenue(4)
    hadoop.change_queues({"root.etl.adhoc.state": "STOPPED"})
    hadoop.submit("carol", check=False, name="explore-clicks-2", queue="adhoc")
    revenue(5)
    hadoop.put(f"apps/{stuck}/state", {"state": "KILLED", "diagnostics": "closing the adhoc queue"})
    hadoop.submit("bob", name="build-index", am_mb=128, am="head -c 500M /dev/zero | tail | sleep 60")
    revenue(6, seconds=100)

    warehouse.close()
    hit = [("alice", "load_orders_2026-03-04", "default"), ("etl", "export_ledger_2026-03-06", "daily")]
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda job: run(*job), [*hit, ("bob", "churn_scores_2026-03-06", "default")]))
    recording.settings = SETTINGS.format(deadline=datetime.now(UTC))

    stream = hadoop.submit("etl", name="stream-clicks", queue="daily", task_mb=2048, tasks="600:0," * 4 + "600:0")
    eventually(lambda: hadoop.app(stream)["runningContainers"] == 6)
    time.sleep(6)
    hadoop.link.open.clear()
    eventually(lambda: hadoop.get("metrics")["clusterMetrics"]["lostNodes"])
    time.sleep(20)


class Taping:
    def __init__(self, client, recording, home):
        self.client, self.recording, self.last = client, recording, {}
        self.folders = {home: "/hadoop", spark.spark_home(): "/opt/spark", sys.prefix: "/usr", sys.base_prefix: "/usr"}
        self.folders |= {user_cache_path("yarnline-tests"): "/opt", Path.cwd(): "/home/yarn", Path.home(): "/home/yarn"}

    async def get(self, url, timeout_s, accept=JSON):
        try:
            reply = await self.client.get(url, timeout_s, accept)
        except SourceError as error:
            self.keep(url, 0, error.cause)
            raise
        self.keep(url, reply.status, reply.body.decode())
        return reply

    def keep(self, url, status, body):
        """Byte for byte, but for the names of this machine's folders and of whoever built Hadoop."""
        body = re.sub(r" by \w+ source checksum", " source checksum", body)
        for folder, plain in self.folders.items():
            body = re.sub(rf"{re.escape(str(folder))}(?![\w.])", plain, body)
        key = yarnline.demo.key(url)
        if self.last.get(key) != (status, body):
            self.last[key] = status, body
            self.recording.replies.append((len(self.recording.rounds), key, status, body))


async def record(hadoop):
    recording = yarnline.demo.Recording(hadoop.url(), INTERVAL_MS, [], [])
    client, clock = Client(Login("yarnline"), ssl.create_default_context()), Clock()
    settings = Settings(rm=(recording.rm,), interval=INTERVAL_MS)
    collectors = Collectors(settings, Taping(client, recording, hadoop.home), clock)
    playing = asyncio.create_task(asyncio.to_thread(play, hadoop, recording))
    while not playing.done():
        await collectors.once()
        recording.rounds.append(clock.now())
        await asyncio.sleep(INTERVAL_MS / 1000)
    await playing
    await client.close()
    return recording


if __name__ == "__main__":
    tuned = {
        "yarn.nodemanager.resource.memory.enforced": "false",  # So that the NodeManager itself kills.
        "yarn.nm.liveness-monitor.expiry-interval-ms": 15_000,
    }
    with tempfile.TemporaryDirectory() as home, Hadoop(home, settings=tuned, link=True, port=8088) as cluster:
        packed = lzma.compress(msgspec.json.encode(asyncio.run(record(cluster))), preset=9)
    Path(yarnline.demo.__file__).with_name(yarnline.demo.FILE).write_bytes(packed)
