"""A real S3-compatible store on loopback, for the tests and the benchmark of replicas."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
from obstore.store import S3Store

PREFIX = Path(__file__).resolve().parents[2] / ".cache" / "seaweedfs"
BUCKET = "memories"
HOST = "127.0.0.1"
LISTENERS = [f"{part}.port{kind}" for part in ("s3", "filer", "master", "volume") for kind in ("", ".grpc")]


def weed() -> str:
    if not (program := shutil.which("weed") or shutil.which("weed", path=PREFIX / "bin")):
        assert shutil.which("micromamba"), "This needs SeaweedFS's `weed` on PATH, or micromamba to fetch it."
        install = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(PREFIX), "-c", "conda-forge"]
        subprocess.run([*install, "seaweedfs"], check=True)
    return program or str(PREFIX / "bin" / "weed")


def free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


@contextmanager
def seaweed(folder: Path) -> Iterator[None]:
    """Runs a store that has the bucket BUCKET, and meanwhile points the AWS_* variables at it."""
    keys = {"accessKey": secrets.token_hex(8), "secretKey": secrets.token_hex(16)}
    identity = {"name": "replicas", "credentials": [keys], "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "identities.json").write_text(json.dumps({"identities": [identity]}))
    ports = dict(zip(LISTENERS, free_ports(len(LISTENERS)), strict=True))
    command = [
        *(weed(), "server", "-dir=.", f"-ip={HOST}", f"-ip.bind={HOST}", "-master.telemetry=false"),
        *("-s3", "-s3.config=identities.json", "-s3.port.iceberg=0", "-s3.localSocket=s3", "-filer.localSocket=filer"),
        *("-master.volumeSizeLimitMB=1024", "-volume.max=32", "-volume.minFreeSpace=100MiB"),
        *(f"-{name}={port}" for name, port in ports.items()),
    ]
    endpoint = f"http://{HOST}:{ports['s3.port']}"
    variables = os.environ | {"HOME": str(folder)}
    with (
        (folder / "weed.log").open("w") as log,
        subprocess.Popen(command, cwd=folder, env=variables, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 90
            while not _has_bucket(f"http://{HOST}:{ports['filer.port']}", endpoint):
                assert server.poll() is None and time.monotonic() < deadline, f"SeaweedFS did not start: {log.name}"
                time.sleep(0.2)
            with _aws_variables(endpoint, keys["accessKey"], keys["secretKey"]):
                S3Store(BUCKET).put("ready", b"yes")  # This waits for the master's 15 seconds of warm-up.
                yield
        finally:
            server.kill()


@contextmanager
def _aws_variables(endpoint: str, key: str, secret: str) -> Iterator[None]:
    """The developer's own are put aside, so that nothing can reach their account."""
    theirs = {name: os.environ.pop(name) for name in list(os.environ) if name.startswith("AWS_")}
    ours = {"AWS_ENDPOINT_URL": endpoint, "AWS_ACCESS_KEY_ID": key, "AWS_SECRET_ACCESS_KEY": secret}
    ours |= {"AWS_REGION": "us-east-1", "AWS_ALLOW_HTTP": "true"}
    os.environ.update(ours)
    try:
        yield
    finally:
        for name in ours:
            del os.environ[name]
        os.environ.update(theirs)


def _has_bucket(filer: str, endpoint: str) -> bool:
    """To SeaweedFS, a bucket is a folder under /buckets."""
    try:
        with httpx2.Client(trust_env=False) as http:
            http.get(endpoint)
            return http.put(f"{filer}/buckets/{BUCKET}/ready", content=b"yes").is_success
    except httpx2.TransportError:
        return False
