"""A real S3-compatible server: MinIO, from the PATH or else from conda-forge."""

import os
import secrets
import shutil
import subprocess
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path
from unittest import mock

from platformdirs import user_cache_path

from tests.pipeline import status_of
from tests.real.services import InProcess, eventually, free_ports, unavailable


def program():
    fetched = user_cache_path("yarnline-tests") / "minio" / "bin" / "minio"
    if not (shutil.which("minio") or fetched.exists()):
        if not shutil.which("micromamba"):
            unavailable("MinIO", "Put minio or micromamba on the PATH.")
        options = ["-q", "-y", "-p", fetched.parents[1], "--override-channels", "-c", "conda-forge"]
        subprocess.run(["micromamba", "create", *options, "minio-server"], check=True)
    return shutil.which("minio") or fetched


@contextmanager
def start_s3():
    """Gives the server, and the address of a folder in a bucket. The credentials are in the environment meanwhile."""
    address, key, secret = f"127.0.0.1:{free_ports(1)}", "tester", secrets.token_hex(8)
    own = {"MINIO_ROOT_USER": key, "MINIO_ROOT_PASSWORD": secret, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    # Without the last of these, Amazon's client would ask the machine's metadata service for a region.
    client = {"AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret, "AWS_EC2_METADATA_DISABLED": "true"}
    with tempfile.TemporaryDirectory() as folder, mock.patch.dict(os.environ, client | {"AWS_MAX_ATTEMPTS": "1"}):
        Path(folder, "data", "history").mkdir(parents=True)
        command = [program(), "server", "--address", address, "--certs-dir", "certs", "data"]
        with closing(server := InProcess(command, folder, env=os.environ | own)):
            server.start()
            eventually(lambda: status_of(f"http://{address}/minio/health/cluster") == 200)
            yield server, f"s3://history/yarnline?endpoint_override={address}&scheme=http&region=us-east-1"
