"""A cloud whose machines are real sshds on loopback, each with a new host key.

Its commands are `python -m tests.parts.cloud FOLDER start|stop`, for the machine `$FARM_NODE`.
"""

import contextlib
import os
import signal
import sys
from pathlib import Path

from farm.system import processes
from tests.parts import conda
from tests.parts.loopback import wait_until
from tests.parts.project import Project
from tests.parts.sshd import make_key, sshd


class Cloud:
    def __init__(self, folder):
        self.folder = Path(folder)

    def pool(self, **more):
        """The settings for `on_demand`."""
        conda.install("openssh")
        self.folder.mkdir(exist_ok=True)
        if not (self.folder / "key").exists():
            make_key(self.folder / "key")
        return {
            "start": self.command("start"),
            "stop": self.command("stop"),
            "identity_file": str(self.folder / "key"),
            "toolchains": os.environ["FARM_TOOLCHAINS"],
            "jobs": 2,
            "max": 1,
            **more,
        }

    def command(self, verb):
        python = f"PYTHONPATH={Path(__file__).parents[2]} {sys.executable}"
        return f"{python} -m tests.parts.cloud {self.folder} {verb}"

    def running(self):
        pids = {file.stem: int(file.read_text()) for file in self.folder.glob("*.pid")}
        return sorted(name for name, pid in pids.items() if processes.stat(pid))

    def events(self):
        """Each command that has begun, as its verb and its machine."""
        log = self.folder / "events"
        return [tuple(line.split()) for line in log.read_text().splitlines()] if log.exists() else []

    def power_off(self, name):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            pid = int((self.folder / f"{name}.pid").read_text())
            os.kill(pid, signal.SIGTERM)
            wait_until(lambda: not processes.stat(pid), "the machine to stop")
        for pid in Project(self.folder).processes(marked=[name]):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)

    def power_on(self, name):
        """Returns in the parent once the machine's address is printed. The child is the machine."""
        ready, tell = os.pipe()
        if pid := os.fork():
            (self.folder / f"{name}.pid").write_text(str(pid))
            os.close(tell)
            os.read(ready, 1)
            return
        os.setsid()
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with sshd(self.folder / name, [name]) as server:
            public = (self.folder / "key.pub").read_text()
            server.authorized_keys.write_text(f'environment="HOME={server.home(name)}" {public}')
            print(Path(f"{server.host_key}.pub").read_text(), end="")
            print(f"{server.user}@127.0.0.1:{server.ports[name]}", flush=True)
            os.write(tell, b".")
            signal.pause()


if __name__ == "__main__":
    cloud, verb, machine = Cloud(sys.argv[1]), sys.argv[2], os.environ["FARM_NODE"]
    with (cloud.folder / "events").open("a") as events:
        print(verb, machine, file=events)
    (cloud.power_on if verb == "start" else cloud.power_off)(machine)
