"""Makes the script that runs a command inside an unpacked image, by bubblewrap.

Processes and the network stay the node's: Bazel's server outlives a call, and the cache is on loopback.
"""

import contextlib
import os
from typing import Dict, List, Mapping, Optional

from farm.agent.images import inside, layers
from farm.agent.images.driver import driver_libraries
from farm.agent.images.mounts import Mount, mount_options
from farm.agent.protocol import images, operation
from farm.agent.protocol.operation import Call, Refusal
from farm.agent.protocol.toolchains import Tool, name_for
from farm.agent.toolchains import find
from farm.agent.toolchains.store import Store
from farm.system import files

LAYOUT = 1
"""Raised when the same image would get a different entrance."""
HOME, DRIVER, PROGRAMS = (f"{inside.FOLDER}/{name}" for name in ("home", "lib", "bin"))
USUAL_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
NOT_THE_IMAGES = ("PATH", "HOME", "USER", "LOGNAME", "TMPDIR")
WHOLE_PYTHON = (
    "import ctypes, json, socket, ssl, subprocess, sys, tarfile, zlib; assert sys.version_info >= (3, 6)"
)


@images.MAKE_ENTRANCE.serves
def make(request: images.EntranceRequest, call: Call[None]) -> images.Entrance:
    store = Store(request.store)
    root = os.path.realpath(store.at(request.image, layers.ROOT))
    settings = files.read_json(store.at(request.image, images.CONFIG), {}).get("config") or {}
    env = dict(line.partition("=")[::2] for line in settings.get("Env") or ())
    path = [*filter(os.path.isabs, (env.get("PATH") or USUAL_PATH).split(":")), PROGRAMS]
    env = {name: value for name, value in env.items() if name and name not in NOT_THE_IMAGES}
    mounts = _node_mounts(call.root, store.path)

    def fill(folder: str) -> Tool:
        program = os.path.join(folder, "enter")

        def write(own: Mapping[str, Mount]) -> None:
            options = [*mount_options(root, {**mounts, **own}), *_env_options(env, path)]
            files.write_launcher(program, [request.bwrap, "--unshare-user-try", *options])

        own = _own_files(folder, root, inside.Image(program, store.path, path, env))
        write(own)
        _check_it_runs(program)
        if any(it.startswith(DRIVER) for it in mounts) and _index_libraries(program, folder):
            write({**own, "/etc/ld.so.cache": Mount("--ro-bind", os.path.join(folder, "ld.so.cache"))})
        return Tool("entrance", bin=_whole_python(program), requires=request.requires)

    store.touch(request.requires)
    made = store.make(name_for("entrance", [LAYOUT, request.image, request.bwrap, mounts]), fill)
    return images.Entrance(store.at(made.name, "enter"), made.bin)


def _node_mounts(root: str, store: str) -> Dict[str, Mount]:
    """All that a build inside sees of the node."""
    login = os.environ.get
    shared: Dict[str, List[Optional[str]]] = {
        "--bind": [root, store, os.path.realpath(store), "/tmp", "/var/tmp", login("TMPDIR"), "/proc"],
        "--dev-bind": ["/dev"],
        "--ro-bind": [
            "/sys",
            "/etc/resolv.conf",
            "/etc/hosts",
            login("SSL_CERT_FILE"),
            login("SSL_CERT_DIR"),
        ],
    }
    mounts = {
        os.path.normpath(path): Mount(option, path)
        for option, paths in shared.items()
        for path in paths
        if path and os.path.isabs(path) and os.path.exists(path)
    }
    driver = driver_libraries()
    mounts.update({f"{DRIVER}/{name}": Mount("--ro-bind", it) for name, it in driver.items()})
    # The driver's own comes first, since the one on PATH may be a script that needs the node's files.
    beside = sorted({os.path.normpath(os.path.join(it, "../../bin")) for it in driver.values()})
    smi = find.which("nvidia-smi", [*beside, *find.search_path()])
    return {**mounts, f"{PROGRAMS}/nvidia-smi": Mount("--ro-bind", smi)} if smi else mounts


def _own_files(folder: str, root: str, image: inside.Image) -> Dict[str, Mount]:
    """A home folder, an account for this user, and what the agent inside must know."""
    about, passwd, home = (os.path.join(folder, name) for name in (inside.ABOUT, "passwd", "home"))
    operation.save(about, image)
    os.mkdir(home, 0o700)
    accounts = f"farm:x:{os.getuid()}:{os.getgid()}::{HOME}:/bin/sh\n"  # The first for an id counts.
    with contextlib.suppress(OSError), open(layers.resolve(root, "/etc/passwd"), "rb") as file:
        accounts += os.fsdecode(file.read())
    files.write_text(passwd, accounts, 0o644)
    return {
        f"{inside.FOLDER}/{inside.ABOUT}": Mount("--ro-bind", about),
        "/etc/passwd": Mount("--ro-bind", passwd),
        HOME: Mount("--bind", home),
    }


def _env_options(env: Mapping[str, str], path: List[str]) -> List[str]:
    variables = {**env, "PATH": ":".join(path), "HOME": HOME, "USER": "farm", "LOGNAME": "farm"}
    settings = (word for name, value in variables.items() for word in ("--setenv", name, value))
    return ["--unsetenv", "LD_LIBRARY_PATH", "--unsetenv", "LD_PRELOAD", *settings]


def _check_it_runs(program: str) -> None:
    try:
        find.run([program, "/bin/sh", "-c", ":"])
    except Refusal as refusal:
        said = str(refusal).partition("\n")[2] or str(refusal)
        if "execvp" not in said:
            raise Refusal(
                f"the image could not be entered: {said}", "`farm doctor` checks the node."
            ) from None
        remedy = "Use an image of a Linux distribution, with a shell."
        raise Refusal(f"the image cannot run /bin/sh: {said}", remedy, bad_input=True) from None


def _index_libraries(program: str, folder: str) -> bool:
    """Has the image's loader find the driver with no variable set, as Bazel's tests need."""
    with contextlib.suppress(Refusal):
        find.run([program, "/sbin/ldconfig", "-X", "-C", os.path.join(folder, "ld.so.cache"), DRIVER])
        return True
    return False


def _whole_python(program: str) -> str:
    """Debian's smallest package lacks much of the standard library."""
    with contextlib.suppress(Refusal):
        return find.run([program, "python3", "-I", "-S", "-c", f"{WHOLE_PYTHON}; print(sys.executable)"])
    return ""
