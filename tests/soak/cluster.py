"""A simulated cluster that keeps working, and pushes to each recorder until it is answered."""

import heapq
import itertools
import queue
import threading
from contextlib import suppress
from http.client import HTTPException

from tests import pushes
from tests.simulator import Yarn

STATE_MS = 7_000
"""Each state lasts longer than the shortest gap, so a recorder that misses one must have declared a gap."""
_LATE_MS = 30_000
SETTLED_MS = 2 * STATE_MS + _LATE_MS
"""After this, nothing more happens to an app."""


class Cluster:
    def __init__(self, chance, *ports):
        self.yarn, self._chance, self.stopping = Yarn(), chance, threading.Event()
        self.submitting, self.apps = True, []
        self._due, self._ties = [], itertools.count()
        self.posts = {port: queue.Queue() for port in ports}
        for target, *arguments in [(self._work,), *((self._push, port) for port in ports)]:
            threading.Thread(target=target, args=arguments, daemon=True).start()

    def close(self):
        self.stopping.set()
        self.yarn.close()

    def _work(self):
        while not self.stopping.wait(0.5):
            if self.submitting:
                self._submit()
            while self._due and self._due[0][0] <= self.yarn.now():
                heapq.heappop(self._due)[2]()

    def _after(self, ms, deed):
        heapq.heappush(self._due, (self.yarn.now() + ms, next(self._ties), deed))

    def _submit(self):
        """Each app has a container that is only polled, and three that are only pushed."""
        yarn, chance, now = self.yarn, self._chance, self.yarn.now()
        app, node, code = yarn.submit(), chance.choice(yarn.nodes), chance.choice([0, 0, 1, 137])
        polled, pushed = node.launch(app, 2), [pushes.container_id(app["id"], number) for number in (3, 4, 5)]
        self.apps.append(app)
        self._post(*(pushes.allocated(name, now) for name in pushed[:2]))
        node.row["usedMemoryMB"] = chance.randrange(8192)

        def end():
            yarn.finish(app, final="FAILED" if code else "SUCCEEDED")
            polled.update(state="DONE", exitCode=code)
            self._post(*(pushes.completed(name, now + 5_000, code, f"exit {code}" * code) for name in pushed))

        self._after(STATE_MS, end)
        self._after(2 * STATE_MS, lambda: node.containers.pop(polled["id"]))
        # By the time that its start is told, the last container has mostly been archived.
        self._after(_LATE_MS, lambda: self._post(pushes.allocated(pushed[2], now)))
        self._after(150_000, lambda: yarn.apps.pop(app["id"]))

    def _post(self, *entities):
        for waiting in self.posts.values():
            waiting.put(entities)

    def _push(self, port):
        waiting = self.posts[port]
        while not self.stopping.is_set():
            posts = [waiting.get(), *(waiting.get() for _ in range(waiting.qsize()))]
            while not self.stopping.wait(0.2):
                with suppress(OSError, HTTPException):
                    if pushes.post(port, [each for post in posts for each in post])[0] == 200:
                        break
            for _ in posts:
                waiting.task_done()
