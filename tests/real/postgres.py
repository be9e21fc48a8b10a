"""A real PostgreSQL server: in a container where Docker runs, and otherwise from the system's packages."""

import itertools
import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import psycopg

from tests.real.services import InContainer, InProcess, eventually, free_ports, has_docker, unavailable

IMAGE = "postgres:17.6"
PASSWORD = secrets.token_hex(8)


class Postgres:
    def __init__(self, server, port):
        self.port, self.server, self.kill = port, server, server.kill
        self._numbers = itertools.count()

    def start(self):
        self.server.start()
        eventually(lambda: self.execute("SELECT 1"), ignoring=psycopg.OperationalError)

    def url(self, name):
        return f"postgresql://postgres:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def execute(self, statement):
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            return connection.execute(statement)

    def new(self):
        """The URL of an empty database."""
        name = f"test{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}")
        return self.url(name)


@contextmanager
def start_postgres():
    port = free_ports(1)
    with tempfile.TemporaryDirectory() as folder:
        if has_docker():
            server = InContainer(IMAGE, port, 5432, {"POSTGRES_PASSWORD": PASSWORD})
        else:
            initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
            if not (initdb and shutil.which("pgrep")):
                unavailable(
                    "PostgreSQL", "Start a Docker engine, or install it (on Debian: apt install postgresql procps)."
                )
            user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
            if user:
                shutil.chown(folder, user)
            Path(folder, "password").write_text(PASSWORD)
            options = [
                "-D",
                "data",
                "-U",
                "postgres",
                "-A",
                "scram-sha-256",
                "--pwfile=password",
                "-E",
                "UTF8",
                "--locale=C.UTF-8",
                "--no-sync",
            ]
            subprocess.run([initdb, *options], cwd=folder, user=user, check=True, capture_output=True)
            program = Path(initdb).with_name("postgres")
            server = InProcess([program, "-D", "data", "-h", "127.0.0.1", "-p", str(port), "-k", ""], folder, user=user)
        postgres = Postgres(server, port)
        try:
            postgres.start()
            yield postgres
        finally:
            server.close()
