"""`yarnline run` against a large cluster: `python -m benchmarks.scale [NODES [MINUTES [HANGING]]] [--archive]`.

With no arguments: 10,000 nodes for an hour, then 1,000, and then 10,000 of which a tenth hang.
"""

import asyncio
import os
import re
import resource
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import aiohttp

from benchmarks.large_cluster import Cluster
from benchmarks.processes import cpu_s, memory_mb
from tests.pipeline import Store, running
from tests.real.parts import metrics
from tests.real.services import eventually, free_ports
from tests.simulator import Hook

SCRAPE_S = 15
ARCHIVING = "--archive" in sys.argv
"""Whether containers are archived after a minute, instead of being pruned."""


async def keep_a_page_open(url):
    async with aiohttp.ClientSession(raise_for_status=True) as session:
        while True:
            await asyncio.sleep(5)
            async with session.get(url) as reply:
                await reply.read()


async def measure(folder, hook, nodes, minutes, hanging):
    """The first minute, in which it learns of all that is there, is shown and left out of the sums."""
    port, (*others, own) = free_ports(3), sorted(os.sched_getaffinity(0))
    cluster, web = Cluster(nodes, port, hanging), SimpleNamespace(url=f"http://127.0.0.1:{port + 2}")
    await cluster.serve()
    settings = f'[timeline]\nlisten = "127.0.0.1:{port + 1}"\n'
    settings += '[archive]\nto = "archive"\nafter = "1m"\n' if ARCHIVING else '[keep]\ncontainers = "5m"\n'
    (folder / "settings.toml").write_text(f'{settings}[[receivers]]\nwebhook = "{hook.url}"')
    words = ("--rm", f"127.0.0.1:{port}", "--listen", f"127.0.0.1:{port + 2}", "--config", folder / "settings.toml")
    print(f"{nodes:,} nodes, {hanging:.0%} hanging")
    print("minute  CPU s  memory MB  worst lag s  unposted  longest wait of a node s")
    with running("run", *words, "--db", folder / "db", log=folder / "log") as run:
        if not ARCHIVING:  # The archiver would inherit the one core.
            os.sched_setaffinity(run.pid, [own])
        os.sched_setaffinity(0, others or [own])
        tasks, began, used = [asyncio.create_task(cluster.live())], time.monotonic(), [0]
        await asyncio.sleep(4)
        tasks += [asyncio.create_task(cluster.push(port + 1)), asyncio.create_task(keep_a_page_open(web.url))]
        for minute in range(1, minutes + 1):
            lag = unposted = cluster.longest_wait = 0
            for second in range(60 * (minute - 1) + SCRAPE_S, 60 * minute + 1, SCRAPE_S):
                await asyncio.sleep(began + second - time.monotonic())
                lag = max(lag, (await asyncio.to_thread(metrics, web))["yarnline_lag_seconds"])
                unposted = max(unposted, cluster.posting)
            used.append(cpu_s(run.pid))
            figures = f"{used[-1] - used[-2]:7.1f}{memory_mb(run.pid):11.0f}{lag:13.1f}{unposted:10}"
            print(f"{minute:6}{figures}{cluster.longest_wait:10.1f}", flush=True)
            if minute == 1:
                cluster.cost.clear()
                first_at = time.monotonic()
        seconds, peak = time.monotonic() - first_at, memory_mb(run.pid, peak=True)
        tasks[0].cancel()
        await asyncio.to_thread(eventually, lambda: not (cluster.backlog or cluster.posting))
        for task in tasks[1:]:
            task.cancel()
    os.sched_setaffinity(0, [*others, own])
    cost, store = {name: total / seconds for name, total in cluster.cost.items()}, Store(folder / "db")
    print(f"{(used[-1] - used[1]) / seconds:.2f} of a core, and at most {peak:.0f} MB")
    print(f"The RM answered {cost['requests']:.1f} requests and {cost['bytes'] / 1e6:.2f} MB a second")
    print(
        f"The nodes answered {cost['node_requests']:.0f} requests a second; {cost.get('measured', 0):.0f} gave a peak"
    )
    exits = store.cli("containers", "--exit-code", "0", "--format", "csv").stdout.count("\n") - 1
    pruned, archived = (
        sum(int(count.replace(",", "")) for count in re.findall(rf"{done} ([\d,]+)", (folder / "log").read_text()))
        for done in ("Pruned", "Archived")
    )
    gaps = {gap["source"] for gap in store.ask("gaps") if gap["until"]}
    print(f"Of {cluster.started['ended']:,} containers, {exits:,} have their exit code and {pruned:,} were pruned")
    print(f"{archived:,} were archived")
    print(f"{len(gaps)} sources had a gap, and pushes {'did' if 'push' in gaps else 'had none'}")
    print(f"The receiver got {len(hook.subjects()):,} alerts")
    print(f"{cluster.started['dropped']:,} pushes were dropped\n", flush=True)


def main():
    given = [word for word in sys.argv[1:] if word != "--archive"]
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    nodes, minutes, hanging = map(float, [*given, *["10000", "15", "0"][len(given) :]])
    for case in [(int(nodes), int(minutes), hanging)] if given else [(10_000, 60, 0), (1_000, 4, 0), (10_000, 5, 0.1)]:
        with tempfile.TemporaryDirectory() as folder, closing(Hook()) as hook:
            asyncio.run(measure(Path(folder), hook, *case))


if __name__ == "__main__":
    main()
