"""A job's folder, which holds its settings, its log and, at the end, its result."""

import os
from typing import Dict, List, Mapping, NamedTuple

from farm.agent.host import line
from farm.agent.images.inside import image_env
from farm.agent.protocol import operation
from farm.agent.protocol.jobs import JobSpec
from farm.system import files

SPEC, ABOUT, STATUS, RESULT = "job.json", "about.json", "status.json", "result.json"
ALIVE = "alive.lock"
PASSED_ON = ("HOME", "USER", "LOGNAME", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "CUDA_VISIBLE_DEVICES")
PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")


class StartedJob(NamedTuple):
    """A job's spec, with what the node added from the login that started it."""

    spec: JobSpec
    folder: str
    node_env: Dict[str, str]
    locks: List[str]
    overbooks: bool = False
    """Bazel may start more actions than there are slots, since compiles that wait for others take none."""

    def step_env(self, own: Mapping[str, str]) -> Dict[str, str]:
        launcher = os.path.join(self.folder, "bin")
        env = {**self.node_env, **self.spec.bazel.env, **self.spec.env, **own}
        path = ":".join(filter(None, [launcher, own.get("PATH"), self.spec.path]))
        return {**env, "PATH": path, "FARM_BAZEL": os.path.join(launcher, "bazel")}

    def must_stop(self) -> bool:
        is_cancelled = os.path.exists(os.path.join(self.folder, "cancel"))
        return is_cancelled or (self.spec.helper and line.is_wanted(self.locks, self.spec.run))


def job_folder(root: str, job: str) -> str:
    return os.path.join(root, "jobs", job)


def read_job(folder: str) -> StartedJob:
    with open(os.path.join(folder, SPEC), "rb") as file:
        return operation.loads(StartedJob, file.read())


def is_running(folder: str) -> bool:
    return files.is_locked(os.path.join(folder, ALIVE))


def node_env() -> Dict[str, str]:
    """All that a build inherits from the node. It is in no key: it changes no binary, or is an image's."""
    return {
        "USER": str(os.getuid()),  # Bazel does not start without one, as in a container with no account.
        **{name: os.environ[name] for name in PASSED_ON + PROXIES if name in os.environ},
        "LANG": "C.UTF-8",
        **image_env(),
    }
