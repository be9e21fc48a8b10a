"""What the real daemons share: free ports, waiting, jars from Maven Central, and being unavailable."""

import hashlib
import itertools
import os
import random
import shutil
import signal
import socket
import subprocess
import time
from functools import cache
from pathlib import Path

import pytest
from platformdirs import user_cache_path

JAVA = ["java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "--add-opens=java.base/java.lang=ALL-UNNAMED"]
_LOWEST = 12_000 + 5_000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw3")[2:]) % 4)
_BLOCKS = itertools.cycle(random.SystemRandom().sample(range(_LOWEST, _LOWEST + 5_000, 100), 50))


def unavailable(service, how):
    message = f"Real {service} could not start. {how}"
    if os.environ.get("CI"):
        pytest.fail(message)
    pytest.skip(message)


@cache
def has_docker():
    return bool(shutil.which("docker")) and subprocess.run(["docker", "info"], capture_output=True).returncode == 0


class InContainer:
    """A server in a testcontainer, with the controls of a local one. Its port stays the same over restarts."""

    def __init__(self, image, port, inner_port, environment):
        from testcontainers.core.container import DockerContainer

        self._container = DockerContainer(image, env=environment).with_bind_ports(inner_port, ("127.0.0.1", port))
        self._made = False

    def start(self):
        (self._container.get_wrapped_container() if self._made else self._container).start()
        self._made = True

    def kill(self):
        self._container.get_wrapped_container().kill()

    def close(self):
        self._container.stop()


class InProcess:
    def __init__(self, command, folder, **options):
        self._command, self.folder, self._options = command, Path(folder), options

    def start(self):
        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen(self._command, cwd=self.folder, stdout=log, stderr=log, **self._options)

    def kill(self):
        """With its children, each of which PostgreSQL puts in a process group of its own."""
        self.process.send_signal(signal.SIGSTOP)
        found = subprocess.run(["pgrep", "-P", str(self.process.pid)], capture_output=True, text=True)
        for child in found.stdout.split():
            os.kill(int(child), signal.SIGKILL)
        self.process.kill()
        self.process.wait()

    def close(self):
        self.process.send_signal(signal.SIGINT)
        try:
            self.process.wait(10)
        except subprocess.TimeoutExpired:
            self.kill()


def free_ports(count):
    """The first of a run of free ports, below those that the kernel hands out by itself.

    Some are bound only much later, so each of pytest's processes goes round a range of its own.
    """
    while True:
        first = next(_BLOCKS)
        try:
            for port in range(first, first + count):
                with socket.socket() as probe:
                    probe.bind(("127.0.0.1", port))
        except OSError:
            continue
        return first


def eventually(probe, seconds=90, ignoring=(OSError, ValueError, LookupError)):
    """The first true value of `probe`."""
    deadline, last = time.monotonic() + seconds, None
    while time.monotonic() < deadline:
        try:
            if last := probe():
                return last
        except ignoring as error:
            last = error
        time.sleep(0.2)
    raise AssertionError(f"Still waiting after {seconds} s; the last answer was {last!r}")


def jars(service, pom, version):
    """A folder with the jars that a pom.xml names, fetched once."""
    if missing := [tool for tool in ("java", "javac", "mvn") if not shutil.which(tool)]:
        how = "Install a JDK 17 and Maven (on Debian: apt install openjdk-17-jdk-headless maven)."
        unavailable(service, f"There is no {' or '.join(missing)}. {how}")
    folder = user_cache_path("yarnline-tests") / f"{service}-{version}-{digest(pom)}"
    if not (folder / "fetched").exists():
        goal = ["dependency:copy-dependencies", f"-DoutputDirectory={folder}", f"-D{service.lower()}.version={version}"]
        done = subprocess.run(["mvn", "-q", "-B", "-f", pom, *goal], capture_output=True, text=True)
        if done.returncode:
            unavailable(
                service, f"Maven could not fetch it; check that Maven Central is reachable.\n{done.stdout[-500:]}"
            )
        (folder / "fetched").touch()
    return folder


def digest(path):
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()[:10]
