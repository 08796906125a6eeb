"""Container images made of Debian's packages, and Docker's own registry on loopback."""

import base64
import contextlib
import hashlib
import io
import json
import os
import subprocess
import tarfile
from pathlib import Path

import bcrypt

from tests.parts import conda, debian
from tests.parts.loopback import free_port, is_listening, wait_until

SHELL = ("bash", "dash", "coreutils", "sed", "grep", "findutils", "libc-bin")
OCI = "application/vnd.oci.image"
USER, PASSWORD = "releases", "a-password-for-the-registry"


def debian_layer(*packages):
    """With a shell and the usual small programs."""
    unpacked = debian.unpack(*SHELL, *packages)

    def fill(folder):
        folder.mkdir()
        unwanted = [f"--exclude=./usr/share/{name}" for name in ("doc", "locale", "man", "info")]
        tar = ["tar", "-c", "-I", "gzip -1", "--exclude=./.complete", *unwanted, "-f", folder / "layer", "."]
        subprocess.run(tar, cwd=unpacked, check=True)

    return (conda.once(f"{unpacked.name}-layer", fill) / "layer").read_bytes()


def layer(*members):
    """Each is a name and its text, or a name, a kind from `tarfile` and the target of a link."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as tar:
        for name, *rest in members:
            member, content = tarfile.TarInfo(name), b""
            member.mode = 0o4755
            if len(rest) == 1:
                content = rest[0].encode()
                member.size = len(content)
            else:
                member.type, member.linkname = rest
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def write_layout(folder, layers, env=(), architectures=("amd64",)):
    """Returns the digest that a registry will know the image by."""
    blobs = Path(folder, "blobs/sha256")
    blobs.mkdir(parents=True, exist_ok=True)

    def add(kind, content):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (blobs / (name := hashlib.sha256(data).hexdigest())).write_bytes(data)
        return {"mediaType": f"{OCI}.{kind}", "digest": f"sha256:{name}", "size": len(data)}

    def document(kind, **fields):
        return {"schemaVersion": 2, "mediaType": f"{OCI}.{kind}", **fields}

    listed = [add("layer.v1.tar" + "+gzip" * data.startswith(b"\x1f\x8b"), data) for data in layers]
    images = []
    for platform in ({"os": "linux", "architecture": name} for name in architectures):
        config = add("config.v1+json", {**platform, "config": {"Env": list(env)}})
        manifest = document("manifest.v1+json", config=config, layers=listed)
        images.append({**add("manifest.v1+json", manifest), "platform": platform})
    top = images[0] if len(images) == 1 else add("index.v1+json", document("index.v1+json", manifests=images))
    Path(folder, "index.json").write_text(json.dumps(document("index.v1+json", manifests=[top])))
    Path(folder, "oci-layout").write_text('{"imageLayoutVersion": "1.0.0"}')
    return top["digest"]


class Registry:
    """It wants a login, which `env` gives to Docker's clients."""

    def __init__(self, folder):
        self.port = free_port()
        self.address = f"127.0.0.1:{self.port}"
        self.env = {"DOCKER_CONFIG": str(folder)}
        login = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        (folder / "config.json").write_text(json.dumps({"auths": {self.address: {"auth": login}}}))

    def push(self, layout, name):
        crane = conda.install("crane") / "bin/crane"
        argv = [crane, "push", layout, f"{self.address}/{name}"]
        done = subprocess.run(argv, env=os.environ | self.env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return f"{self.address}/{name}"


@contextlib.contextmanager
def registry(folder):
    """Its package is only unpacked, since installing it would add an account and start a service."""
    program = debian.unpack("docker-registry", alone=True) / "usr/bin/docker-registry"
    folder.mkdir()
    server = Registry(folder)
    hashed = bcrypt.hashpw(PASSWORD.encode(), bcrypt.gensalt(4)).decode()
    (folder / "accounts").write_text(f"{USER}:{hashed}\n")
    settings = {
        "version": "0.1",
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}},
        "http": {"addr": server.address},
        "auth": {"htpasswd": {"realm": "tests", "path": str(folder / "accounts")}},
    }
    (folder / "settings.yaml").write_text(json.dumps(settings))
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([program, "serve", folder / "settings.yaml"], stdout=log, stderr=log)
    try:
        wait_until(lambda: is_listening(server.port) or process.poll(), "the registry")
        assert process.poll() is None, (folder / "log").read_text()
        yield server
    finally:
        process.kill()
        process.wait()
