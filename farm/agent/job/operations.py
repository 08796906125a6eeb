"""The controller's operations on jobs. Each is safe to repeat, so a broken connection is simply made again.

A job is one cell's steps on one node. Its folder holds its settings, its log and, at the end, its result.
"""

import os
import shlex
import time
import zlib
from typing import Dict, Iterator, Optional, Tuple

from farm.agent.call import Call, Json
from farm.agent.host import detach, node_lock
from farm.agent.job import sources
from farm.system import files, processes

PASSED_ON = ("HOME", "USER", "LOGNAME", "TMPDIR", "SSL_CERT_FILE", "SSL_CERT_DIR", "CUDA_VISIBLE_DEVICES")
PROXIES = ("http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
POLL = 0.02
EVENT_INTERVAL = 0.3
START_PATIENCE = 60.0
HANG_PATIENCE = 120.0
CANCEL_PATIENCE = 40.0
BLOCK = 1 << 20


def job_folder(root: str, job: str) -> str:
    return os.path.join(root, "jobs", job)


def node_env() -> Dict[str, str]:
    """All that a build inherits from the node. It is in no key, since none of it changes a binary."""
    return {
        "USER": str(os.getuid()),  # Bazel does not start without one, as in a container with no account.
        **{name: os.environ[name] for name in PASSED_ON + PROXIES if name in os.environ},
        "LANG": "C.UTF-8",
    }


def start(job: Json, call: Call) -> Json:
    """Starts the job unless it exists, or lists the source files that the node lacks."""
    folder = job_folder(call.root, job["id"])
    if os.path.exists(os.path.join(folder, "about.json")):
        return {"missing": []}
    missing = sources.missing(call.root, job["tree"])
    if missing:
        return {"missing": missing}
    os.makedirs(os.path.dirname(folder), mode=0o700, exist_ok=True)
    _forget_collected(call.root)
    os.makedirs(os.path.join(folder, "bin"), exist_ok=True)
    job["node_env"] = node_env()
    job["secrets"] += [os.environ[name] for name in PROXIES if "@" in os.environ.get(name, "")]
    job["locks"] = node_lock.lock_paths(call.root, **job["node"])
    for name, text in job.pop("files").items():
        files.write_text(os.path.join(folder, name), text)
    launcher = " ".join(map(shlex.quote, [*job["launcher"], folder]))
    files.write_text(os.path.join(folder, "bin", "bazel"), f'#!/bin/sh\nexec {launcher} "$@"\n', 0o700)
    files.write_json(os.path.join(folder, "job.json"), job)
    files.write_json(
        os.path.join(folder, "about.json"), {"run": job["run"], "cell": job["cell"], "started": time.time()}
    )
    if not job["interactive"]:
        detach.spawn(call.root, [*job["runner"], folder], os.path.join(folder, "runner.log"))
    return {"missing": []}


def follow(request: Json, call: Call) -> Json:
    """Streams the log from `offset`, and the status, until the job ends. Returns its result."""
    folder = job_folder(call.root, request["job"])
    offset, status, last_event = request["offset"], None, 0.0
    heard = began = time.monotonic()
    while True:
        alive = files.is_locked(os.path.join(folder, "alive.lock"))
        result: Optional[Json] = files.read_json(os.path.join(folder, "result.json"))
        for block in _blocks(os.path.join(folder, "log"), offset):
            offset += call.write(block)
        if result:
            return result
        now = time.monotonic()
        if now - last_event > EVENT_INTERVAL:
            last_status, status = status, files.read_json(os.path.join(folder, "status.json"))
            heard, last_event = heard if status == last_status else now, now
            call.event(status or {})
        if now - heard > HANG_PATIENCE or (not alive and _has_died(folder, now - began)):
            return _bury(folder)
        time.sleep(POLL if now - began < 10 else 5 * POLL)


def cancel(request: Json, call: Call) -> Json:
    """Returns at once. Whoever follows the job sees it end."""
    files.write_text(os.path.join(job_folder(call.root, request["job"]), "cancel"), "")
    return {}


def stop_run(request: Json, call: Call) -> Json:
    """Ends every job of a run, except the one to `keep`, and waits for that."""
    for folder in _folders(call.root):
        name = os.path.basename(folder)
        if not name.startswith(request["run"] + "-") or name == request.get("keep"):
            continue
        cancel({"job": name}, call)
        deadline = time.monotonic() + CANCEL_PATIENCE
        while files.is_locked(os.path.join(folder, "alive.lock")):
            if time.monotonic() > deadline:
                _bury(folder)
                break
            time.sleep(0.1)
    return {}


def collect(request: Json, call: Call) -> Json:
    """Sends the job's artifacts, profiles and execution logs: an event with a name, then the bytes."""
    folder = job_folder(call.root, request["job"])
    for kind, name, path in _results(folder):
        packer = None
        if kind == "record" and not _is_compressed(path):
            name, packer = name + ".gz", zlib.compressobj(1, wbits=31)
        call.event({"kind": kind, "name": name, "program": os.access(path, os.X_OK)})
        for block in _blocks(path):
            call.write(packer.compress(block) if packer else block)
        if packer:
            call.write(packer.flush())
    files.write_text(os.path.join(folder, "collected"), "")
    return {}


def is_free(request: Json, call: Call) -> Json:
    with node_lock.held(node_lock.lock_paths(call.root, **request)) as free:
        return {"free": free}


def current(request: Json, call: Call) -> Json:
    running = []
    for folder in _folders(call.root):
        about = files.read_json(os.path.join(folder, "about.json"))
        if about and files.is_locked(os.path.join(folder, "alive.lock")):
            running.append(
                {**about, "step": files.read_json(os.path.join(folder, "status.json"), {}).get("step")}
            )
    return {"jobs": running}


def _folders(root: str) -> Iterator[str]:
    jobs = os.path.join(root, "jobs")
    return (os.path.join(jobs, name) for name in (os.listdir(jobs) if os.path.isdir(jobs) else ()))


def _forget_collected(root: str) -> None:
    """Not at once: a controller that is killed while it checks the artifacts comes back for them."""
    for folder in _folders(root):
        try:
            if time.time() - os.path.getmtime(os.path.join(folder, "collected")) > 600:
                files.remove(folder)
        except FileNotFoundError:
            continue


def _blocks(path: str, offset: int = 0) -> Iterator[bytes]:
    if os.path.exists(path):
        with open(path, "rb") as file:
            file.seek(offset)
            yield from iter(lambda: file.read(BLOCK), b"")


def _is_compressed(path: str) -> bool:
    with open(path, "rb") as file:
        return file.read(4).startswith((b"\x1f\x8b", b"\x28\xb5\x2f\xfd"))


def _results(folder: str) -> Iterator[Tuple[str, str, str]]:
    for name in sorted(os.listdir(folder)):
        if name.startswith(("profile-", "actions-")):
            yield "record", name, os.path.join(folder, name)
    artifacts = os.path.join(folder, "artifacts")
    for parent, _, names in os.walk(artifacts):
        for path in sorted(os.path.join(parent, name) for name in names):
            yield "artifact", os.path.relpath(path, artifacts), path


def _has_died(folder: str, waited: float) -> bool:
    """Asked of a job that does not hold its lock, which is also true of one that is just starting."""
    complaint = any(_blocks(os.path.join(folder, "runner.log")))
    began = os.path.exists(os.path.join(folder, "log")) and not files.is_locked(
        os.path.join(folder, "alive.lock")
    )
    finished = os.path.exists(os.path.join(folder, "result.json"))
    return not finished and (began or complaint or waited > START_PATIENCE)


def _bury(folder: str) -> Json:
    for name in ("runner.pid", "step.pid"):
        process = files.read_json(os.path.join(folder, name))
        if process:
            processes.kill_tree(*process)
    complaint = os.fsdecode(b"".join(_blocks(os.path.join(folder, "runner.log")))).strip()
    if not os.statvfs(folder).f_bavail:  # Then the runner could not even say so.
        complaint = "Its disk is full."
    return {"outcome": "died", "complaint": complaint.splitlines()[-1] if complaint else ""}
