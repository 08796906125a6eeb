"""Run as `python3 -c` on first contact: makes the node's root, and unpacks the agent from stdin into it."""

import io
import os
import sys


def install(root: str, version: str, archive: bytes) -> str:
    folder = os.path.join(root, "agent", version)
    if not os.path.isdir(folder):
        import shutil
        import zipfile

        partial = f"{folder}.{os.getpid()}"
        zipfile.ZipFile(io.BytesIO(archive)).extractall(partial)
        try:
            os.rename(partial, folder)
        except OSError:  # Another controller was quicker.
            shutil.rmtree(partial)
    return folder


def main(root: str, version: str) -> None:
    """Prints the root, the agent's folder and this Python, with NULs between them."""
    archive = sys.stdin.buffer.read()
    root = os.path.abspath(os.path.expanduser(root))
    try:
        os.makedirs(root, mode=0o700, exist_ok=True)
        root = os.path.realpath(root)
        agent = install(root, version, archive)
    except OSError as error:
        sys.exit(str(error))
    sys.stdout.buffer.write(os.fsencode("\0".join([root, agent, sys.executable])))


if __name__ == "__main__":
    main(*sys.argv[1:])
