"""Joins this process's terminal, or its pipes, to a command on a node."""

import contextlib
import os
import shlex
import signal
import subprocess
from collections.abc import Sequence

from farm.config.fleet import Fleet, NodeSpec
from farm.errors import NodeLost
from farm.nodes.transports.quoting import through_login_shell
from farm.nodes.transports.slurm import srun
from farm.nodes.transports.ssh.settings import SSH_FAILED, resolve_settings, ssh_command
from farm.nodes.transports.transport import Process, connect
from farm.system.threads import in_background

LOGIN_SHELL = ("sh", "-c", 'exec "${SHELL:-sh}" -l')


def attach(spec: NodeSpec, fleet: Fleet, argv: Sequence[str]) -> int:
    """Runs `argv`, or a shell if it is empty, and returns its exit status."""
    on_terminal = os.isatty(0) and os.isatty(1)
    if spec.slurm_job:  # `spec.local` or `spec.host` then names the machine where srun runs.
        argv = srun(spec.slurm_job, argv or LOGIN_SHELL, *(["--pty"] if on_terminal else []))
    if spec.local:
        # Through sh, for the usual message and status when there is no such command.
        shell = [os.environ.get("SHELL") or "sh"]
        return _run_attached(["sh", "-c", 'exec "$@"', "farm", *(argv or shell)])
    if on_terminal:
        return _on_terminal(spec, fleet, argv)
    return _on_pipes(spec, fleet, argv or LOGIN_SHELL)


def _on_terminal(spec: NodeSpec, fleet: Fleet, argv: Sequence[str]) -> int:
    """OpenSSH's client is a real terminal, with raw mode, resizing and escapes, which fabric's is not."""
    liveness = resolve_settings(spec, fleet.ssh_config).liveness
    if argv:
        ssh = ssh_command(spec, fleet.ssh_config, "-t", "-oRemoteCommand=none", "-oLogLevel=ERROR", *liveness)
        ssh.append(through_login_shell(f"trap : INT; (exec {shlex.join(argv)}); exit $?"))
    else:
        ssh = ssh_command(spec, fleet.ssh_config, "-t", *liveness)
    status = _run_attached(ssh)
    if status == SSH_FAILED:  # It may as well be the command's own status. If it is not, this says why.
        with contextlib.closing(connect(spec, fleet)) as connection:
            connection.start(["true"]).close()
    return status


def _on_pipes(spec: NodeSpec, fleet: Fleet, argv: Sequence[str]) -> int:
    from farm.nodes.transports.ssh.connection import SshConnection

    with contextlib.closing(SshConnection(spec, fleet.ssh_config)) as connection:
        process = connection.start(argv, on_stderr=lambda block: _write(2, block))
        with contextlib.closing(process):
            in_background(_feed, process)
            while block := process.read(1 << 20):
                if not _write(1, block):
                    return 128 + signal.SIGPIPE
            return process.wait()[0]


def _feed(process: Process) -> None:
    with contextlib.suppress(OSError, NodeLost):
        while block := os.read(0, 1 << 18):
            process.write(block)
    process.close_input()


def _write(descriptor: int, block: bytes) -> bool:
    """False once no one reads."""
    try:
        while block:
            block = block[os.write(descriptor, block) :]
    except BrokenPipeError:
        return False
    return True


def _run_attached(argv: Sequence[str]) -> int:
    with subprocess.Popen(argv) as child:
        # The terminal sends Ctrl-C to the child too, and what it means is for the child to say.
        before = {
            signal.SIGINT: signal.signal(signal.SIGINT, signal.SIG_IGN),
            signal.SIGTERM: signal.signal(signal.SIGTERM, lambda *_: child.terminate()),
        }
        status = child.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
    return status if status >= 0 else 128 - status
