"""A real MinIO on loopback, with throw-away keys and one bucket."""

import contextlib
import os
import secrets
import signal
import subprocess
from pathlib import Path

import boto3
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.parts import conda
from tests.parts.loopback import free_port, wait_until


class Minio:
    bucket = "builds"
    prefix = "cache"

    def __init__(self, folder):
        self.folder = Path(folder)
        self.port = free_port()
        self.env = {
            "AWS_ACCESS_KEY_ID": secrets.token_hex(8),
            "AWS_SECRET_ACCESS_KEY": secrets.token_hex(16),
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        self.client = boto3.client(
            "s3",
            endpoint_url=self.env["AWS_ENDPOINT_URL"],
            aws_access_key_id=self.env["AWS_ACCESS_KEY_ID"],
            aws_secret_access_key=self.env["AWS_SECRET_ACCESS_KEY"],
            region_name="us-east-1",
            config=Config(retries={"total_max_attempts": 1}),
        )
        self._process = None

    @property
    def url(self):
        return f"s3://{self.bucket}/{self.prefix}"

    @property
    def is_running(self):
        return self._process is not None

    def start(self):
        """Returns once the bucket answers. Objects from before a `stop()` are still there."""
        if self.is_running:
            return
        self.folder.mkdir(parents=True, exist_ok=True)
        program = conda.install("minio-server") / "bin" / "minio"
        env = {
            "PATH": os.environ["PATH"],
            "HOME": str(self.folder),
            "MINIO_ROOT_USER": self.env["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": self.env["AWS_SECRET_ACCESS_KEY"],
            "MINIO_UPDATE": "off",
            "MINIO_BROWSER": "off",
        }
        command = [program, "server", "--quiet", "--address", f"127.0.0.1:{self.port}", self.folder / "data"]
        with open(self.folder / "minio.log", "ab") as log:
            self._process = subprocess.Popen(command, env=env, stdout=log, stderr=log)
        wait_until(self._has_bucket, "MinIO to start")

    def stop(self):
        """Kills it, as an outage would."""
        if self._process:
            self._process.kill()
            self._process.wait()
            self._process = None

    @contextlib.contextmanager
    def frozen(self):
        """It accepts connections, and answers none."""
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def keys(self, prefix=None):
        prefix = self.prefix if prefix is None else prefix
        pages = self.client.get_paginator("list_objects_v2").paginate(Bucket=self.bucket, Prefix=prefix)
        return [item["Key"] for page in pages for item in page.get("Contents", [])]

    def _has_bucket(self):
        assert self._process.poll() is None, (self.folder / "minio.log").read_text()
        try:
            if not self.client.list_buckets()["Buckets"]:
                self.client.create_bucket(Bucket=self.bucket)
            return self.client.list_objects_v2(Bucket=self.bucket, MaxKeys=1)
        except (BotoCoreError, ClientError):
            return False


@contextlib.contextmanager
def minio(folder):
    server = Minio(folder)
    try:
        server.start()
        yield server
    finally:
        server.stop()
