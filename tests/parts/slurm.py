"""A real Slurm of one machine, with its own munge. It runs as whoever runs the tests."""

import contextlib
import getpass
import os
import socket
import subprocess
import tempfile
from pathlib import Path

from tests.parts import debian
from tests.parts.loopback import free_port, wait_until

CPUS = 8
"""More than the machine may have. Each job takes one unless it asks for more."""

PACKAGES = ("slurmctld", "slurmd", "slurm-client", "slurm-wlm-basic-plugins", "munge")
"""These are only unpacked, since installing them would add accounts and services to the machine."""
LIBRARIES = ("libmunge2", "libhwloc15", "libnuma1", "libreadline8")


@contextlib.contextmanager
def slurm(folder):
    """Gives a `Slurm`, whose `env` holds the variables that its commands need. The partition is `build`."""
    # Sockets live here, and their paths must be short.
    with tempfile.TemporaryDirectory(prefix="slurm") as sockets, contextlib.ExitStack() as stack:
        cluster = Slurm(Path(folder).absolute(), Path(sockets))
        cluster.start(stack)
        yield cluster


def _unpack_programs(folder):
    """Fills `folder` with scripts that start them, and returns the folder of Slurm's plugins."""
    debian.install(*LIBRARIES)
    unpacked = debian.unpack(*PACKAGES, alone=True)
    (plugins,) = unpacked.glob("usr/lib/*/slurm-wlm")
    folder.mkdir()
    for program in [*unpacked.glob("usr/bin/*"), *unpacked.glob("usr/sbin/*")]:
        script = folder / program.name.removesuffix("-wlm")
        script.write_text(f'#!/bin/sh\nLD_LIBRARY_PATH="{plugins}" exec "{program}" "$@"\n')
        script.chmod(0o755)
    return plugins


class Slurm:
    def __init__(self, folder, sockets):
        self.folder = folder
        self.env = {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": f"{folder}/bin:{os.environ['PATH']}"}
        self._sockets = sockets
        (folder / "state").mkdir(parents=True)
        self._plugins = _unpack_programs(folder / "bin")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "slurm.conf").write_text(self._configuration())

    def run(self, *argv):
        return subprocess.run(argv, env=os.environ | self.env, capture_output=True, text=True).stdout.strip()

    def jobs(self):
        """The ids of those that wait, run or are ending."""
        return self.run("squeue", "--noheader", "--format=%A").split()

    def start(self, stack):
        munge = {"socket": self._sockets / "munge", "key-file": self.folder / "munge.key"}
        munge |= {f"{name}-file": self.folder / f"munge.{name}" for name in ("pid", "seed", "log")}
        self._daemon(stack, "munged", "--foreground", "--force", *(f"--{k}={v}" for k, v in munge.items()))
        wait_until(munge["socket"].exists, "munged")
        self._daemon(stack, "slurmctld", "-D")
        self._daemon(stack, "slurmd", "-D", "-N", "worker", "-d", self.folder / "bin/slurmstepd")
        wait_until(lambda: self.run("sinfo", "--noheader", "--format=%T") == "idle", "Slurm's node")
        stack.callback(self._cancel_jobs)

    def _daemon(self, stack, name, *arguments):
        with open(self.folder / f"{name}.log", "w") as log:
            daemon = subprocess.Popen(
                [name, *arguments],
                env=os.environ | self.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        stack.callback(daemon.wait)
        stack.callback(daemon.terminate)

    def _cancel_jobs(self):
        self.run("scancel", "--partition=build")
        wait_until(lambda: not self.jobs(), "Slurm's jobs to end")

    def _configuration(self):
        user, host = getpass.getuser(), socket.gethostname().partition(".")[0]
        address = socket.gethostbyname(
            socket.gethostname()
        )  # Told not to listen everywhere, Slurm listens here.
        return f"""\
ClusterName=tests
SlurmctldHost={host}({address})
SlurmctldPort={free_port()}
SlurmdPort={free_port()}
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={self._sockets}/munge
PluginDir={self._plugins}
StateSaveLocation={self.folder}/state
SlurmdSpoolDir={self._sockets}
SlurmctldPidFile={self.folder}/slurmctld.pid
SlurmdPidFile={self.folder}/slurmd.pid
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SlurmdParameters=config_overrides
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
ReturnToService=2
NodeName=worker NodeHostname={host} NodeAddr={address} CPUs={CPUS} RealMemory=65536
PartitionName=build Nodes=worker Default=YES MaxTime=INFINITE State=UP
"""
