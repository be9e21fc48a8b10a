"""The processes that are disturbed, and the ways to disturb them."""

import os
import shutil
import signal
import struct
import subprocess
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.pipeline import YARNLINE
from tests.real.services import free_ports

KEPT_S = 300
_SETTINGS = """db = "{db}"
[yarn]
rm = ["{rm}"]
interval = "1s"
measure = false
log_tails = false
[timeline]
listen = "127.0.0.1:{port}"
"""
_CARE = f"""[archive]
to = "{{disk}}/archive"
after = "3s"
[keep]
containers = "{KEPT_S}s"
apps = "{2 * KEPT_S}s"
"""


def children(pid):
    return list(map(int, subprocess.run(["pgrep", "-P", str(pid)], capture_output=True, text=True).stdout.split()))


def send(number, pids):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


class Part:
    """A process that is started again when it has died, as a service manager would."""

    def __init__(self, role, settings, log, environment):
        self.role, self._log, self._environment = role, log, environment
        self._command = [*YARNLINE, role, "--config", settings]
        self._command += [] if role == "archive" else ["--listen", f"127.0.0.1:{free_ports(1)}"]
        self.start()

    def start(self):
        with self._log.open("a") as log:
            self.process = subprocess.Popen(self._command, stdout=log, stderr=log, env=self._environment)

    def kill(self):
        """An archiver that it has started goes on."""
        self.process.kill()
        self.process.wait()


def undisturbed(folder, rm, port):
    (folder / "undisturbed.toml").write_text(_SETTINGS.format(db=folder / "undisturbed.db", rm=rm, port=port))
    return Part("run", folder / "undisturbed.toml", folder / "undisturbed.log", os.environ)


class Deployment:
    """`disk` is a small file system of its own, with the store, the archive and the broker's logs."""

    def __init__(self, chance, folder, disk, db, rm, port, servers):
        self._chance, self._folder, self._disk, self._servers = chance, folder, disk, servers
        self.settings, self.shifts = folder / "settings.toml", []
        """`shifts` has from when until when the clock was wrong, and by how much, all in ms."""
        kafka = f'[kafka]\nservers = ["{servers["broker"].address}"]\n' if "broker" in servers else ""
        self.settings.write_text((_SETTINGS + _CARE).format(db=db, rm=rm, port=port, disk=disk) + kafka)
        (folder / "clock").write_bytes(bytes(8))
        path = os.pathsep.join(filter(None, [str(Path(__file__).with_name("clock")), os.environ.get("PYTHONPATH")]))
        self._environment = os.environ | {"SOAK_CLOCK": str(folder / "clock"), "PYTHONPATH": path}
        self.parts = [self._start(role) for role in (("collect", "process", "process", "serve") if kafka else ("run",))]

    def close(self):
        for part in self.parts:
            part.process.terminate()
        for part in self.parts:
            with suppress(subprocess.TimeoutExpired):
                part.process.wait(30)
            part.kill()

    def disturb(self):
        """Returns the fault's name."""
        faults = {
            self._kill: 8,
            self._freeze: 4,
            self._kill_an_archiver: 6,
            self._fill_the_disk: 2,
            self._shift_the_clock: 1,
        }
        faults |= {self._freeze_a_server: 3, self._kill_a_server: 1} if self._servers else {}
        name = self._chance.choices(list(faults), list(faults.values()))[0]()
        self.revive()
        return name

    def revive(self):
        for server in self._servers.values():
            if server.server.process.poll() is not None:
                server.start()
        for part in self.parts:
            if part.process.poll() is not None:
                part.start()

    def _start(self, role):
        return Part(role, self.settings, self._folder / f"{role}.log", self._environment)

    def _pause(self):
        """Mostly short. One in twenty outlasts a lease and a transaction's time limit."""
        time.sleep(self._chance.uniform(0.1, 1.5) if self._chance.random() < 0.95 else 12)

    def _kill(self):
        (part := self._chance.choice(self.parts)).kill()
        return f"kill -9 of {part.role}"

    def _freeze(self):
        with _frozen([(part := self._chance.choice(self.parts)).process.pid]):
            self._pause()
        return f"frozen {part.role}"

    def _kill_an_archiver(self):
        """It is a second one, beside that of `run` or `serve`. The signal comes once it has loaded its libraries."""
        rival, freeze, delay = self._start("archive"), self._chance.random() < 0.3, self._chance.uniform(0, 0.5)
        with suppress(OSError):
            while (
                rival.process.poll() is None and "libparquet" not in Path(f"/proc/{rival.process.pid}/maps").read_text()
            ):
                time.sleep(0.02)
        time.sleep(delay)
        if freeze:
            with _frozen([rival.process.pid] if rival.process.poll() is None else []):
                self._pause()
            rival.process.wait(120)
        rival.kill()
        return f"{'frozen' if freeze else 'kill -9 of'} archive"

    def _freeze_a_server(self):
        pid = self._servers[name := self._chance.choice(sorted(self._servers))].server.process.pid
        with _frozen([pid]), _frozen(children(pid)):
            self._pause()
        return f"frozen {name}"

    def _kill_a_server(self):
        self._servers[name := self._chance.choice(sorted(self._servers))].kill()
        return f"kill -9 of {name}"

    def _fill_the_disk(self):
        def resize(size):
            return subprocess.run(["mount", "-o", f"remount,size={size}", self._disk], capture_output=True).returncode

        total = shutil.disk_usage(self._disk).total
        while resize(max(shutil.disk_usage(self._disk).used, 4096)):  # It is refused if more has just been written.
            pass
        self._pause()
        assert resize(total) == 0
        return "full disk"

    def _shift_the_clock(self):
        """A part that starts meanwhile takes the wrong time for the right one."""
        seconds, began = self._chance.choice([-1, 1]) * self._chance.randrange(3, 40), time.time()
        with (self._folder / "clock").open("r+b", buffering=0) as clock:
            clock.write(struct.pack("q", seconds))
            self._chance.choice(self.parts).kill()
            self.revive()
            time.sleep(3)
            os.pwrite(clock.fileno(), bytes(8), 0)
        self.shifts.append((began * 1000, time.time() * 1000, abs(seconds) * 1000))
        return "clock jump"


@contextmanager
def _frozen(pids):
    send(signal.SIGSTOP, pids)
    try:
        yield
    finally:
        send(signal.SIGCONT, pids)
