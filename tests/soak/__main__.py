"""`python -m tests.soak [FAULTS [SEED [DEPLOYMENT]]]`, as root, since it mounts a disk to fill.

The seed fixes the faults and their order, but not the instruction at which each lands.
"""

import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from unittest import mock

from tests.pipeline import Store
from tests.real.kafka import start_kafka
from tests.real.postgres import start_postgres
from tests.real.services import eventually, free_ports
from tests.soak.cluster import SETTLED_MS, Cluster
from tests.soak.comparison import Comparison
from tests.soak.deployment import Deployment, undisturbed

SHARES = {"sqlite": 0.4, "postgresql": 0.2, "kafka": 0.4}
_IN_A_ROW = 20


def soak(name, faults, seed, stack):
    folder, chance, port = Path(tempfile.mkdtemp(prefix=f"soak-{name}-")), random.Random(f"{name}{seed}"), free_ports(2)
    (disk := folder / "disk").mkdir()
    folder.chmod(0o711)
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2g", "soak", disk], check=True)
    stack.callback(subprocess.run, ["umount", "--lazy", disk])
    with mock.patch("tempfile.tempdir", str(disk)):
        servers = {} if name == "sqlite" else {"database": stack.enter_context(start_postgres())}
        servers |= {"broker": stack.enter_context(start_kafka())} if name == "kafka" else {}
    db = servers["database"].new() if servers else disk / "store.db"
    cluster = stack.enter_context(closing(Cluster(random.Random(seed), port, port + 1)))
    cluster.submitting = False
    stack.callback(undisturbed(folder, cluster.yarn.url, port + 1).kill)
    deployment = stack.enter_context(closing(Deployment(chance, folder, disk, db, cluster.yarn.url, port, servers)))
    comparison, made = Comparison(Store(db), Store(folder / "undisturbed.db")), Counter()
    eventually(lambda: all(store.ask("nodes") for store in comparison.stores))
    cluster.submitting = True
    print(f"{name}: the logs are in {folder}", flush=True)

    def catch_up():
        """Returns a time up to which both stores have all that happened."""
        now = time.time() * 1000

        def arrived():
            deployment.revive()
            return all(waiting.unfinished_tasks < 4 for waiting in cluster.posts.values())

        eventually(arrived, 300)
        markers = [cluster.yarn.finish(cluster.yarn.submit())["id"] for _ in range(12)]  # Some for each partition.
        for store in comparison.stores:
            eventually(lambda: arrived() and {*markers} <= {*store.ids("apps", "--since", int(now) - 1_000)}, 300)  # noqa: B023
        for marker in markers:
            del cluster.yarn.apps[marker]
        return now

    while made.total() < faults:
        made[deployment.disturb()] += 1
        time.sleep(chance.uniform(0, 1.5))
        if made.total() % 5 == 0:
            with suppress(LookupError):  # The database may not be back yet.
                comparison.check_listing()
        if made.total() % _IN_A_ROW == 0:
            comparison.compare(cluster.apps, deployment.shifts, catch_up())
            print(f"{made.total()} faults, {dict(comparison.counts)}, {len(comparison.faults)} wrong", flush=True)
    cluster.submitting = False
    catch_up()
    time.sleep(SETTLED_MS / 1000 + 1)
    comparison.compare(cluster.apps, deployment.shifts, catch_up())
    deployment.close()
    comparison.check_at_rest(disk / "archive")
    print(f"{name}: {dict(made)}\n{dict(comparison.counts)}", *comparison.faults[:30], sep="\n")
    print(f"{name}: {len(comparison.faults)} wrong after {faults} faults\n", flush=True)
    return len(comparison.faults)


def main(faults="1000", seed="1", only=None):
    wrong = 0
    for name, share in ({only: 1} if only else SHARES).items():
        with ExitStack() as stack:
            wrong += soak(name, round(int(faults) * share), seed, stack)
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
